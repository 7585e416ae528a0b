//! Splitting a program's output into a report's sections, in the layouts that models use:
//! headings, labels, tables, XML tags and JSON.

use serde_json::Value;

use crate::json;
use crate::markdown::{Label, heading_level, opening_tag, table_cells, without_bullet, words};

pub(super) struct Section<'a> {
    pub(super) kind: Kind,
    /// The words of the section's label.
    pub(super) name: Vec<String>,
    /// The last line with text before the label.
    pub(super) lead_in: &'a str,
    pub(super) lines: Vec<&'a str>,
    /// The [`heading_level`] of the section's label.
    level: usize,
    /// Whether the section's label is a list item.
    in_list: bool,
    is_indented: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Status,
    /// A label such as `Result:`, which may hold a status or anything else.
    Result,
    Summary,
    Blockers,
    Questions,
    Details,
    /// Any other heading or bold label. Its lines include the label.
    Other,
}

/// Which lines may start a section.
#[derive(Clone, Copy)]
pub(super) enum Reading<'a> {
    /// Only the report's own: none that is indented or that this function calls fenced, and no item
    /// of a section's list.
    Strict(&'a dyn Fn(usize) -> bool),
    Loose,
}

/// Splits the lines at their labels. Lines before the first label are dropped.
pub(super) fn split<'a>(lines: &[&'a str], reading: Reading<'_>) -> Vec<Section<'a>> {
    let mut sections: Vec<Section> = Vec::new();
    let mut lead_in = "";

    for (number, &line) in lines.iter().enumerate() {
        let started = Section::started_by(line, lead_in).filter(|section| match reading {
            Reading::Strict(is_fenced) => {
                let is_nested = sections
                    .last()
                    .is_some_and(|outer| section.is_nested_in(outer));
                let is_quoted = section.is_indented && section.kind != Kind::Blockers;
                !is_fenced(number) && !is_nested && !is_quoted
            }
            Reading::Loose => true,
        });

        if let Some(section) = started {
            sections.push(section);
        } else if let Some(current) = sections.last_mut() {
            current.lines.push(line);
        }
        if !line.trim().is_empty() {
            lead_in = line;
        }
    }
    sections
}

/// The last JSON object with a status that starts a line of `text`, written as labelled lines.
pub(super) fn json_as_labels(text: &str) -> Option<String> {
    let starts = text.rmatch_indices('{').map(|(start, _)| start);
    let mut at_line_starts = starts
        .filter(|&start| start == 0 || text[..start].ends_with('\n'))
        .take(JSON_TRIES);

    at_line_starts.find_map(|start| {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter();
        let Value::Object(object) = json::fold(values.next()?.ok()?) else {
            return None;
        };
        let status = object.get("status")?.as_str()?;

        let mut labelled = format!("Status: {}\n", status.replace('\n', " "));
        for (key, value) in &object {
            let label = match key.as_str() {
                "status" => continue,
                "error" | "errors" => "blockers",
                key => key,
            };
            labelled += &format!("## {}\n{}\n", words(label).join(" "), json_as_text(value));
        }
        Some(labelled)
    })
}

/// A value as lines of which none can pass for a label.
fn json_as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => format!("    {}", text.replace('\n', "\n    ")),
        Value::Array(items) => {
            let items = items
                .iter()
                .map(|item| format!("- {}", json_as_text(item).trim()));
            items.collect::<Vec<_>>().join("\n")
        }
        other => format!("    {other}"),
    }
}

impl<'a> Section<'a> {
    fn started_by(line: &'a str, lead_in: &'a str) -> Option<Self> {
        let label = label_of(line)?;
        let name = words(&label.name);

        let kind = match Kind::named(&name) {
            Some(kind) => kind,
            // A bold `CLARIFICATION_NEEDED:` is a blocker.
            None if line.to_lowercase().contains("clarification_needed") => return None,
            None if label.marked => Kind::Other,
            None => return None,
        };
        let keeps_label = matches!(kind, Kind::Other);

        Some(Self {
            kind,
            name,
            lead_in,
            lines: vec![if keeps_label { line } else { label.rest }],
            level: heading_level(line),
            in_list: without_bullet(line).is_some(),
            is_indented: line.starts_with("  "),
        })
    }

    /// Whether this is only the first line of `outer`, an item of a list in it, or a subheading.
    fn is_nested_in(&self, outer: &Self) -> bool {
        let awaits_text = outer.lines.iter().all(|line| line.trim().is_empty());
        let could_be_text = self.kind == Kind::Other || self.name == ["blocked"];
        if awaits_text && could_be_text && self.level == 0 {
            return true;
        }

        // Blockers count wherever they stand.
        if self.kind == Kind::Blockers {
            return outer.kind == Kind::Blockers
                && (self.is_indented || (self.in_list && !outer.in_list));
        }

        let is_item = self.in_list && !outer.in_list && outer.kind != Kind::Other;
        let is_subheading = self.kind == Kind::Other
            && outer.kind != Kind::Other
            && outer.level > 0
            && self.level > outer.level;
        is_item || is_subheading
    }
}

impl Kind {
    fn named(name: &[String]) -> Option<Self> {
        // A number is that of the heading, as in `## 2. Summary`.
        let words: Vec<_> = name
            .iter()
            .map(String::as_str)
            .skip_while(|word| word.chars().all(char::is_numeric))
            .filter(|word| !QUALIFIERS.contains(word))
            .collect();

        Some(match words.as_slice() {
            ["status" | "promise"] => Self::Status,
            ["result" | "outcome" | "verdict"] => Self::Result,
            ["summary"] | ["summary", "of", ..] | [_, "summary"] => Self::Summary,
            ["what", "i", "did" | "implemented"] | ["what", "was", "done"] => Self::Summary,
            [] | ["no" | "resolved" | "fixed" | "previous", ..] | [.., "resolved" | "fixed"] => {
                return None;
            }
            ["blocked"] | ["blocker"] | ["blocker", "s"] => Self::Blockers,
            short if short.len() <= 3 && short.contains(&"blockers") => Self::Blockers,
            ["decision" | "decisions" | "input", "needed" | "required"] => Self::Questions,
            ["blocked", "by" | "on"] | ["blocking", "issue" | "issues"] => Self::Blockers,
            ["question" | "questions" | "clarification"] | ["questions", "for", ..] => {
                Self::Questions
            }
            ["details"] => Self::Details,
            _ => return None,
        })
    }
}

fn label_of(line: &str) -> Option<Label<'_>> {
    if line.starts_with("    ") || line.starts_with('\t') {
        return None;
    }

    let unmarked = |(name, rest): (&str, _)| Label {
        name: name.to_owned(),
        rest,
        marked: false,
    };
    if let Some(cells) = table_cells(line) {
        let &[name, rest] = cells.as_slice() else {
            return None;
        };
        return Some(unmarked((name, rest)));
    }
    if let Some(tagged) = opening_tag(line) {
        return Some(unmarked(tagged));
    }

    let line = line.trim_start_matches(['>', ' ']);
    let mut label = match split_without_colon(line) {
        Some(parts) => unmarked(parts),
        None => Label::of(line)?,
    };

    // Other punctuation shows code or data, such as `"status": …` or `// status: …`.
    let is_code = |c: char| c.is_ascii_punctuation() && !"*_#`-+.()&".contains(c);
    let before_name = label
        .name
        .split(char::is_alphabetic)
        .next()
        .unwrap_or_default();
    if before_name.contains(is_code) {
        return None;
    }

    // The mark that closes a label may come after its colon.
    let (first_word, later_words) = label.rest.split_once(' ').unwrap_or((label.rest, ""));
    if first_word.chars().all(|c| "*_`".contains(c)) {
        label.rest = later_words.trim_start();
    }
    Some(label)
}

/// Reads `Status - done`, `**Status** done`, `STATUS=done` and a line that is only `Status`.
fn split_without_colon(line: &str) -> Option<(&str, &str)> {
    let parts = SEPARATORS
        .iter()
        .filter_map(|separator| line.split_once(separator));
    let (name, rest) = parts
        .min_by_key(|(name, _)| name.len())
        .unwrap_or((line, ""));

    let is_main_label = matches!(
        Kind::named(&words(name)),
        Some(Kind::Status | Kind::Summary | Kind::Blockers)
    );
    // A lone `blocked` is the value of a status.
    let is_one_word =
        matches!(words(name).as_slice(), [word] if word != "blocked") && !name.contains(':');
    (is_main_label && is_one_word).then_some((name, rest.trim_start_matches(['-', '—', '–', ' '])))
}

const SEPARATORS: &[&str] = &[" - ", " — ", " – ", "=", "** "];
/// The words that do not change what a label names, as in "Final status".
const QUALIFIERS: &[&str] = &[
    "and",
    "completion",
    "current",
    "final",
    "job",
    "open",
    "overall",
    "remaining",
    "task",
];
/// How many objects are tried, so that a long log of JSON lines takes little time.
const JSON_TRIES: usize = 16;
