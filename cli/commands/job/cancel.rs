use termlink_client::{JobStep, Result};

use super::{JobArg, take_step};
use crate::commands::context::Context;

/// Stop a job's present turn. `job send` can take it up again
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        take_step(cx, &self.job, JobStep::cancel()).await
    }
}
