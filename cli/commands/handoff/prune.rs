use std::time::Duration;

use serde::Serialize;
use termlink_client::Result;
use termlink_client::notes::Slug;

use super::{open, parse_slug};
use crate::app::handoff::Checkout;
use crate::app::input;
use crate::app::render::counted;
use crate::commands::context::Context;

/// Erase old versions of notes for good: those that were replaced, and those of deleted notes
///
/// A note's current version always stays. You erase the versions that you saved; an admin erases
/// everyone's.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff prune --all --older-than 30d")]
pub(crate) struct Args {
    /// Only the note with this name [default: every note]
    #[arg(value_parser = parse_slug)]
    slug: Option<Slug>,
    /// This branch's notes [default: the current one's]
    #[arg(long, conflicts_with = "all")]
    branch: Option<String>,
    /// Those of every branch
    #[arg(long)]
    all: bool,
    /// Only versions that were replaced or deleted longer ago than this, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = input::duration_with_unit)]
    older_than: Option<Duration>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let branch = if self.all {
            None
        } else {
            Some(checkout.branch(self.branch.as_deref())?)
        };

        let (_, notes) = open(cx, &checkout).await?;
        let pruned = notes
            .prune(branch.as_deref(), self.slug.as_ref(), self.older_than)
            .await?;

        let report = PruneResult {
            erased: pruned.erased,
            kept: pruned.kept,
        };
        cx.out.data(&report, || report.text())
    }
}

#[derive(Serialize)]
struct PruneResult {
    erased: u64,
    /// The old versions that stay because others saved them.
    kept: u64,
}

impl PruneResult {
    fn text(&self) -> String {
        let erased = format!("erased {}", counted(self.erased, "old version"));
        if self.kept == 0 {
            return erased;
        }
        format!(
            "{erased}; kept {} that others saved, which they or an admin can prune",
            self.kept
        )
    }
}
