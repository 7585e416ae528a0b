use std::time::Duration;

use termlink_client::Result;

use crate::context::Context;
use crate::harness::{Harness, Naming, hook, idle};

/// The most that a hook may take from an agent's turn.
const BUDGET: Duration = Duration::from_millis(800);

/// Handle one event of a harness, given as JSON on stdin. `setup` installs this
///
/// It keeps the agent online, says whether it is busy, and tells it once of new mail. It exits 0
/// within a second whatever goes wrong.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The harness that calls
    harness: Harness,
    #[command(flatten)]
    naming: Naming,
    /// Wait in the background for mail, and wake the idle agent: exit 2 with a notice on stderr
    #[arg(long)]
    wake: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        if self.wake {
            return idle::wake(cx, self.harness, &self.naming).await;
        }
        // A thread, so that nothing can hold it up: not stdin, a lock, a disk or the hub.
        let budget = cx.options.timeout.unwrap_or(BUDGET);
        std::thread::spawn(move || {
            std::thread::sleep(budget);
            std::process::exit(0);
        });
        hook::handle(cx, self.harness, &self.naming).await
    }
}
