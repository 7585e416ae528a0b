use termlink_client::Result;

use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Show this host's owner, your other hosts, and those that wait to be accepted
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink owner show")]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect_to_manage().await?;
        super::print(cx, &client).await
    }
}
