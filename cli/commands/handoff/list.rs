use std::collections::BTreeSet;

use serde::Serialize;
use termlink_client::{Millis, Result};

use super::Scope;
use crate::context::Context;
use crate::handoff::summary::Summary;
use crate::handoff::{BranchState, Record};
use crate::ui::render::{FAINT, STRONG, ago, escape_terminal, joined, paint, shell_word};

const PREVIEW_CHARS: usize = 80;

/// List this repository's notes
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    scope: Scope,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    handoffs: &'a [Record],
    include_deleted: bool,
    /// The branch that was searched; none for all.
    branch: Option<&'a str>,
    /// The branches with notes that are not listed.
    other_branches: BTreeSet<&'a str>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let (shelf, branch, records) = self.scope.open(cx).await?;
        let with_notes = shelf
            .notes
            .iter()
            .filter(|(_, versions)| !versions.deleted)
            .map(|((branch, _), _)| branch.as_str());
        let other_branches = with_notes
            .filter(|branch| records.iter().all(|record| record.branch != *branch))
            .collect();
        let report = Report {
            handoffs: &records,
            include_deleted: self.scope.include_deleted,
            branch: branch.as_deref(),
            other_branches,
        };
        cx.out.data(&report, || {
            if records.is_empty() {
                escape_terminal(&report.nothing())
            } else {
                grouped(&records, shelf.hub_time())
            }
        })
    }
}

impl Report<'_> {
    fn nothing(&self) -> String {
        let searched = self
            .branch
            .map_or("any branch".to_owned(), |branch| format!("branch {branch}"));
        let others = match self.other_branches.is_empty() {
            true => "`termlink handoff save SLUG` saves one.".to_owned(),
            false => format!(
                "There are notes on {}: see `termlink handoff list --all --include-deleted`.",
                joined(&self.other_branches)
            ),
        };
        format!("No notes to show on {searched} of this repository. {others}")
    }
}

pub(super) fn grouped(records: &[Record], now: Millis) -> String {
    let mut lines = Vec::new();
    for group in records.chunk_by(|a, b| a.branch == b.branch) {
        let state = match group[0].branch_state {
            BranchState::Active => "",
            BranchState::Deleted => " (deleted here)",
            BranchState::Elsewhere => " (not in this clone)",
        };
        lines.push(format!(
            "{}{state}",
            paint(STRONG, escape_terminal(&group[0].branch))
        ));
        for Record {
            slug,
            branch,
            author,
            version,
            message,
            ..
        } in group
        {
            let text = Summary::of(&message.text())
                .focus
                .unwrap_or_else(|| message.text().into_owned());
            let first = text
                .lines()
                .map(|line| line.trim_matches(['#', ' ', '\u{feff}']))
                .find(|line| !line.is_empty());
            lines.push(format!(
                "  {slug}  {}",
                paint(
                    FAINT,
                    format_args!("{} by {author}, version {version}", ago(message.ts, now))
                )
            ));
            lines.push(format!(
                "    │ {}",
                escape_terminal(
                    &first
                        .unwrap_or("(redacted)")
                        .chars()
                        .take(PREVIEW_CHARS)
                        .collect::<String>()
                )
            ));
            lines.push(format!(
                "    termlink handoff pickup {slug} --branch {}",
                escape_terminal(&shell_word(branch))
            ));
        }
    }
    lines.join("\n")
}
