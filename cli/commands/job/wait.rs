use serde::Serialize;
use termlink_client::job::{Job, State};
use termlink_client::{Code, Error, LocalFile, Patience, Result, read_once_shown};

use super::{JobArg, describe};
use crate::agent::holder::mark_read;
use crate::context::Context;
use crate::jobs;
use crate::ui::observer::Stderr;
use crate::ui::render::escape_terminal;

/// Wait until a job asks a question or ends. A timeout (exit 10) ends only the wait
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
    /// Exit 1 unless it is completed
    #[arg(long)]
    check: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let outcome = jobs::wait_for_outcome(&client, self.job.id).await?;

        // `--timeout` limits the wait for the job, and not the download of its files.
        let client = client.with_patience(Patience::default());
        let shown = client.with_files(outcome.message, &Stderr).await?;

        let view = OutcomeView {
            job: &outcome.job,
            attachments: shown.iter().flat_map(|mail| &mail.attachments).collect(),
        };
        let failure = self.failure(&outcome.job);
        let result = cx.out.verdict(&view, || view.text(), failure.clone());

        // Any other error means that the outcome could not be printed.
        let was_printed = result.as_ref().err() == failure.as_ref();
        if was_printed {
            let shown = read_once_shown(&shown);
            mark_read(&client, outcome.acceptances.iter().chain(shown)).await;
        }
        result
    }

    /// The error with which `--check` exits.
    fn failure(&self, job: &Job) -> Option<Error> {
        if !self.check || job.state == State::Completed {
            return None;
        }
        let error = Code::Other
            .error(format!("job {} is {}", job.id, job.state))
            .hint(format!("`termlink job get {}` shows it all.", job.id));
        Some(error)
    }
}

#[derive(Serialize)]
struct OutcomeView<'a> {
    job: &'a Job,
    /// The files of the report.
    attachments: Vec<&'a LocalFile>,
}

impl OutcomeView<'_> {
    fn text(&self) -> String {
        let mut text = describe(self.job, self.job.report.as_ref());
        for attachment in &self.attachments {
            if let Some(path) = &attachment.path {
                text += &format!("\nattached: {}", escape_terminal(&path.to_string_lossy()));
            }
        }
        text
    }
}
