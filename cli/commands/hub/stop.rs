use serde::Serialize;
use termlink_client::{Code, Result};
use termlink_host::sys::process;

use super::{Running, data_dir};
use crate::commands::context::Context;
use crate::commands::traits::{GlobalOption, Traits};

/// Stop the hub that runs in this home, and wait until it has ended
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink hub stop")]
pub(crate) struct Args {}

#[derive(Serialize)]
struct StopResult {
    stopped: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.ignoring(&[GlobalOption::As, GlobalOption::Hub])
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        if !data_dir(&cx.home).exists() {
            return Err(Code::NotFound
                .error(format!("no hub has run in {}", cx.home.path().display()))
                .hint("Run this on the hub's own host, with the same TERMLINK_HOME."));
        }

        let Some(Running { process: hub, .. }) = Running::find(&cx.home)? else {
            return cx.out.result(&StopResult { stopped: false }, || {
                "the hub was not running".to_owned()
            });
        };

        process::stop(&hub, cx.options.timeout).await?;
        cx.out.result(&StopResult { stopped: true }, || {
            "the hub has stopped".to_owned()
        })
    }
}
