use termlink_client::job::{Report, Status};
use termlink_client::{JobStep, Result};

use super::{JobArg, take_step};
use crate::attachments::Attach;
use crate::context::Context;

/// End your turn on a job with its outcome, or with a question
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    /// completed or blocked
    #[arg(long)]
    status: Status,
    /// What was done
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    summary: String,
    /// The exact error, which fails the job; or `CLARIFICATION_NEEDED: …`, which asks. May be repeated
    #[arg(long = "blocker", value_name = "TEXT", allow_hyphen_values = true)]
    blockers: Vec<String>,
    #[command(flatten)]
    attach: Attach,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let report = Report::new(self.status, &self.summary, self.blockers, "")?;
        let step = JobStep::report(&report).with_files(self.attach.files);
        take_step(cx, self.job.id, step).await
    }
}
