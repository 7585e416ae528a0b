use termlink_client::Result;

use super::NoteArgs;
use super::view::NoteView;
use crate::commands::context::Context;

/// Take a note off the lists. Its versions stay for `pickup --version`, until they are pruned
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff delete parser-errors")]
pub(crate) struct Args {
    #[command(flatten)]
    note: NoteArgs,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let note = self
            .note
            .change(cx, async |notes, branch, slug| {
                notes.delete(branch, slug).await
            })
            .await?;
        cx.out.data(&NoteView::new(&note), || {
            format!("deleted {}", note.slug.key())
        })
    }
}
