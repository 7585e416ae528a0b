use serde::Serialize;
use termlink_client::Result;

use super::view::{NoteView, Searched, by_branch};
use super::{ScopeArgs, open};
use crate::app::handoff::Checkout;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List this repository's notes
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff list --all")]
pub(crate) struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let scope = self.scope.resolve(&checkout)?;

        let (client, notes) = open(cx, &checkout).await?;
        let listed = notes.list(&scope).await?;

        let listing = Listing {
            handoffs: listed.iter().map(NoteView::new).collect(),
            include_deleted: scope.deleted_branches,
            searched: Searched::new(&notes, &scope, &listed).await?,
        };
        cx.out.data(&listing, || {
            if listed.is_empty() {
                listing.searched.explain("No notes to show")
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
    #[serde(flatten)]
    searched: Searched,
}
