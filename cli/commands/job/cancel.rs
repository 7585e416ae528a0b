use serde_json::json;
use termlink_client::{Code, JobRef, JobStep, Result};

use super::{JobArg, take_step};
use crate::app::command_hints::COMMANDS;
use crate::app::jobs::view::headline;
use crate::app::jobs::{self};
use crate::commands::context::Context;

/// Stop a job's present turn. `job send` can take it up again
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job cancel 9c1f4e2ab07d")]
pub(crate) struct Args {
    /// The job's id, the start of it, or its mention://agent-session/ link
    #[arg(value_parser = jobs::parse_id, required_unless_present = "all")]
    id: Option<JobRef>,
    /// Every active job that you have started. For a person, that is on any of their hosts
    #[arg(long, conflicts_with = "id")]
    all: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        match self.id {
            Some(id) => take_step(cx, &JobArg { id }, JobStep::cancel()).await,
            None => cancel_all(cx).await,
        }
    }
}

async fn cancel_all(cx: &Context<'_>) -> Result<()> {
    let client = cx.connect().await?;
    let mut canceled = Vec::new();

    // The newest go first, so that none fails because a job that it waits for is canceled.
    for job in client.jobs().active().await? {
        match jobs::take_step(&client, job.id, JobStep::cancel(), &COMMANDS).await {
            Ok(job) => canceled.push(job),
            // It is someone else's to cancel, or has just ended.
            Err(error) if matches!(error.code, Code::Forbidden | Code::Conflict) => {}
            Err(error) => {
                cx.out.attach(&json!({ "jobs": canceled }));
                return Err(error.context(format!("job {}", job.id)));
            }
        }
    }

    cx.out.result(&json!({ "jobs": canceled }), || {
        if canceled.is_empty() {
            return "You have no active jobs.".to_owned();
        }
        Vec::from_iter(canceled.iter().map(headline)).join("\n")
    })
}
