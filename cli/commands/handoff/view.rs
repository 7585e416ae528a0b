//! How the handoff commands show notes, as JSON and as text.

use std::collections::BTreeSet;

use serde::Serialize;
use termlink_client::notes::{BranchState, Note, Notebook, Scope};
use termlink_client::protocol::text::decode;
use termlink_client::{Address, Millis, Result};

use super::OTHER_HOSTS;
use crate::app::command_hints::LINK_HOSTS;
use crate::app::render::{FAINT, STRONG, ago, escape_terminal, joined, paint, rfc3339, shell_word};

/// A note as `--json` prints it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NoteView<'a> {
    branch: &'a str,
    branch_state: BranchState,
    slug: &'a str,
    key: String,
    /// The topic and the offset of the note's message.
    entry_locator: String,
    updated_at: String,
    author: Address,
    commit: Option<&'a str>,
    version: usize,
    /// Whether every member can read it.
    shared: bool,
    /// Whether it is your own person's.
    mine: bool,
    /// Whether `handoff restore` has the work as it was when the note was saved.
    has_code: bool,
}

impl<'a> NoteView<'a> {
    pub(super) fn new(note: &'a Note) -> Self {
        let saved = note.saved();
        Self {
            branch: &note.branch,
            branch_state: note.branch_state,
            slug: note.slug.as_str(),
            key: note.slug.key(),
            entry_locator: format!("{}#{}", note.message.topic, note.message.offset),
            updated_at: rfc3339(saved.at),
            author: saved.by,
            commit: note.commit.as_deref(),
            version: note.version,
            shared: note.shared,
            mine: note.mine,
            has_code: note
                .message
                .metadata
                .contains_key(termlink_client::job::code::CODE),
        }
    }
}

/// Where notes were looked for, and where else there are some.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Searched {
    /// The branch that was searched, or none if all were.
    branch: Option<String>,
    /// The branches that have notes, none of which was found.
    other_branches: BTreeSet<String>,
    /// What to do if the repository has no notes at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    hint: Option<String>,
}

impl Searched {
    pub(super) async fn new(notes: &Notebook, scope: &Scope, found: &[Note]) -> Result<Self> {
        let mut other_branches = notes.branches().await?;
        let hint = other_branches
            .is_empty()
            .then(|| format!("`termlink handoff save SLUG` saves one. {OTHER_HOSTS} {LINK_HOSTS}"));
        for note in found {
            other_branches.remove(note.branch.as_str());
        }
        Ok(Self {
            branch: scope.branch.clone(),
            hint,
            other_branches,
        })
    }

    /// Completes a sentence that starts with `nothing`, and says what to try.
    pub(super) fn explain(&self, nothing: &str) -> String {
        let searched = match &self.branch {
            Some(branch) => format!("branch {branch}"),
            None => "any branch".to_owned(),
        };
        let advice = if let Some(hint) = &self.hint {
            hint.clone()
        } else {
            format!(
                "There are notes on {}: see `termlink handoff list --all --include-deleted`.",
                joined(&self.other_branches)
            )
        };
        escape_terminal(&format!(
            "{nothing} on {searched} of this repository. {advice}"
        ))
    }
}

/// Lists notes under the names of their branches. The notes must be ordered by branch.
pub(super) fn by_branch(notes: &[Note], now: Millis) -> String {
    let mut lines = Vec::new();
    for group in notes.chunk_by(|a, b| a.branch == b.branch) {
        lines.push(branch_heading(&group[0]));
        for note in group {
            lines.extend(entry(note, now));
        }
    }
    lines.join("\n")
}

fn branch_heading(note: &Note) -> String {
    let state = match note.branch_state {
        BranchState::Deleted => " (deleted here)",
        BranchState::Elsewhere => " (not in this clone)",
        _ => "",
    };
    format!("{}{state}", paint(STRONG, escape_terminal(&note.branch)))
}

fn entry(note: &Note, now: Millis) -> [String; 3] {
    let slug = &note.slug;
    let age = ago(note.saved().at, now);
    let saved = format!(
        "{age} by {}, version {}{}",
        note.saved().by,
        note.version,
        sharing(note)
    );
    let branch = escape_terminal(&shell_word(&note.branch));

    [
        format!("  {slug}  {}", paint(FAINT, saved)),
        format!("    │ {}", escape_terminal(&preview(note))),
        format!("    termlink handoff pickup {slug} --branch {branch}"),
    ]
}

/// What follows a note's version, to say who else has a part in it.
pub(super) fn sharing(note: &Note) -> &'static str {
    if !note.mine {
        ", shared by another person"
    } else if note.shared {
        ", shared with every member"
    } else {
        ""
    }
}

/// The start of the note's focus, or else of its text.
fn preview(note: &Note) -> String {
    let summary = note.summary();
    let text = match summary.focus.or(summary.first_paragraph) {
        Some(text) => text,
        None => decode(note.message.payload.bytes()).into_owned(),
    };
    let first_line = text
        .lines()
        .map(|line| line.trim_matches(['#', ' ']))
        .find(|line| !line.is_empty())
        .unwrap_or("(redacted)");
    first_line.chars().take(PREVIEW_CHARS).collect()
}

const PREVIEW_CHARS: usize = 80;
