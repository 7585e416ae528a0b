use serde::Serialize;
use termlink_client::{Name, Result};
use termlink_host::agent::sessions;
use termlink_host::sys::process;

use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// End an agent's session on this host
///
/// It asks the process that holds the session to end, which also ends a COMMAND that `register`
/// is running. The agent keeps its name, key and inbox. A harness that is still running puts it
/// online again with its next turn.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink unregister planner")]
pub(crate) struct Args {
    /// The agent's name
    name: Name,
}

#[derive(Serialize)]
struct Unregistered {
    ended: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut held = sessions::live(&cx.hub()?)?;
        held.retain(|session| session.name == self.name);
        for session in &held {
            process::stop(&session.holder, cx.options.timeout).await?;
        }
        let ended = !held.is_empty();
        cx.out.result(&Unregistered { ended }, || {
            format!(
                "{} {}",
                self.name,
                if ended {
                    "is offline"
                } else {
                    "had no session here"
                }
            )
        })
    }
}
