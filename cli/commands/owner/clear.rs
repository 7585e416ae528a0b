use termlink_client::Result;

use crate::commands::context::Context;

/// Leave this host without an owner, at once. The notes stay with the owner
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink owner clear")]
pub(crate) struct Args {}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = super::connect(cx).await?;
        client.persons().clear_owner().await?;
        super::print(cx, &client).await
    }
}
