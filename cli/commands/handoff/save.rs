use std::path::PathBuf;

use termlink_client::Result;
use termlink_client::notes::BranchState;

use super::view::NoteView;
use super::{NoteArgs, open};
use crate::context::Context;
use crate::handoff::Checkout;
use crate::ui::input;
use crate::ui::output::warn;
use crate::ui::render::escape_terminal;

/// Save a Markdown note for this repository and branch. Every member of the hub can read it
///
/// Saving again makes a new version, and keeps the old ones.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    note: NoteArgs,
    /// The note; `-` is stdin
    #[arg(long, default_value = "-")]
    file: PathBuf,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let branch = checkout.branch(self.note.branch.as_deref())?;
        let content = input::text(&self.file)?;
        let commit = checkout.tip_of(&branch);

        let (_, notes) = open(cx, &checkout).await?;
        let note = notes
            .save(&branch, &self.note.slug, content, commit.as_deref())
            .await?;

        if note.branch_state != BranchState::Active {
            warn(format_args!(
                "this clone has no branch {branch}, so here the note is listed only with --include-deleted"
            ));
        }
        cx.out.data(&NoteView::new(&note), || {
            let key = note.slug.key();
            let branch = escape_terminal(&branch);
            format!("saved {key} on {branch}, as version {}", note.version)
        })
    }
}
