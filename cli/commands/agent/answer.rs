use termlink_client::Result;
use termlink_client::protocol::dialog::Reply;

use super::approve::DialogArg;
use crate::app::body::Body;
use crate::commands::context::Context;

/// Answer the question that a session of yours has put to you. Of several, give each a line
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink agent answer coder 'Blue.'")]
pub(crate) struct Args {
    #[command(flatten)]
    dialog: DialogArg,
    #[command(flatten)]
    body: Body,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let text = self.body.text()?;
        self.dialog.answer(cx, Reply::Text(text)).await
    }
}
