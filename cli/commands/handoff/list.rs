use std::collections::BTreeSet;

use serde::Serialize;
use termlink_client::Result;

use super::view::{NoteView, by_branch};
use super::{ScopeArgs, open};
use crate::context::Context;
use crate::handoff::Checkout;
use crate::ui::render::{escape_terminal, joined};

/// List this repository's notes
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let scope = self.scope.resolve(&checkout)?;

        let (client, notes) = open(cx, &checkout).await?;
        let listed = notes.list(&scope).await?;

        let mut other_branches = notes.branches().await?;
        for note in &listed {
            other_branches.remove(note.branch.as_str());
        }
        let listing = Listing {
            handoffs: listed.iter().map(NoteView::new).collect(),
            include_deleted: scope.deleted_branches,
            branch: scope.branch.as_deref(),
            other_branches,
        };
        cx.out.data(&listing, || {
            if listed.is_empty() {
                escape_terminal(&listing.explain_empty())
            } else {
                by_branch(&listed, client.hub_time())
            }
        })
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Listing<'a> {
    handoffs: Vec<NoteView<'a>>,
    include_deleted: bool,
    /// The branch that was searched, or none if all were.
    branch: Option<&'a str>,
    /// The branches that have notes, none of which is listed.
    other_branches: BTreeSet<String>,
}

impl Listing<'_> {
    fn explain_empty(&self) -> String {
        let searched = match self.branch {
            Some(branch) => format!("branch {branch}"),
            None => "any branch".to_owned(),
        };
        let advice = if self.other_branches.is_empty() {
            "`termlink handoff save SLUG` saves one.".to_owned()
        } else {
            format!(
                "There are notes on {}: see `termlink handoff list --all --include-deleted`.",
                joined(&self.other_branches)
            )
        };
        format!("No notes to show on {searched} of this repository. {advice}")
    }
}
