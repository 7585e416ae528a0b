use serde::Serialize;
use termlink_client::notes::{Note, Summary};
use termlink_client::{LocalFile, MessageWithFiles, Millis, Result};

use super::view::NoteView;
use super::{NoteArgs, open, with_hint};
use crate::app::attachments;
use crate::app::handoff::{Checkout, warnings};
use crate::app::observer::Stderr;
use crate::app::output::warn;
use crate::app::render::{ago, escape_terminal, fields, quote};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print a note, with a summary from its own sections. It runs nothing, and leaves the clone as it is
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink handoff pickup parser-errors")]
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
        let branch = checkout.branch(self.note.branch.as_deref())?;
        let slug = &self.note.slug;

        let (client, notes) = open(cx, &checkout).await?;
        let note = match notes.pick_up(&branch, slug, self.version).await {
            Ok(note) => note,
            Err(error) => return Err(with_hint(error, &notes, &branch, slug, self.version).await),
        };

        if self.version.is_none() {
            warnings::remember_pickup(&client, &note);
        }
        let warnings = Vec::from_iter(warnings::about_missing_commit(
            &checkout,
            &note,
            self.version,
        ));
        warnings.iter().for_each(warn);

        let mut message = MessageWithFiles::new(note.message.clone());
        client
            .attachments()
            .fetch_available([&mut message], &Stderr)
            .await;

        let pickup = Pickup {
            note: NoteView::new(&note),
            content: &note.content(),
            summary: note.summary(),
            attachments: &message.attachments,
            warnings,
        };
        cx.out.data(&pickup, || {
            let heading = heading(&note, client.hub_time());
            let summary = summary_table(&pickup.summary);
            let files = attachments::file_lines(&message);
            format!("{heading}{}{files}\n\n{summary}", quote(pickup.content))
        })
    }
}

#[derive(Serialize)]
struct Pickup<'a> {
    #[serde(flatten)]
    note: NoteView<'a>,
    content: &'a str,
    summary: Summary,
    attachments: &'a [LocalFile],
    warnings: Vec<String>,
}

fn heading(note: &Note, now: Millis) -> String {
    format!(
        "{} on {}, version {}, {} by {}{}",
        note.slug.key(),
        escape_terminal(&note.branch),
        note.version,
        ago(note.saved().at, now),
        note.saved().by,
        super::view::sharing(note)
    )
}

fn summary_table(summary: &Summary) -> String {
    let sections = [
        ("focus", summary.focus.as_slice()),
        ("begins", summary.first_paragraph.as_slice()),
        ("heading", summary.outline.as_slice()),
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

    if summary.recognised {
        return fields(rows);
    }
    format!(
        "No focus, next step or risk was recognised, so read the note itself.\n{}",
        fields(rows)
    )
}
