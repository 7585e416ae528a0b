use serde::Serialize;
use termlink_client::Result;
use termlink_client::notes::Query;

use super::view::{NoteView, Searched, by_branch};
use super::{BRANCH_HINT, ScopeArgs, open};
use crate::app::handoff::Checkout;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Find the note that some words mean. The exit is 0 whether one, several or none do
///
/// It tries the exact key, then the slug, then the notes whose slug holds every word. With no words,
/// it takes all that are in scope.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff match parser errors")]
pub(crate) struct Args {
    #[command(flatten)]
    scope: ScopeArgs,
    /// A key, a slug, or words from a slug
    #[arg(value_name = "WORD")]
    words: Vec<String>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let query = self
            .words
            .join(" ")
            .parse::<Query>()
            .map_err(|error| error.hint(BRANCH_HINT))?;
        let checkout = Checkout::here()?;
        let scope = self.scope.resolve(&checkout)?;

        let (client, notes) = open(cx, &checkout).await?;
        let found = notes.find(&scope, &query).await?;

        let (resolution, selected) = match found.as_slice() {
            [] => ("none", None),
            [only] => ("unique", Some(NoteView::new(only))),
            _ => ("ambiguous", None),
        };
        let matches = Matches {
            resolution,
            selected,
            candidates: found.iter().map(NoteView::new).collect(),
            searched: Searched::new(&notes, &scope, &found).await?,
        };
        let now = client.hub_time();
        cx.out.data(&matches, || match found.len() {
            0 => matches.searched.explain("No note matches"),
            1 => by_branch(&found, now),
            _ => format!("Several notes match:\n{}", by_branch(&found, now)),
        })
    }
}

#[derive(Serialize)]
struct Matches<'a> {
    resolution: &'static str,
    selected: Option<NoteView<'a>>,
    candidates: Vec<NoteView<'a>>,
    #[serde(flatten)]
    searched: Searched,
}
