use termlink_client::Result;
use termlink_client::job::{Report, Status, Step};

use super::Which;
use crate::attachments::Attach;
use crate::context::Context;
use crate::jobs;

/// End your turn on a job with its outcome, or with a question
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: Which,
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
        self.job
            .step(
                cx,
                Step::Report,
                jobs::report(self.job.id, &report),
                &self.attach,
            )
            .await
    }
}
