use serde::Serialize;
use termlink_client::notes::{Note, Summary};
use termlink_client::{Millis, Result};

use super::view::NoteView;
use super::{NoteArgs, open, with_hint};
use crate::context::Context;
use crate::handoff::Checkout;
use crate::ui::render::{ago, escape_terminal, fields, quote};

/// Print a note, with a summary from its own sections. It runs and changes nothing
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    note: NoteArgs,
    /// This version, counted from 1 [default: the latest]
    #[arg(long, value_name = "N")]
    version: Option<usize>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let checkout = Checkout::here()?;
        let branch = checkout.branch(self.note.branch.as_deref())?;
        let slug = &self.note.slug;

        let (client, notes) = open(cx, &checkout).await?;
        let note = match notes.pick_up(&branch, slug, self.version).await {
            Ok(note) => note,
            Err(error) => return Err(with_hint(error, &notes, &branch, slug, self.version).await),
        };

        let pickup = Pickup {
            note: NoteView::new(&note),
            content: &note.content(),
            summary: note.summary(),
        };
        cx.out.data(&pickup, || {
            let heading = heading(&note, client.hub_time());
            let summary = summary_table(&pickup.summary);
            format!("{heading}{}\n\n{summary}", quote(pickup.content))
        })
    }
}

#[derive(Serialize)]
struct Pickup<'a> {
    #[serde(flatten)]
    note: NoteView<'a>,
    content: &'a str,
    summary: Summary,
}

fn heading(note: &Note, now: Millis) -> String {
    format!(
        "{} on {}, version {}, {} by {}",
        note.slug.key(),
        escape_terminal(&note.branch),
        note.version,
        ago(note.message.ts, now),
        note.message.sender
    )
}

fn summary_table(summary: &Summary) -> String {
    let sections = [
        ("focus", summary.focus.as_slice()),
        ("session", summary.source_session.as_slice()),
        ("its log", summary.session_log.as_slice()),
        ("next", summary.next_steps.as_slice()),
        ("risk", summary.risks.as_slice()),
        ("file", summary.related_files.as_slice()),
    ];

    let mut rows = Vec::new();
    for (label, items) in sections {
        for item in items {
            rows.push((label, item.replace('\n', " ")));
        }
    }
    fields(rows)
}
