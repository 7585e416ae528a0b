use termlink_client::{JobStep, Result};

use super::{JobArg, take_step};
use crate::context::Context;

/// Turn down a job that is offered to you
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    /// Why, for the requester
    #[arg(long, value_name = "TEXT", default_value = JobStep::NO_REASON, allow_hyphen_values = true)]
    reason: String,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let step = JobStep::reject().with_text(self.reason);
        take_step(cx, self.job.id, step).await
    }
}
