//! A note's lines, each with its role in the Markdown.
//!
//! `pulldown-cmark` finds the code and the front matter. The rest is read line by line, because
//! notes have forms that CommonMark does not accept, such as `##Focus` and `<next_steps>`.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};
use termlink_protocol::markdown::{is_divider, is_fence, opening_tag, table_cells, without_bullet};

#[derive(Clone, Debug)]
pub(super) enum Line<'a> {
    Heading {
        level: usize,
        title: &'a str,
    },
    Item {
        indent: usize,
        text: &'a str,
    },
    Text {
        indent: usize,
        text: &'a str,
    },
    /// A row of a table, other than its header.
    Row(Vec<&'a str>),
    Code(&'a str),
    /// A line of front matter.
    Field(&'a str),
    Blank,
}

impl<'a> Line<'a> {
    /// The level and the title, if this is a heading.
    pub(super) fn heading(&self) -> Option<(usize, &'a str)> {
        match *self {
            Self::Heading { level, title } => Some((level, title)),
            _ => None,
        }
    }
}

pub(super) fn parse(note: &str) -> Vec<Line<'_>> {
    let mut blocks = verbatim_blocks(note).into_iter().peekable();
    let mut lines = Vec::new();
    let mut in_comment = false;
    let mut line_end = 0;

    for whole_line in note.split_inclusive('\n') {
        let line_start = line_end;
        line_end += whole_line.len();
        let text = whole_line.trim();

        while blocks
            .next_if(|(range, _)| range.end <= line_start)
            .is_some()
        {}
        match blocks.peek().filter(|(range, _)| range.start < line_end) {
            Some(_) if is_fence(text) || is_divider(text) => lines.push(Line::Blank),
            Some((_, Verbatim::Code)) => lines.push(Line::Code(text)),
            Some((_, Verbatim::FrontMatter)) => lines.push(Line::Field(text)),
            None if in_comment || text.starts_with("<!--") => in_comment = !text.contains("-->"),
            None => push_line(&mut lines, whole_line.trim_end()),
        }
    }
    lines
}

fn push_line<'a>(lines: &mut Vec<Line<'a>>, line: &'a str) {
    let text = line.trim_start().trim_start_matches(['>', ' ']);
    let indent = line.len() - line.trim_start().len();
    let after_marks = text.trim_start_matches('#');
    let level = text.len() - after_marks.len();

    // `#123` is the number of an issue.
    if level > 0 && indent < CODE_INDENT && !after_marks.starts_with(char::is_numeric) {
        let title = after_marks.trim_matches(['#', ' ']);
        lines.push(Line::Heading { level, title });
    } else if let Some(cells) = table_cells(text) {
        push_row(lines, cells);
    } else if let Some((title, rest)) = opening_tag(text) {
        lines.push(Line::Heading {
            level: TAG_LEVEL,
            title,
        });
        lines.push(Line::Text { indent, text: rest });
    } else if text.is_empty() || is_divider(text) {
        make_underlined_heading(lines, text);
        lines.push(Line::Blank);
    } else if let Some(text) = without_bullet(text) {
        lines.push(Line::Item { indent, text });
    } else {
        lines.push(Line::Text { indent, text });
    }
}

/// The row of dashes shows that the row before it was the header.
fn push_row<'a>(lines: &mut Vec<Line<'a>>, cells: Vec<&'a str>) {
    let is_dashes = |cell: &&str| cell.contains('-') && cell.chars().all(|c| "-: ".contains(c));
    if !cells.iter().all(is_dashes) {
        lines.push(Line::Row(cells));
    } else {
        lines.pop_if(|line| matches!(line, Line::Row(_)));
    }
}

/// Makes a heading of the last line, if it stands alone above this rule.
fn make_underlined_heading(lines: &mut [Line<'_>], rule: &str) {
    let level = match rule.chars().next() {
        Some('=') => 1,
        Some('-') => 2,
        _ => return,
    };
    if let [last] | [.., Line::Blank, last] = lines
        && let Line::Text { text: title, .. } = *last
        && !title.ends_with('.')
    {
        *last = Line::Heading { level, title };
    }
}

enum Verbatim {
    Code,
    FrontMatter,
}

/// The range of each block that is no Markdown. Only the lines that a range touches are exact.
fn verbatim_blocks(note: &str) -> Vec<(Range<usize>, Verbatim)> {
    // Markdown would miss a fence that is indented unlike its code, or that directly follows a tag
    // such as `<details>`. So the parser gets lines of the same length without indentation or tags.
    let mut flat = String::new();
    for line in note.lines() {
        let text = line.trim_start().replace('<', "?");
        flat += &text;
        flat += &" ".repeat(line.len() - text.len());
        flat.push('\n');
    }

    // Later in a note, a rule only divides.
    let mut options = Options::empty();
    options.set(
        Options::ENABLE_YAML_STYLE_METADATA_BLOCKS,
        flat.starts_with("---"),
    );

    let mut blocks = Vec::new();
    for (event, range) in Parser::new_ext(&flat, options).into_offset_iter() {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                blocks.push((range, Verbatim::Code))
            }
            Event::Start(Tag::MetadataBlock(_)) if range.start == 0 => {
                blocks.push((range, Verbatim::FrontMatter));
            }
            _ => {}
        }
    }
    blocks
}

const CODE_INDENT: usize = 4;
/// An XML tag counts as a heading of this level.
const TAG_LEVEL: usize = 2;
