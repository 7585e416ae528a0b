use std::path::PathBuf;

use termlink_client::Result;

use super::Which;
use crate::context::Context;
use crate::handoff::{self, BranchState, Shelf};
use crate::ui::input;
use crate::ui::output::warn;
use crate::ui::render::escape_terminal;

/// Save a Markdown note for this repository and branch. Every member of the hub can read it
///
/// Saving again makes a new version, and keeps the old ones.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    note: Which,
    /// The note; `-` is stdin
    #[arg(long, default_value = "-")]
    file: PathBuf,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let (branch, content) = (handoff::branch(self.note.branch)?, input::text(&self.file)?);
        let record = Shelf::open(cx)
            .await?
            .save(&branch, &self.note.slug, content)
            .await?;
        if record.branch_state != BranchState::Active {
            warn(format_args!(
                "this clone has no branch {branch}, so here the note is listed only with --include-deleted"
            ));
        }
        cx.out.data(&record, || {
            format!(
                "saved {} on {}, as version {}",
                record.key,
                escape_terminal(&branch),
                record.version
            )
        })
    }
}
