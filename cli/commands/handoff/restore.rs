use std::path::PathBuf;

use serde::Serialize;
use termlink_client::Result;
use termlink_client::job::code::CODE;
use termlink_host::code::restore_note;

use super::view::NoteView;
use super::{NoteArgs, open, with_hint};
use crate::app::handoff::{Checkout, warnings};
use crate::app::output::warn;
use crate::app::render::escape_terminal;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Open a note's unfinished work in a new worktree. Your checkout and your branches stay as they are
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff restore parser-errors")]
pub(crate) struct Args {
    #[command(flatten)]
    note: NoteArgs,
    /// This version, counted from 1 [default: the latest]
    #[arg(long, value_name = "N")]
    version: Option<usize>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let slug = &self.note.slug;
        let (client, notes) = open(cx, &checkout).await?;

        // The note's branch often exists only on the host that saved it.
        let branch = match &self.note.branch {
            Some(given) => checkout.branch(Some(given))?,
            None => notes.branch_of(slug, checkout.branch(None).ok()).await?,
        };
        let note = match notes.pick_up(&branch, slug, self.version).await {
            Ok(note) => note,
            Err(error) => return Err(with_hint(error, &notes, &branch, slug, self.version).await),
        };

        let (path, local_branch) = restore_note(&client, &checkout.dir, &note).await?;
        if self.version.is_none() {
            warnings::remember_pickup(&client, &note);
        }
        if !note.message.metadata.contains_key(CODE) {
            warn(
                "the note carries no code, so the worktree has only the commit at which it was saved",
            );
        }

        let text = escape_terminal(&format!(
            "{} is open in {}, on the branch {local_branch}",
            slug.key(),
            path.display()
        ));
        cx.out.data(
            &Restored {
                note: NoteView::new(&note),
                path,
                local_branch,
            },
            || text,
        )
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Restored<'a> {
    #[serde(flatten)]
    note: NoteView<'a>,
    path: PathBuf,
    /// The worktree's branch, which has another name if this clone already has the note's.
    local_branch: String,
}
