use termlink_client::Result;

use super::NoteArgs;
use super::view::NoteView;
use crate::app::observer::Stderr;
use crate::commands::context::Context;

/// Let every member of the hub read a note, from its latest version on. Only you can change it
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff share parser-errors")]
pub(crate) struct Args {
    #[command(flatten)]
    note: NoteArgs,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let note = self
            .note
            .change(cx, async |notes, branch, slug| {
                notes.share(branch, slug, &Stderr).await
            })
            .await?;
        cx.out.data(&NoteView::new(&note), || {
            format!("every member can read {}", note.slug.key())
        })
    }
}
