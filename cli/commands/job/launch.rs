//! The flags and the output that `job start` and `job retry` share.

use termlink_client::{Client, NewJob, Result};

use super::{headline, wait};
use crate::context::Context;
use crate::jobs::{self, FannedOut, Started};
use crate::ui::output::{note, warn};
use crate::ui::render::{counted, escape_terminal, fields};

#[derive(Debug, clap::Args)]
pub(super) struct Launch {
    /// Start a job for every agent that has the tag
    #[arg(long)]
    all: bool,
    /// Then wait as `job wait` does, and print its result
    #[arg(long)]
    wait: bool,
    /// With --wait, exit 1 unless every job is completed
    #[arg(long, requires = "wait")]
    check: bool,
    /// Start it even if the same brief is active for this target
    #[arg(long)]
    force: bool,
    /// Start it even if no one who could take it is online
    #[arg(long)]
    allow_offline: bool,
}

impl Launch {
    pub(super) async fn run(
        &self,
        cx: &Context<'_>,
        client: &Client,
        mut job: NewJob,
    ) -> Result<()> {
        job.terms.waive.force = self.force;
        job.terms.waive.allow_offline = self.allow_offline;

        match jobs::group_for(client, &job.target, self.all).await? {
            Some(group) => {
                let fanned = jobs::start_for_each(client, &group, &job).await?;
                self.finish_several(cx, client, fanned).await
            }
            None => {
                self.finish_one(cx, client, jobs::start(client, job).await?)
                    .await
            }
        }
    }

    async fn finish_one(&self, cx: &Context<'_>, client: &Client, started: Started) -> Result<()> {
        if !self.wait {
            return cx.out.result(&started, || started_text(&started));
        }

        note(headline(&started.job));
        let waited = wait::wait_for_one(cx, client, started.job.id, self.check).await;
        // The failure's document must still say that the job has started.
        waited.inspect_err(|_| cx.out.attach(&started))
    }

    async fn finish_several(
        &self,
        cx: &Context<'_>,
        client: &Client,
        fanned: FannedOut,
    ) -> Result<()> {
        if fanned.offline > 0 {
            let agents = counted(fanned.offline, "offline agent");
            warn(format_args!(
                "{agents} got no job; `--allow-offline` includes them"
            ));
        }
        if !self.wait || fanned.failure().is_some() {
            return cx
                .out
                .verdict(&fanned, || fanned_text(&fanned), fanned.failure());
        }

        note(fanned_text(&fanned));
        let ids: Vec<_> = fanned.jobs.iter().map(|job| job.id).collect();
        let waited = wait::wait_for_several(cx, client, &ids, false, self.check).await;
        waited.inspect_err(|_| cx.out.attach(&fanned))
    }
}

fn started_text(started: &Started) -> String {
    let first_line = started.task.lines().next().unwrap_or_default();
    fields([
        ("job", started.job.id.to_string()),
        ("executor", started.executor.clone()),
        ("task", first_line.to_owned()),
        ("result", started.result.clone()),
        ("follow-ups", started.follow_ups.clone()),
    ])
}

fn fanned_text(fanned: &FannedOut) -> String {
    let mut lines: Vec<_> = fanned.jobs.iter().map(headline).collect();
    for failed in &fanned.failed {
        let cause = escape_terminal(&failed.error.message);
        lines.push(format!("NOT started for {}: {cause}", failed.target));
    }
    lines.join("\n")
}
