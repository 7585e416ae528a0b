use std::path::PathBuf;
use std::time::Duration;

use termlink_client::api::StepJob;
use termlink_client::job::Brief;
use termlink_client::{JobTarget, JobTerms, Result, ThreadId};

use crate::attachments::Attach;
use crate::connection::connect_to_send;
use crate::context::Context;
use crate::jobs::Request;
use crate::ui::input::{self, duration};
use crate::ui::render::fields;

/// Delegate work to an agent on any host. It always ends in an outcome
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// An agent, mention://agent-target/AGENT, or tag:T for the first with that tag to accept
    target: JobTarget,
    /// What to do
    #[arg(
        long,
        value_name = "TEXT",
        required_unless_present = "brief",
        allow_hyphen_values = true
    )]
    task: Option<String>,
    /// What the owner needs to know
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    context: Option<String>,
    /// What it must and must not do
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    constraints: Option<String>,
    /// How to tell that it is done
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    success: Option<String>,
    /// Read those four from Markdown; `-` is stdin. Plain prose is the task
    #[arg(long, value_name = "FILE", conflicts_with_all = ["task", "context", "constraints", "success"])]
    brief: Option<PathBuf>,
    /// The task's thread
    #[arg(long, value_name = "T-N")]
    thread: Option<ThreadId>,
    #[command(flatten)]
    attach: Attach,
    /// Where a worker is to run it, on the worker's host
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// How long the owner may be offline before the job fails [default: 5m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lease: Option<Duration>,
    /// How long it waits to be taken before it fails [default: 10m]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    accept_within: Option<Duration>,
    /// If the owner is gone, offer it again
    #[arg(long)]
    reoffer: bool,
    /// Start it even if the same brief is active for this target
    #[arg(long)]
    force: bool,
    /// Start it even if no one who could take it is online
    #[arg(long)]
    allow_offline: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let brief = match &self.brief {
            Some(path) => input::text(path)?.parse()?,
            None => {
                let [task, context, constraints, success] =
                    [self.task, self.context, self.constraints, self.success]
                        .map(Option::unwrap_or_default);
                input::legible(task.clone().into_bytes())
                    .map_err(|error| error.context("--task"))?;
                Brief {
                    task,
                    context,
                    constraints,
                    success,
                }
            }
        };
        let mut terms = JobTerms::default();
        (terms.lease, terms.accept_within) = (
            self.lease.unwrap_or(terms.lease),
            self.accept_within.unwrap_or(terms.accept_within),
        );
        (terms.reoffer, terms.waive) = (
            self.reoffer,
            StepJob {
                force: self.force,
                allow_offline: self.allow_offline,
            },
        );
        let request = Request {
            target: self.target,
            brief,
            thread: self.thread,
            cwd: self.cwd.as_deref(),
            attach: self.attach,
            terms,
        };
        let hub = cx.hub()?;
        let started = request
            .start(&connect_to_send(&hub, cx.sender(&hub)?).await?)
            .await?;
        cx.out.result(&started, || {
            fields([
                ("job", started.job.id.to_string()),
                ("executor", started.executor.clone()),
                (
                    "task",
                    started.task.lines().next().unwrap_or_default().to_owned(),
                ),
                ("result", started.result.clone()),
                ("follow-ups", started.follow_ups.clone()),
            ])
        })
    }
}
