use termlink_client::{Name, Result};

use crate::agent::sessions::LocalSession;
use crate::context::Context;
use crate::harness::holding::hold;
use crate::sys::detach;
use crate::sys::process::{self, Process};
use crate::sys::signals::Stop;

/// The background process that keeps a harness's agent online. Hooks start it
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    name: Name,
    /// Take the session from the process that has it
    #[arg(long)]
    take_over: bool,
}

#[derive(serde::Serialize)]
struct Ready {}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        detach::leave_terminal();
        let (hub, mut stop) = (cx.hub()?, Stop::new()?);
        let anchor = Process::anchor_of(cx.options.detached_for.unwrap_or_else(std::process::id))?;
        let local = LocalSession { hooked: true, ..LocalSession::here(self.name, anchor.clone())? };
        let (claim, replaced) = local.claim_from(&hub, self.take_over)?;
        // The hook that waits for this line may have run out of time and gone.
        let tried = || {
            // Only now, since the old holders go offline when their records do.
            replaced.iter().for_each(|record| _ = std::fs::remove_file(record));
            let _ = cx.out.json_line(&Ready {});
        };
        tokio::select! {
            () = stop.requested() => Ok(()),
            () = process::ended(&anchor) => Ok(()),
            () = claim.removed() => Ok(()),
            lost = hold(hub, local, self.take_over, tried) => Err(lost),
        }
    }
}
