//! Finding the last report in a program's output.

use super::{Report, Status, normalize};
use crate::markdown::{self, Fences, Label, heading_level, is_fence, without_bullet};
use crate::{Code, Result};

/// Reads the last report in `output`.
///
/// Nested fences and escapes that move the cursor leave doubt about which status is the last one.
/// A job must not complete by mistake, so a literal reading has to find it completed as well.
pub(super) fn last_report(output: &str) -> Result<Report> {
    let report = read(&markdown::plain(output), Fences::parse)?;

    if report.status == Status::Completed {
        let literal = read(&markdown::without_colours(output), Fences::alternating)?;
        if literal.status != Status::Completed {
            return Ok(literal);
        }
    }
    Ok(report)
}

fn read(text: &str, find_fences: fn(&[&str]) -> Fences) -> Result<Report> {
    let lines: Vec<&str> = text.lines().collect();

    // A fence with no partner is noise in a log, and must not hide all that follows it.
    let fences = if Fences::alternating(&lines).are_balanced() {
        find_fences(&lines)
    } else {
        Fences::default()
    };

    // A report may quote another, so a quoted one counts only if there is no other.
    let is_quoted = |number: usize| fences.enclose(number) || lines[number].starts_with("  ");
    let mut sections = split_sections(&lines, is_quoted);
    if last_status(&sections).is_none() {
        sections = split_sections(&lines, |_| false);
    }

    let Some((index, status)) = last_status(&sections) else {
        return Err(Code::Invalid.error("there is no `Status: completed` or `Status: blocked`"));
    };
    let (earlier, from_status) = sections.split_at(index);
    assemble(status, from_status, leading_sections(earlier))
}

/// The index and the value of the last section that holds a valid status.
fn last_status(sections: &[Section]) -> Option<(usize, Status)> {
    let mut numbered = sections.iter().enumerate().rev();
    numbered.find_map(|(index, section)| Some((index, section.status()?)))
}

/// The report's sections that come just before its status, unless they are an earlier report's.
fn leading_sections<'a>(earlier: &'a [Section<'a>]) -> &'a [Section<'a>] {
    let last_other = earlier.iter().rposition(|s| s.kind == Kind::Other);
    let leading = &earlier[last_other.map_or(0, |index| index + 1)..];

    if leading.iter().any(|section| section.kind == Kind::Status) {
        return &[];
    }
    leading
}

fn assemble(status: Status, from_status: &[Section], leading: &[Section]) -> Result<Report> {
    let lines_of = |kind: Kind| {
        let mut sections = from_status.iter().chain(leading);
        match sections.find(|section| section.kind == kind) {
            Some(section) => section.lines.as_slice(),
            None => &[],
        }
    };
    let summary = join_lines(lines_of(Kind::Summary));
    let blockers = list_items(lines_of(Kind::Blockers));

    let mut details = Vec::new();
    for section in from_status {
        if matches!(section.kind, Kind::Details | Kind::Other) {
            details.extend(&section.lines);
        }
    }

    Report::new(status, &summary, blockers, &join_lines(&details))
}

/// Splits the lines at their labels. Lines before the first label are dropped.
fn split_sections<'a>(lines: &[&'a str], is_quoted: impl Fn(usize) -> bool) -> Vec<Section<'a>> {
    let mut sections: Vec<Section> = Vec::new();
    for (number, &line) in lines.iter().enumerate() {
        if !is_quoted(number)
            && let Some(section) = Section::started_by(line, sections.last())
        {
            sections.push(section);
        } else if let Some(current) = sections.last_mut() {
            current.lines.push(line);
        }
    }
    sections
}

struct Section<'a> {
    kind: Kind,
    /// The [`heading_level`] of the section's label.
    level: usize,
    /// Whether the section's label is a list item.
    in_list: bool,
    lines: Vec<&'a str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Status,
    Summary,
    Blockers,
    Details,
    /// Any other heading or bold label. Its lines include the label.
    Other,
}

impl<'a> Section<'a> {
    /// The section that `line` starts, unless the line belongs to the `current` one.
    fn started_by(line: &'a str, current: Option<&Self>) -> Option<Self> {
        let label = Label::of(line)?;
        let kind = match label.name.as_str() {
            "status" => Kind::Status,
            "summary" => Kind::Summary,
            "blockers" => Kind::Blockers,
            "details" => Kind::Details,
            // A bold `CLARIFICATION_NEEDED:` is a blocker.
            _ if line.to_lowercase().contains("clarification") => return None,
            _ if label.marked => Kind::Other,
            _ => return None,
        };

        let section = Self {
            kind,
            level: heading_level(line),
            in_list: without_bullet(line).is_some(),
            lines: vec![if kind == Kind::Other {
                line
            } else {
                label.rest
            }],
        };
        if current.is_some_and(|current| section.is_nested_in(current)) {
            return None;
        }
        Some(section)
    }

    /// Whether this is only an item of a list in `outer`, or a subheading of it.
    fn is_nested_in(&self, outer: &Self) -> bool {
        let is_item = self.in_list && !outer.in_list && outer.kind != Kind::Other;
        let is_subheading = self.kind == Kind::Other && outer.level > 0 && self.level > outer.level;
        is_item || is_subheading
    }

    fn status(&self) -> Option<Status> {
        if self.kind != Kind::Status {
            return None;
        }
        let first_line = self.lines.iter().find(|line| !line.trim().is_empty())?;
        first_line.parse().ok()
    }
}

/// Joins a section's lines, without the indentation that writing a report adds.
fn join_lines(lines: &[&str]) -> String {
    // A lone fence closes a block that the whole report was put in.
    let has_lone_fence = lines.iter().filter(|line| is_fence(line)).count() == 1;

    let mut kept = Vec::new();
    for (number, &line) in lines.iter().enumerate() {
        if has_lone_fence && number > 0 && is_fence(line) {
            continue;
        }
        kept.push(line.strip_prefix("    ").unwrap_or(line));
    }
    kept.join("\n")
}

/// Splits a section into items, which need no bullets. An indented line continues an item.
fn list_items(lines: &[&str]) -> Vec<String> {
    let mut items: Vec<String> = Vec::new();
    let mut follows_empty_line = false;

    for line in lines.iter().filter(|line| !is_fence(line)) {
        let continuation = line.strip_prefix("    ").or(line.strip_prefix("  "));
        let text = line.trim();

        if let Some(continuation) = continuation
            && let Some(item) = items.last_mut()
        {
            item.push('\n');
            item.push_str(continuation);
        } else if let Some(item) = without_bullet(text) {
            items.push(item.to_owned());
        } else if !text.is_empty() {
            // Prose after an empty line ends the list, unless it is a question.
            let is_question = normalize(text).starts_with("clarification");
            if follows_empty_line && !items.is_empty() && !is_question {
                break;
            }
            items.push(text.to_owned());
        }
        follows_empty_line = line.is_empty();
    }
    items
}
