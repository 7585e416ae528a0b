use std::path::PathBuf;

use serde::Serialize;
use termlink_client::job::Job;
use termlink_client::{JobStep, Result};

use super::JobArg;
use crate::app::command_hints::COMMANDS;
use crate::app::jobs::results;
use crate::app::jobs::view::headline;
use crate::app::render::escape_terminal;
use crate::commands::context::Context;

/// Take a job that is offered to you, and check out its code. Of several who try, one succeeds
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job accept 9c1f4e2ab07d")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let (client, id) = self.job.connect(cx).await?;
        let (job, path) = results::accept(&client, id, JobStep::accept(), &COMMANDS).await?;

        let mut text = headline(&job);
        if let Some(path) = &path {
            text += &format!(
                "\nDo it in {}, which has its code.",
                escape_terminal(&path.to_string_lossy())
            );
        }
        cx.out.result(&Accepted { job, path }, || text)
    }
}

#[derive(Serialize)]
struct Accepted {
    job: Job,
    /// The worktree with the job's code, if it has any.
    path: Option<PathBuf>,
}
