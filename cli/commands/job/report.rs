use termlink_client::Result;
use termlink_client::job::Status;
use termlink_host::report;

use super::JobArg;
use crate::app::attachments::Attach;
use crate::app::body::{Body, free_text};
use crate::app::command_hints::COMMANDS;
use crate::app::jobs;
use crate::app::jobs::view::headline;
use crate::commands::context::Context;

/// End your turn on a job with its outcome, or with a question
///
/// With --status, the text is the summary of what was done. Without, it is a whole report, with
/// Status, Summary and Blockers.
#[derive(Debug, clap::Args)]
#[command(mut_arg("message", |flag| flag.visible_alias("summary")))]
#[command(after_help = [
    "termlink job report 9c1f4e2ab07d --status completed 'Fixed in header.css.'",
    "termlink job report 9c1f4e2ab07d --file report.md",
].join("\n"))]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    /// completed or blocked
    #[arg(long, value_parser = report::status)]
    status: Option<Status>,
    #[command(flatten)]
    body: Body,
    /// The exact error, which fails the job; or `CLARIFICATION_NEEDED: …`, which asks. May be repeated
    #[arg(long = "blocker", value_name = "TEXT", allow_hyphen_values = true, value_parser = free_text, requires = "status")]
    blockers: Vec<String>,
    #[command(flatten)]
    attach: Attach,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let text = self.body.text()?;
        let report = match self.status {
            Some(status) => report::from_fields(status, &text, self.blockers, "")?,
            None => {
                report::read(&text)
                    .map_err(|error| error.hint(NAME_THE_STATUS))?
                    .report
            }
        };

        let (client, id) = self.job.connect(cx).await?;
        let job = jobs::results::report(&client, id, report, self.attach.files, &COMMANDS).await?;
        cx.out
            .result(&super::OneJob { job: &job }, || headline(&job))
    }
}

const NAME_THE_STATUS: &str =
    "Add `--status completed`, or `--status blocked` with `--blocker TEXT`.";
