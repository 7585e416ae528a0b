use termlink_client::Result;

use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Show who owns this host
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect_to_manage().await?;
        let host = client.identity().host();

        let all = client.members().ownerships().await?;
        let ownership = all.into_iter().find(|ownership| ownership.host() == host);
        super::print(cx, &client, ownership.map(|ownership| ownership.owner))
    }
}
