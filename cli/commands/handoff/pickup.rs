use serde::Serialize;
use termlink_client::{Code, Result};

use super::Which;
use crate::context::Context;
use crate::handoff::summary::Summary;
use crate::handoff::{self, Record, Shelf};
use crate::ui::render::{ago, escape_terminal, fields, quote};

/// Print a note, with a summary from its own sections. It runs and changes nothing
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    note: Which,
    /// This version, counted from 1 [default: the latest]
    #[arg(long, value_name = "N")]
    version: Option<usize>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    record: &'a Record,
    content: &'a str,
    summary: Summary,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let branch = handoff::branch(self.note.branch)?;
        let shelf = Shelf::open(cx).await?;
        let record = shelf.record(&branch, &self.note.slug, self.version).await?;
        if record.message.payload.0.is_none() {
            return Err(Code::NotFound
                .error(format!(
                    "version {} of {} was redacted",
                    record.version, record.key
                ))
                .hint("Try another `--version`."));
        }
        let content = record.message.text();
        let report = Report {
            record: &record,
            content: &content,
            summary: Summary::of(&content),
        };
        cx.out.data(&report, || {
            let Summary {
                focus,
                next_steps,
                risks,
                source_session,
                session_log,
                related_files,
            } = &report.summary;
            let single = [
                ("focus", focus),
                ("session", source_session),
                ("its log", session_log),
            ]
            .map(|(label, text)| (label, text.as_slice()));
            let parts = single.into_iter().chain([
                ("next", &next_steps[..]),
                ("risk", risks),
                ("file", related_files),
            ]);
            let rows = parts.flat_map(|(label, items)| {
                items
                    .iter()
                    .map(move |item| (label, item.replace('\n', " ")))
            });
            let saved = format!(
                "version {}, {} by {}",
                record.version,
                ago(record.message.ts, shelf.hub_time()),
                record.author
            );
            format!(
                "{} on {}, {saved}{}\n\n{}",
                record.key,
                escape_terminal(&branch),
                quote(&content),
                fields(rows)
            )
        })
    }
}
