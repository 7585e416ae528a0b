use termlink_client::{JobStep, Result};

use super::{JobArg, take_step};
use crate::commands::context::Context;

/// Take a job that is offered to you. Of several who try, one succeeds
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        take_step(cx, &self.job, JobStep::accept()).await
    }
}
