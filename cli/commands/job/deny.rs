use termlink_client::Result;

use super::approve::Answer;
use crate::commands::context::Context;

/// Refuse the one thing that a job's agent is asking to do. The job goes on without it
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink job deny 9c1f")]
pub(crate) struct Args {
    #[command(flatten)]
    answer: Answer,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        self.answer.give(cx, false).await
    }
}
