use serde::Serialize;
use termlink_client::Result;
use termlink_client::api::ListJobs;
use termlink_client::job::Job;

use crate::context::Context;
use crate::ui::render::{table, time};

/// List the latest 256 jobs that you asked for, own or are offered
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// All that have yet to end, and only those
    #[arg(long)]
    active: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let request = ListJobs {
            active: self.active,
            known: None,
        };
        let jobs = client.call(request).await?;

        cx.out.result(&Listing { jobs: &jobs }, || {
            if jobs.is_empty() {
                return "No jobs.".to_owned();
            }
            let header = ["JOB", "STATE", "STARTED", "FROM", "FOR", "TASK"];
            table(header, jobs.iter().map(row))
        })
    }
}

#[derive(Serialize)]
struct Listing<'a> {
    jobs: &'a [Job],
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

/// How much of a task fits in a row.
const TASK_CHARS: usize = 40;
