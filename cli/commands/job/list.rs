use std::time::Duration;

use serde::Serialize;
use termlink_client::job::Job;
use termlink_client::{JobFilter, Result, millis, now};

use crate::app::input::duration;
use crate::app::jobs::view::JobView;
use crate::app::output::note;
use crate::app::render::{table, time};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List the jobs that you asked for, own or are offered, newest first
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job list --active")]
pub(crate) struct Args {
    /// All that have yet to end, and only those
    #[arg(long)]
    active: bool,
    /// Only those that are active, or have changed within this time
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    since: Option<Duration>,
    /// The most to list; 0 is no limit [default: 256, or all with --active or --since]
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
            None if self.active || self.since.is_some() => usize::MAX,
            None => LATEST_JOBS,
        };

        let filter = if self.active {
            JobFilter::Active
        } else {
            JobFilter::All
        };

        // One more than the limit shows whether the list goes on.
        let mut jobs = match self.since {
            Some(age) => {
                client
                    .jobs()
                    .changed_since(filter, now().saturating_sub(millis(age)))
                    .await?
            }
            None => client.jobs().list(filter, limit.saturating_add(1)).await?,
        };
        let more = jobs.len() > limit;
        jobs.truncate(limit);

        let jobs = JobView::all(&client, jobs).await?;
        cx.out.result(&Listing { jobs: &jobs, more }, || {
            if jobs.is_empty() {
                return "No jobs.".to_owned();
            }
            let header = ["JOB", "STATE", "STARTED", "FROM", "FOR", "COST", "TASK"];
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

fn row(job: &Job) -> [String; 7] {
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
        job.usage
            .cost_usd
            .map_or("-".to_owned(), |cost| cost.to_string()),
        job.task.chars().take(TASK_CHARS).collect(),
    ]
}

const LATEST_JOBS: usize = 256;
/// How much of a task fits in a row.
const TASK_CHARS: usize = 40;
