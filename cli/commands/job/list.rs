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

#[derive(Serialize)]
struct Report {
    jobs: Vec<Job>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let report = Report {
            jobs: cx
                .connect()
                .await?
                .call(ListJobs {
                    active: self.active,
                    known: None,
                })
                .await?,
        };
        let row = |job: &Job| {
            let owner = job
                .owner
                .as_ref()
                .map_or(job.target.clone(), ToString::to_string);
            [
                job.id.to_string(),
                job.state.to_string(),
                time(job.created),
                job.requester.to_string(),
                owner,
                job.task.chars().take(40).collect(),
            ]
        };
        cx.out.result(&report, || match report.jobs.is_empty() {
            true => "No jobs.".to_owned(),
            false => table(
                ["JOB", "STATE", "STARTED", "FROM", "FOR", "TASK"],
                report.jobs.iter().map(row),
            ),
        })
    }
}
