use termlink_client::Result;

use super::NoteArgs;
use super::view::NoteView;
use crate::app::observer::Stderr;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Keep a shared note to your own hosts again, and erase the versions that others could read
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff unshare parser-errors")]
pub(crate) struct Args {
    #[command(flatten)]
    note: NoteArgs,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::DEFAULT.allowing_secrets()
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let note = self
            .note
            .change(cx, async |notes, branch, slug| {
                notes.unshare(branch, slug, &Stderr).await
            })
            .await?;
        cx.out.data(&NoteView::new(&note), || {
            format!("only your own hosts can read {}", note.slug.key())
        })
    }
}
