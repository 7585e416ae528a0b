//! What a note says in its own sections. Nothing is inferred.

use std::collections::HashMap;
use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use serde::Serialize;
use termlink_protocol::markdown::{Label, is_fence, plain, without_bullet};

/// The sections of a note that a new session needs first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Summary {
    /// What the work is about.
    pub focus: Option<String>,
    /// What is left to do. Ticked items are left out.
    pub next_steps: Vec<String>,
    /// The risks, blockers and open questions.
    pub risks: Vec<String>,
    /// The id of the session that wrote the note.
    pub source_session: Option<String>,
    /// Where that session's transcript is.
    pub session_log: Option<String>,
    /// The files that matter for the work.
    pub related_files: Vec<String>,
}

impl Summary {
    /// Reads a note's headings and `Label:` lines, in any letter case.
    ///
    /// ```
    /// use termlink_client::notes::Summary;
    ///
    /// let summary = Summary::of("Focus: the parser\n\n## Next steps\n- [x] Lex\n- [ ] Ship");
    /// assert_eq!(summary.focus.as_deref(), Some("the parser"));
    /// assert_eq!(summary.next_steps, ["Ship"]);
    /// ```
    pub fn of(note: &str) -> Self {
        let note = plain(note);
        let sections = sections(&note);
        let lines = |part| sections.get(&part).map_or(&[][..], Vec::as_slice);

        let files = items(lines(Part::RelatedFiles));
        Self {
            focus: prose(lines(Part::Focus)),
            next_steps: items(lines(Part::NextSteps)),
            risks: items(lines(Part::Risks)),
            source_session: prose(lines(Part::SourceSession)),
            session_log: prose(lines(Part::SessionLog)),
            related_files: files.iter().map(|file| without_backticks(file)).collect(),
        }
    }
}

/// Sorts the lines of a note by the part that they belong to.
fn sections(note: &str) -> HashMap<Part, Vec<&str>> {
    let code_blocks = fenced_code_blocks(note);
    let mut sections = HashMap::<Part, Vec<&str>>::new();
    let mut open: Option<Section> = None;
    let mut line_end = 0;

    for whole_line in note.split_inclusive('\n') {
        let line = whole_line.trim_end_matches('\n');
        let line_start = line_end;
        line_end += whole_line.len();

        let is_code = code_blocks
            .iter()
            .any(|block| block.start < line_end && line_start < block.end);
        let level = if is_code { 0 } else { heading_level(line) };

        // In a list of steps, risks or files, an item such as `- Log: …` is only an item.
        let in_list = open.is_some_and(|section| section.part.is_list());
        let is_item = in_list && without_bullet(line.trim_start()).is_some();

        if !is_code && let Some(label) = Label::of(line) {
            if !is_item && let Some(part) = Part::named(&label.name, level) {
                sections.entry(part).or_default().push(label.rest);

                // `Label: text` is a whole section on one line, unless it is a heading.
                let continues = level > 0 || label.rest.is_empty();
                open = continues.then_some(Section { part, level });
                continue;
            }
            if label.marked && open.is_some_and(|section| section.is_ended_by(level)) {
                open = None;
            }
        }

        // A subheading is not part of the section's text.
        if let Some(section) = open
            && level == 0
        {
            sections.entry(section.part).or_default().push(line);
        }
    }
    sections
}

/// The range of each fenced block. Only the lines that a range touches are exact, not its columns.
fn fenced_code_blocks(note: &str) -> Vec<Range<usize>> {
    // Markdown would miss a fence that is indented unlike its code, or that directly follows a tag
    // such as `<details>`. So the parser gets lines of the same length without indentation or tags.
    let mut flat = String::new();
    for line in note.lines() {
        let text = line.trim_start().replace('<', "?");
        flat += &text;
        flat += &" ".repeat(line.len() - text.len());
        flat.push('\n');
    }

    let mut blocks = Vec::new();
    for (event, range) in Parser::new(&flat).into_offset_iter() {
        if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) = event {
            blocks.push(range);
        }
    }
    blocks
}

/// The level of a heading, or 0 for any other line. Unlike Markdown, this accepts `##Focus`.
fn heading_level(line: &str) -> usize {
    line.chars().take_while(|&c| c == '#').count()
}

/// The section that is being read.
#[derive(Clone, Copy)]
struct Section {
    part: Part,
    /// The level of its heading, or 0 if a `Label:` line began it.
    level: usize,
}

impl Section {
    /// Whether a heading of this level, or a bold label for level 0, ends the section.
    fn is_ended_by(self, level: usize) -> bool {
        self.level == 0 || (1..=self.level).contains(&level)
    }
}

/// A field of the [`Summary`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Part {
    Focus,
    NextSteps,
    Risks,
    SourceSession,
    SessionLog,
    RelatedFiles,
}

impl Part {
    /// The part that a label names. `level` is that of its heading, or 0.
    fn named(label: &str, level: usize) -> Option<Self> {
        let words: Vec<_> = label
            .split(|c: char| !c.is_alphanumeric())
            .filter(|word| !word.is_empty())
            .collect();

        for (part, names) in PART_NAMES {
            if names.iter().any(|name| label_means(&words, level, name)) {
                return Some(part);
            }
        }
        None
    }

    fn is_list(self) -> bool {
        matches!(self, Self::NextSteps | Self::Risks | Self::RelatedFiles)
    }
}

/// Whether the words of a label stand for a part's `name`.
fn label_means(label: &[&str], level: usize, name: &str) -> bool {
    let name_words: Vec<_> = name.split(' ').collect();
    if label == name_words {
        return true;
    }

    // A label may say more than the name, as in "Risks / gotchas". One word is too little to go by
    // in a title such as "Risk model", or in a line of prose.
    let is_distinctive = (level > 1 || name_words.len() > 1) && !VAGUE_NAMES.contains(&name);
    if !is_distinctive || label.len() > MAX_LABEL_WORDS {
        return false;
    }

    // The name must come first, or "What not to do" would give next steps.
    let without_filler = match label {
        [first, rest @ ..] if FILLERS.contains(first) => rest,
        _ => label,
    };
    label.starts_with(&name_words) || without_filler.starts_with(&name_words)
}

fn prose(lines: &[&str]) -> Option<String> {
    let text = without_backticks(lines.join("\n").trim());
    (!text.is_empty()).then_some(text)
}

/// The open items of a list. A line without a bullet is an item too, unless it is indented.
fn items(lines: &[&str]) -> Vec<String> {
    let mut items = Vec::<String>::new();
    for line in lines {
        let text = line.trim_start();
        if text.is_empty() || is_fence(text) {
            continue;
        }

        let bulleted = without_bullet(text);
        let is_continuation = bulleted.is_none() && line.starts_with([' ', '\t']);
        if is_continuation && let Some(item) = items.last_mut() {
            item.push(' ');
            item.push_str(text.trim_end());
        } else {
            let item = bulleted.unwrap_or(text).trim().trim_start_matches("[ ] ");
            items.push(item.to_owned());
        }
    }

    items.retain(|item| {
        let says_none = item.trim_end_matches('.').eq_ignore_ascii_case("none");
        let is_ticked = item.to_lowercase().starts_with("[x]");
        !says_none && !is_ticked
    });
    items
}

/// Unwraps a text that is one span of code.
fn without_backticks(text: &str) -> String {
    let inner = text
        .strip_prefix('`')
        .and_then(|rest| rest.strip_suffix('`'));
    match inner {
        Some(inner) if !inner.contains('`') => inner.to_owned(),
        _ => text.to_owned(),
    }
}

/// The names by which each part is known. The first that fits a label counts.
const PART_NAMES: [(Part, &[&str]); 6] = [
    (Part::SessionLog, &["session log", "transcript", "log"]),
    (
        Part::SourceSession,
        &["source session", "session id", "session"],
    ),
    (Part::Focus, &["focus", "goal", "objective"]),
    (
        Part::NextSteps,
        &[
            "next steps",
            "next step",
            "next actions",
            "todo",
            "to do",
            "next",
        ],
    ),
    (
        Part::Risks,
        &["risks", "risk", "gotchas", "open questions", "blockers"],
    ),
    (
        Part::RelatedFiles,
        &["related files", "relevant files", "key files", "files"],
    ),
];

/// The names that count only when they are the whole label.
const VAGUE_NAMES: [&str; 4] = ["log", "session", "next", "files"];

/// The words that may come before a name, as in "Current focus".
const FILLERS: [&str; 10] = [
    "current",
    "main",
    "known",
    "key",
    "suggested",
    "recommended",
    "immediate",
    "remaining",
    "source",
    "continuation",
];

/// A label that is longer than this is a sentence.
const MAX_LABEL_WORDS: usize = 5;

#[cfg(test)]
mod tests {
    use super::Summary;

    #[test]
    fn headings_and_labels_give_the_same_summary() {
        let list = |items: &[&str]| items.iter().map(ToString::to_string).collect();
        let expected = Summary {
            focus: Some("The parser".to_owned()),
            next_steps: list(&["Log: errors, all of them", "Ship"]),
            risks: list(&["Slow"]),
            source_session: Some("s-1".to_owned()),
            session_log: Some("/logs/s-1.jsonl".to_owned()),
            related_files: list(&["src/a.rs"]),
        };

        let with_headings = "# Risk model\n\
            ## Current focus\nThe parser\n\
            ## Done\nx\n```\n## Risks\n```\n\
            ## Next steps\n- [x] Lex\n- [ ] Log: errors,\n  all of them\n### Later\n2. Ship\n\
            ## Risks / gotchas\n* Slow\n\
            ## Source session\n`s-1`\n\
            ## Session log\n/logs/s-1.jsonl\n\
            ## Related files\n- `src/a.rs`";
        assert_eq!(Summary::of(with_headings), expected);

        let with_labels = "\u{feff}**FOCUS:** The parser\r\nmore prose\r\n\
            - Source session ID: s-1\r\n\
            - Source session log: `/logs/s-1.jsonl`\r\n\r\n\
            Next steps:\r\n1. Log: errors, all of them\r\n2. Ship\r\n\
            **Other**\r\nx\r\n\
            Risks: Slow\r\n\
            Related files: src/a.rs\r\n";
        assert_eq!(Summary::of(with_labels), expected);
    }

    #[test]
    fn other_sections_give_nothing() {
        let note = "just prose\n## What not to do\n- x\n## Resolved blockers\n- y\n## Risks\nNone.";
        assert_eq!(Summary::of(note), Summary::default());
    }

    #[test]
    fn a_loosely_written_fence_hides_only_its_own_code() {
        for code in [
            "1. Run:\n   ```\n## Risks\n- code\n   ```",
            "<details>\n```\n## Risks\n- code\n```\n</details>",
        ] {
            let summary = Summary::of(&format!("{code}\n## Risks\n- Slow"));
            assert_eq!(summary.risks, ["Slow"], "{code}");
        }
    }
}
