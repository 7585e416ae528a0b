//! Reading a section as prose, a list, a path or an id.

use termlink_protocol::markdown::words;

use super::lines::Line;
use super::parts::Fit;
use super::sections::Section;
use crate::none::says_none;

pub(super) fn focus(section: &Section) -> Option<String> {
    let texts: Vec<_> = section.lines.iter().map(text_of).collect();
    let prose = without_code_marks(texts.join("\n").trim()).replace("\n\n\n", "\n\n");

    // A status such as "in progress" says nothing of what the work is about.
    let is_bare_status = section.fit == Fit::Loose && words(&prose).len() <= 2;
    let has_words = prose.contains(char::is_alphabetic);
    (has_words && !is_placeholder(&prose) && !is_bare_status).then_some(prose)
}

/// The open items of a list. An item stands for those that are nested in it, unless it is finished
/// or only introduces them.
pub(super) fn items(section: &Section) -> Vec<String> {
    let mut open = Vec::new();
    let mut parent: Option<Parent> = None;

    for item in all_items(section) {
        match parent.as_ref().filter(|parent| parent.indent < item.indent) {
            Some(parent) if parent.is_finished => {
                open.extend(item.text.starts_with(UNTICKED).then_some(item.text));
            }
            Some(parent) => {
                if let Some(introduction) = &parent.introduction
                    && !is_finished(&item.text)
                {
                    open.push(format!("{introduction} {}", item.text));
                }
            }
            None => {
                parent = Some(Parent::new(&item));
                open.push(item.text);
            }
        }
    }

    open.retain(|text| !is_finished(text) && !introduces(text) && !is_placeholder(text));
    open.iter().map(|text| text.replace(UNTICKED, "")).collect()
}

/// The items that name a file, at any depth.
pub(super) fn files(section: &Section) -> Vec<String> {
    let mut files = Vec::new();
    for line in &section.lines {
        let candidates = match line {
            Line::Row(cells) => cells
                .iter()
                .copied()
                .filter(|cell| has_path(cell))
                .take(1)
                .collect(),
            Line::Text { text, .. } => text.split(", ").filter(|text| has_path(text)).collect(),
            Line::Item { text, .. } if has_path(text) || !text.contains(' ') => vec![*text],
            Line::Code(text) if has_path(text) && !text.contains(' ') => vec![*text],
            _ => Vec::new(),
        };

        let named = candidates
            .into_iter()
            .filter(|text| !is_placeholder(text) && !introduces(text));
        files.extend(named.map(without_code_marks));
    }
    files
}

pub(super) fn session_id(section: &Section) -> Option<String> {
    let text = first_line(section)?;

    // Under the bare label `Session`, people also write a title or a date.
    let has_digit = text.contains(char::is_numeric);
    let is_id = !text.contains(' ') && has_digit && text.contains(char::is_alphabetic);
    (is_id || section.fit == Fit::Exact).then_some(text)
}

pub(super) fn log_path(section: &Section) -> Option<String> {
    first_line(section).filter(|text| text.split(' ').next().is_some_and(has_path))
}

pub(super) fn first_paragraph(lines: &[Line<'_>]) -> Option<String> {
    let is_content =
        |line: &&Line| matches!(line, Line::Text { .. } | Line::Item { .. } | Line::Row(_));
    let paragraph = lines
        .iter()
        .skip_while(|line| !is_content(line))
        .take_while(is_content);

    let text = paragraph.map(text_of).collect::<Vec<_>>().join("\n");
    let text = text[..text.floor_char_boundary(PARAGRAPH_BYTES)].trim();
    (!text.is_empty()).then(|| text.to_owned())
}

struct Item {
    indent: usize,
    text: String,
}

/// What an item means for those that are nested in it.
struct Parent {
    indent: usize,
    is_finished: bool,
    /// The text to put before each of them, if it only introduces them.
    introduction: Option<String>,
}

impl Parent {
    fn new(item: &Item) -> Self {
        let text = &item.text;
        let end = text.floor_char_boundary(INTRODUCTION_BYTES);
        let ellipsis = if end < text.len() { "…" } else { "" };

        Self {
            indent: item.indent,
            is_finished: is_finished(text),
            introduction: introduces(text).then(|| format!("{}{ellipsis}", &text[..end])),
        }
    }
}

/// Every item with its continuation lines. A row, and a line without a bullet, are items too.
fn all_items(section: &Section) -> Vec<Item> {
    let mut items: Vec<Item> = Vec::new();
    let mut follows_text = false;
    let mut nesting = 0;

    for line in &section.lines {
        match *line {
            // The first line of a command completes an item such as "Run this:".
            Line::Code(code) => {
                if let Some(last) = items.last_mut().filter(|last| introduces(&last.text)) {
                    last.text += &format!(" `{code}`");
                }
                follows_text = false;
                continue;
            }
            Line::Text { text: "", .. } | Line::Blank => {
                follows_text = false;
                continue;
            }
            // A bold line introduces the list below it.
            Line::Text { text, .. } if text.starts_with("**") && text.ends_with(":**") => {
                items.push(Item {
                    indent: 0,
                    text: text.trim_matches('*').to_owned(),
                });
                nesting = 1;
            }
            Line::Text { indent, text } => match items.last_mut() {
                Some(last)
                    if indent > last.indent
                        || (follows_text
                            && !ends_sentence(&last.text)
                            && text.starts_with(char::is_lowercase)) =>
                {
                    last.text += &format!(" {text}");
                }
                _ => items.push(Item {
                    indent,
                    text: text.to_owned(),
                }),
            },
            Line::Item { indent, text } => items.push(Item {
                indent: indent + nesting,
                text: text.to_owned(),
            }),
            Line::Row(ref cells) if cells.iter().any(|cell| is_finished(cell)) => {}
            Line::Row(_) => items.push(Item {
                indent: 0,
                text: text_of(line),
            }),
            Line::Heading { .. } | Line::Field(_) => {}
        }
        follows_text = true;
    }
    items
}

fn text_of(line: &Line<'_>) -> String {
    match line {
        Line::Text { text, .. } | Line::Item { text, .. } | Line::Code(text) => (*text).to_owned(),
        Line::Row(cells) => {
            let with_words = cells
                .iter()
                .filter(|cell| cell.contains(char::is_alphabetic));
            with_words.copied().collect::<Vec<_>>().join(" — ")
        }
        Line::Heading { .. } | Line::Field(_) | Line::Blank => String::new(),
    }
}

fn first_line(section: &Section) -> Option<String> {
    let text = section
        .lines
        .iter()
        .map(text_of)
        .find(|text| !text.is_empty())?;
    (!is_placeholder(&text)).then(|| without_code_marks(&text))
}

fn is_finished(text: &str) -> bool {
    let text = text.to_lowercase();
    let text = text.trim_matches(['*', '.', ' ']);

    FINISHED_STARTS.iter().any(|mark| text.starts_with(mark))
        || FINISHED_ENDS.iter().any(|mark| text.ends_with(mark))
        || ["done", "completed"].contains(&text)
}

fn introduces(text: &str) -> bool {
    text.trim_end_matches(['*', '_']).ends_with(':')
}

fn ends_sentence(text: &str) -> bool {
    text.ends_with(['.', '?', '!', ':'])
}

/// Whether a text says only that there is nothing to say, or is a gap in a template.
fn is_placeholder(text: &str) -> bool {
    let is_gap = (text.starts_with('<') && text.ends_with('>'))
        || (text.starts_with('{') && text.ends_with('}'));
    let first_clause = text.split(['(', '—']).next().unwrap_or_default();
    let says_nothing = PLACEHOLDERS.contains(&words(first_clause).join(" ").as_str());

    is_gap || says_nothing || says_none(text)
}

fn has_path(text: &str) -> bool {
    text.split_whitespace().any(|word| {
        let word = word
            .trim_matches(|c: char| "`*()[],:;\"".contains(c))
            .trim_end_matches('.');
        let extension = word.rsplit_once('.').map(|(_, extension)| extension);
        word.contains('/') || extension.is_some_and(|text| text.starts_with(char::is_alphabetic))
    })
}

/// Unwraps a text that is one span of code.
fn without_code_marks(text: &str) -> String {
    let inner = text
        .strip_prefix('`')
        .and_then(|rest| rest.strip_suffix('`'));
    match inner {
        Some(inner) if !inner.contains('`') => inner.to_owned(),
        _ => text.to_owned(),
    }
}

const UNTICKED: &str = "[ ] ";
const FINISHED_STARTS: &[&str] = &[
    "[x]",
    "~~",
    "✅",
    "✔",
    "✓",
    "☑",
    "done:",
    "(answered",
    "[done]",
    "(done)",
];
const FINISHED_ENDS: &[&str] = &[
    "✅",
    "✔",
    "✓",
    "(done)",
    "[done]",
    "— done",
    "- done",
    "(completed)",
];
const PLACEHOLDERS: &[&str] = &["not available", "tbd", "unavailable", "unknown"];

const PARAGRAPH_BYTES: usize = 1000;
/// An introduction is repeated for each of its items, so a long one is cut.
const INTRODUCTION_BYTES: usize = 200;
