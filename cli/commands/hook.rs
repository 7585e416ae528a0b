use std::time::Duration;

use termlink_client::Result;
use termlink_host::agent::hook::{HookCall, HookInput};
use termlink_host::harness::Harness;
use termlink_host::harness::settings::Allow;

use super::harness_flags::{NamingFlags, allow_parser, harness_parser};
use crate::app::output::note;
use crate::commands::context::Context;
use crate::mcp::ALL_TOOLS;

/// Handle one event of a harness, given as JSON on stdin. `setup` installs this
///
/// It keeps the agent online, says whether it is busy, and tells it once of new mail. It exits 0
/// within a second whatever goes wrong. It does nothing for another agent's program that reads the
/// same settings.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hook claude")]
pub(crate) struct Args {
    /// The harness that calls
    #[arg(value_parser = harness_parser())]
    harness: Harness,
    #[command(flatten)]
    naming: NamingFlags,
    /// Wait in the background for mail, and wake the idle agent: exit 2 with a notice on stderr
    #[arg(long)]
    wake: bool,
    /// Wait while the event's dialog is open, and print the answer that its person gives from elsewhere
    #[arg(long, conflicts_with = "wake")]
    dialog: bool,
    /// Bring the event's request for permission to the worker at this socket
    #[arg(long, value_name = "SOCKET", hide = true, conflicts_with_all = ["wake", "dialog"])]
    ask_worker: Option<std::path::PathBuf>,
    /// Which calls it approves [default: as `setup` was told for this project]
    #[arg(long, value_name = "LEVEL", value_parser = allow_parser())]
    allow: Option<Allow>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let budget = cx.options.timeout.unwrap_or(BUDGET);
        if !self.wake && !self.dialog && self.ask_worker.is_none() {
            // A thread, so that nothing can hold it up: not stdin, a lock or a disk.
            std::thread::spawn(move || {
                std::thread::sleep(budget);
                std::process::exit(0);
            });
        }

        let call = match HookCall::read(
            cx.selection(),
            &self.naming.into(),
            self.harness,
            self.allow,
        )? {
            HookInput::Call(call) => call,
            HookInput::Answered(output) => return cx.out.json_line(&output),
            HookInput::Ignored => return Ok(()),
        };
        if let Some(socket) = &self.ask_worker {
            return call
                .ask_worker(socket, |output| cx.out.json_line(&output))
                .await;
        }
        if self.dialog {
            return call
                .open_dialog(true, |output| cx.out.json_line(&output))
                .await;
        }
        if !self.wake {
            return call
                .handle(ALL_TOOLS, budget / 2, |output| cx.out.json_line(&output))
                .await;
        }

        if call.wait_for_mail(note).await? {
            std::process::exit(WAKE_STATUS);
        }
        Ok(())
    }
}

/// The most that a hook may take from an agent's turn.
const BUDGET: Duration = Duration::from_millis(800);
/// The exit status by which a background hook asks for a turn.
const WAKE_STATUS: i32 = 2;
