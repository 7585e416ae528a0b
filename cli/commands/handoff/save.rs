use serde::Serialize;
use termlink_client::Result;
use termlink_client::notes::{BranchState, NewNote};

use super::view::NoteView;
use super::{NoteArgs, open};
use crate::app::attachments::Attach;
use crate::app::body::Body;
use crate::app::handoff::{Checkout, warnings};
use crate::app::observer::Stderr;
use crate::app::output::warn;
use crate::app::render::escape_terminal;
use crate::commands::context::Context;

/// Save a Markdown note for this repository and branch. It is for your own hosts
///
/// Unless it is shared, it carries the branch's unpushed commits and your uncommitted changes.
/// Saving again makes a new version, and keeps the old ones.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff save parser-errors --file note.md")]
pub(crate) struct Args {
    #[command(flatten)]
    note: NoteArgs,
    #[command(flatten)]
    body: Body,
    #[command(flatten)]
    attach: Attach,
    /// Let every member of the hub read it, as `handoff share` does
    #[arg(long)]
    share: bool,
    /// Leave the unfinished work out
    #[arg(long)]
    no_code: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let branch = checkout.branch(self.note.branch.as_deref())?;
        let slug = &self.note.slug;
        let mut new = NewNote::new(self.body.text()?);
        new.commit = checkout.tip_of(&branch);
        new.files = self.attach.files;
        new.share = self.share;

        let (client, notes) = open(cx, &checkout).await?;
        let mut packed = None;
        if !self.no_code && !self.share && !notes.is_shared(&branch, slug).await? {
            packed = checkout.pack(client.membership(), &branch).await?;
        }
        let mut warnings = Vec::new();
        match &packed {
            Some(packed) => {
                new.code = Some((packed.snapshot.clone(), packed.bundle.clone()));
                warnings.extend(warnings::about_detached_head(&checkout, &branch));
            }
            None => warnings = warnings::about_local_work(&checkout, &branch, self.body.file()),
        }
        if let Some(previous) = notes.latest(&branch, slug).await?.filter(|note| note.mine) {
            warnings.extend(warnings::about_replacing(&client, &previous));
        }

        let note = notes.save(&branch, slug, new, &Stderr).await?;
        if note.branch_state != BranchState::Active {
            warnings.push(format!(
                "branch {branch} is not in this clone; to see the note, run `termlink handoff list --branch {branch}`"
            ));
        }

        warnings.iter().for_each(warn);
        let saved = Saved {
            note: NoteView::new(&note),
            warnings,
        };
        cx.out.data(&saved, || {
            let branch = escape_terminal(&branch);
            let has_work = packed
                .as_ref()
                .is_some_and(|packed| packed.bundle.is_some());
            let extent = if has_work {
                ", with the work that is not pushed"
            } else {
                super::view::sharing(&note)
            };
            format!(
                "saved {} on {branch}, as version {}{extent}",
                slug.key(),
                note.version
            )
        })
    }
}

#[derive(Serialize)]
struct Saved<'a> {
    #[serde(flatten)]
    note: NoteView<'a>,
    warnings: Vec<String>,
}
