use serde::Serialize;
use termlink_client::job::{Job, State, Step};
use termlink_client::{Code, Message, Result};

use super::{Which, outcome};
use crate::agent::holder::mark_read;
use crate::attachments::{LocalFile, Opened};
use crate::context::Context;

/// Wait until a job asks a question or ends. A timeout (exit 10) ends only the wait
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    job: Which,
    /// Exit 1 unless it is completed
    #[arg(long)]
    check: bool,
}

#[derive(Serialize)]
struct Report {
    job: Job,
    /// Those of the report.
    attachments: Vec<LocalFile>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let job = client
            .wait_for_job(self.job.id, |job| job.state.is_stop_point())
            .await?;
        let client = client.with_patience(Default::default());
        let mut events: Vec<_> = client
            .turns(job.id)
            .await?
            .into_iter()
            .map(|turn| turn.message)
            .collect();
        events.retain(|event| !job.late.contains(&event.offset));
        // What came after the stop point is not shown, and so stays unread.
        let ends = |event: &Message| {
            Step::of(&event.msg_type).is_some_and(|step| !step.is_input() && step != Step::Accept)
        };
        let shown = |event: &Message| {
            job.report.as_ref().is_none_or(|report| {
                Step::of(&event.msg_type) != Some(Step::Report)
                    || event.text().parse().as_ref() == Ok(report)
            })
        };
        let last = events
            .iter()
            .rfind(|event| ends(event) && shown(event))
            .cloned();
        // The outcome stands for the acceptance too, but not for an earlier report.
        events.retain(|event| Step::of(&event.msg_type) == Some(Step::Accept));
        let attachments = Opened::all(&client, last.clone())
            .await?
            .into_iter()
            .flat_map(|last| last.attachments)
            .collect();
        let failure = (self.check && job.state != State::Completed).then(|| {
            Code::Other
                .error(format!("job {} is {}", job.id, job.state))
                .hint(format!("`termlink job get {}` shows it all.", job.id))
        });
        let report = Report { job, attachments };
        let files = report
            .attachments
            .iter()
            .flat_map(|file| &file.path)
            .map(|path| format!("\nattached: {}", path.display()));
        let shown = cx.out.verdict(
            &report,
            || outcome(&report.job) + &files.collect::<String>(),
            failure.clone(),
        );
        if shown.as_ref().err() == failure.as_ref() {
            mark_read(&client, events.iter().chain(&last)).await;
        }
        shown
    }
}
