use std::time::Duration;

use serde::Serialize;
use termlink_client::{Code, Result};

use super::{Running, data_dir};
use crate::context::Context;
use crate::process;

/// Stop the hub that runs in this home, and wait until it has ended
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Report {
    stopped: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        if !data_dir(&cx.home).exists() {
            return Err(Code::NotFound
                .error(format!("no hub has run in {}", cx.home.path().display()))
                .hint("Run this on the hub's own host, with the same TERMLINK_HOME."));
        }
        let Some(Running { process: hub, .. }) = Running::find(&cx.home)? else {
            return cx
                .out
                .result(&Report { stopped: false }, || "the hub was not running".to_owned());
        };
        process::terminate(&hub)?;
        let limit = cx.options.timeout.unwrap_or(Duration::from_secs(15));
        tokio::time::timeout(limit, process::ended(&hub)).await.map_err(|_| {
            Code::TimedOut
                .error(format!("the hub (pid {}) is still stopping", hub.pid))
                .hint("Run this again. Even `kill -9` loses nothing that was acknowledged.")
        })?;
        cx.out.result(&Report { stopped: true }, || "the hub has stopped".to_owned())
    }
}
