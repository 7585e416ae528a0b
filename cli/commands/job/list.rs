use serde::Serialize;
use termlink_client::job::Job;
use termlink_client::{JobFilter, Result};

use crate::app::jobs::view::JobView;
use crate::app::output::note;
use crate::app::render::{table, time};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List the jobs that you asked for, own or are offered, newest first
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// All that have yet to end, and only those
    #[arg(long)]
    active: bool,
    /// The most to list; 0 is no limit [default: 256, or all with --active]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let limit = match self.limit {
            Some(0) => usize::MAX,
            Some(limit) => limit,
            None if self.active => usize::MAX,
            None => LATEST_JOBS,
        };

        let filter = if self.active {
            JobFilter::Active
        } else {
            JobFilter::All
        };

        // One more than the limit shows whether the list goes on.
        let mut jobs = client.jobs().list(filter, limit.saturating_add(1)).await?;
        let more = jobs.len() > limit;
        jobs.truncate(limit);

        let jobs = JobView::all(&client, jobs).await?;
        cx.out.result(&Listing { jobs: &jobs, more }, || {
            if jobs.is_empty() {
                return "No jobs.".to_owned();
            }
            let header = ["JOB", "STATE", "STARTED", "FROM", "FOR", "TASK"];
            table(header, jobs.iter().map(|view| row(&view.job)))
        })?;

        if more && !cx.out.json {
            note(format_args!(
                "There are older jobs. Raise `--limit` to see them."
            ));
        }
        Ok(())
    }
}

#[derive(Serialize)]
struct Listing<'a> {
    jobs: &'a [JobView],
    /// Whether there are older jobs than these.
    more: bool,
}

fn row(job: &Job) -> [String; 6] {
    let assignee = match &job.owner {
        Some(owner) => owner.to_string(),
        None => job.target.clone(),
    };
    [
        job.id.to_string(),
        job.state.to_string(),
        time(job.created),
        job.requester.to_string(),
        assignee,
        job.task.chars().take(TASK_CHARS).collect(),
    ]
}

const LATEST_JOBS: usize = 256;
/// How much of a task fits in a row.
const TASK_CHARS: usize = 40;
