use termlink_client::{Result, Target};

use crate::commands::context::Context;

/// Name another of your hosts as this one's owner
///
/// The owner reads this host's conversations and jobs at once. The two act as one person when it
/// has run `termlink owner accept`.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink owner set @desk")]
pub(crate) struct Args {
    /// The owner's host
    #[arg(value_name = "@HOST")]
    owner: Target,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = super::connect(cx).await?;
        let named = client.persons().set_owner(self.owner).await;
        named.map_err(super::explain_unknown_host)?;
        super::print(cx, &client).await
    }
}
