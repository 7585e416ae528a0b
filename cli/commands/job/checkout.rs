use serde::Serialize;
use termlink_client::Result;

use super::JobArg;
use crate::app::jobs::results;
use crate::app::render::escape_terminal;
use crate::commands::context::Context;

/// Print the path of a worktree with a job's code, which is made if need be
///
/// What you change there goes back with your report.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job checkout 9c1f")]
pub(crate) struct Args {
    #[command(flatten)]
    job: JobArg,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let (client, id) = self.job.connect(cx).await?;
        let path = results::check_out(&client, id).await?.path;
        let path = path.to_string_lossy();
        cx.out
            .result(&CheckedOut { path: &path }, || escape_terminal(&path))
    }
}

#[derive(Serialize)]
struct CheckedOut<'a> {
    path: &'a str,
}
