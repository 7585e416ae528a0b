//! The flags and the output that `job start` and `job retry` share.

use termlink_client::{BatchId, Client, NewJob, Result};

use super::{headline, wait};
use crate::app::front_end::Failure;
use crate::app::input::client_msg_id;
use crate::app::jobs::code::{CodeOrder, CodeSource};
use crate::app::jobs::starting::{FannedOut, JobOrder, Launched, Started};
use crate::app::output::{note, warn};
use crate::app::render::{escape_terminal, fields};
use crate::commands::context::Context;

#[derive(Debug, clap::Args)]
pub(super) struct Launch {
    /// Start a job for every agent that has the tag
    #[arg(long)]
    all: bool,
    /// For a tag or all: include other people's agents and ephemeral hosts
    #[arg(long)]
    pub(super) everyone: bool,
    /// Let work that is not pushed go to another person's agent
    #[arg(long)]
    pub(super) with_changes: bool,
    /// Send no code: the job runs in place, on whatever its owner has
    #[arg(long)]
    no_code: bool,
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
    /// Your own id for the job. Starting it again starts nothing, and returns the first job
    #[arg(long, value_name = "ID", value_parser = client_msg_id, allow_hyphen_values = true)]
    client_msg_id: Option<BatchId>,
}

impl Launch {
    pub(super) fn order(&self, mut job: NewJob, source: CodeSource) -> JobOrder {
        let source = if self.no_code {
            CodeSource::Nothing
        } else {
            source
        };
        job.terms.everyone |= self.everyone;
        job.terms.waive.force = self.force;
        job.terms.waive.allow_offline = self.allow_offline;

        JobOrder {
            job,
            code: CodeOrder {
                source,
                with_changes: self.with_changes,
            },
            for_all: self.all,
            id: self.client_msg_id,
        }
    }

    /// Prints what has started, or with `--wait` what has come of it.
    pub(super) async fn finish(
        &self,
        cx: &Context<'_>,
        client: &Client,
        outcome: Result<Launched, Failure>,
    ) -> Result<()> {
        let launched = outcome.map_err(|failure| cx.out.fail_with(failure))?;
        launched.warnings().iter().for_each(warn);

        let failure = launched.failure();
        if !self.wait || failure.is_some() {
            let text = || match &launched {
                Launched::One(started) => started_text(started),
                Launched::Group(fanned) => fanned_text(fanned),
            };
            return cx.out.verdict(&launched, text, failure);
        }

        let waited = match &launched {
            Launched::One(started) => {
                note(with_code(&started.job, &started.code));
                wait::wait_for_one(cx, client, started.job.id, self.check).await
            }
            Launched::Group(fanned) => {
                note(fanned_text(fanned));
                let ids: Vec<_> = fanned.jobs.iter().map(|job| job.id).collect();
                wait::wait_for_several(cx, client, &ids, false, self.check).await
            }
        };
        // The failure's document must still say what has started.
        waited.inspect_err(|_| cx.out.attach(&launched))
    }
}

fn started_text(started: &Started) -> String {
    let first_line = started.task.lines().next().unwrap_or_default();
    fields([
        ("job", started.job.id.to_string()),
        ("executor", started.executor.clone()),
        ("task", first_line.to_owned()),
        ("code", started.code.clone()),
        ("result", started.result.clone()),
        ("follow-ups", started.follow_ups.clone()),
    ])
}

fn with_code(job: &termlink_client::job::Job, code: &str) -> String {
    format!("{}\n  code: {}", headline(job), escape_terminal(code))
}

fn fanned_text(fanned: &FannedOut) -> String {
    let jobs = fanned.jobs.iter().zip(&fanned.code);
    let mut lines: Vec<_> = jobs.map(|(job, code)| with_code(job, code)).collect();
    for failed in &fanned.failed {
        let cause = escape_terminal(&failed.error.message);
        lines.push(format!("NOT started for {}: {cause}", failed.target));
    }
    lines.join("\n")
}
