use termlink_client::Result;

use crate::commands::context::Context;

/// Leave this host without an owner, at once
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect_to_manage().await?;
        client.members().clear_owner().await?;
        super::print(cx, &client, None)
    }
}
