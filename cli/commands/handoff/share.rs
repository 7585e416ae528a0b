use termlink_client::Result;

use super::view::NoteView;
use super::{NoteArgs, open, with_hint};
use crate::app::handoff::Checkout;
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
        let checkout = Checkout::here()?;
        let branch = checkout.branch(self.note.branch.as_deref())?;
        let slug = &self.note.slug;

        let (_, notes) = open(cx, &checkout).await?;
        let note = match notes.share(&branch, slug, &Stderr).await {
            Ok(note) => note,
            Err(error) => return Err(with_hint(error, &notes, &branch, slug, None).await),
        };
        cx.out.data(&NoteView::new(&note), || {
            format!("every member can read {}", slug.key())
        })
    }
}
