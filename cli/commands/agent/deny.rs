use termlink_client::Result;
use termlink_client::protocol::dialog::Reply;

use super::approve::DialogArg;
use crate::commands::context::Context;

/// Refuse the one thing that a session of yours asks to do. It goes on without it
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink agent deny coder --reason 'Use the staging database.'")]
pub(crate) struct Args {
    #[command(flatten)]
    dialog: DialogArg,
    /// What its model is told. Codex takes no reason
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    reason: Option<String>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        self.dialog
            .answer(cx, Reply::Deny(self.reason.unwrap_or_default()))
            .await
    }
}
