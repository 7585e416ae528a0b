use termlink_client::{Code, Result, Target};

use crate::commands::context::Context;

/// Name the host whose person may read what this host's person reads
///
/// The owner sees this host's conversations, jobs and unread counts, and answers its agents' job
/// questions in their own name. Run this on the host that is to be owned.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The owner's host
    #[arg(value_name = "@HOST")]
    owner: Target,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect_to_manage().await?;
        let owner = match client.members().set_owner(self.owner).await {
            Err(error) if error.code == Code::UnknownPeer => {
                return Err(
                    error.hint("Nothing has changed. `termlink hub members` lists the hosts.")
                );
            }
            outcome => outcome?,
        };

        super::print(cx, &client, Some(owner.address))
    }
}
