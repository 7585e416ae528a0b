use std::ffi::OsString;

use termlink_client::{Code, Result};
use termlink_host::sys::supervisor;

use crate::commands::context::Context;

/// The process that runs a job's program, and ends all that the program started. Workers start it
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The program and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Args {
    pub(crate) async fn run(self, _cx: &Context<'_>) -> Result<()> {
        let served = supervisor::serve(&self.command[0], &self.command[1..]).await;
        served.map_err(|error| {
            Code::Io
                .error(format!("cannot talk to the worker: {error}"))
                .hint("Only `termlink worker` runs this command.")
        })
    }
}
