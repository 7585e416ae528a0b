use termlink_client::{Code, Result};
use termlink_host::sys::{detach, process};

use super::last_start::LastStart;
use super::{Running, log_file, start};
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Stop the hub of this home if it runs, and start it in the background with the flags of its last
/// start
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub restart")]
pub(crate) struct Args {}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As, GlobalOption::Hub])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Some(last) = LastStart::load(&cx.home)? else {
            return Err(Code::NotFound
                .error(format!(
                    "no start of a hub is on record in {}",
                    cx.home.path().display()
                ))
                .hint(
                    "Stop the hub if it runs, and start it once with `termlink hub start` and its \
                     flags.",
                ));
        };

        if let Some(running) = Running::find(&cx.home)? {
            if let Some(service) = &last.service {
                return Err(Code::Conflict
                    .error(format!("the hub runs as the service {service}"))
                    .hint("Restart that service with `systemctl` or `launchctl`."));
            }
            process::stop(&running.process, cx.options.timeout).await?;
        }

        let log = log_file(&cx.home);
        let mut command = detach::background(std::process::id(), &log)?;
        last.apply_to(command.args(["hub", "start"]), &cx.home);
        let started = detach::start(&mut command, &log).map_err(|error| {
            let hint = format!("{} Then run `termlink hub restart` again.", error.hint);
            error
                .context("the hub is stopped, and did not start")
                .hint(hint)
        })?;
        start::announce(cx, &started)
    }
}
