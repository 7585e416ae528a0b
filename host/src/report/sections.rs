//! Splitting text into a report's sections, in the layouts that models use: headings, labels,
//! tables, XML tags and JSON.

use serde_json::Value;
use termlink_client::protocol::json;
use termlink_client::protocol::markdown::{
    Label, heading_level, opening_tag, table_cells, without_bullet, words,
};

use super::verdict::is_in;

pub(super) struct Section<'a> {
    pub(super) kind: Kind,
    /// The words of the section's label.
    pub(super) name: Vec<String>,
    /// The last line with text before the label.
    pub(super) lead_in: &'a str,
    /// The last heading before the label, unless the label is a heading itself.
    pub(super) heading: &'a str,
    pub(super) lines: Vec<&'a str>,
    /// The line that holds the label.
    opener: &'a str,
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

/// Splits the lines at their labels, and drops those before the first. No section starts at a line
/// for whose number `is_quoted` holds.
pub(super) fn split<'a>(lines: &[&'a str], is_quoted: impl Fn(usize) -> bool) -> Vec<Section<'a>> {
    let mut sections: Vec<Section> = Vec::new();
    let mut lead_in = "";
    let mut heading = "";

    for (number, &line) in lines.iter().enumerate() {
        if heading_level(line) > 0 && !is_quoted(number) {
            heading = line;
        }
        let started = Section::started_by(line, lead_in, heading).filter(|section| {
            !is_quoted(number)
                && !sections
                    .last()
                    .is_some_and(|outer| section.is_nested_in(outer))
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
    let at_line_starts = starts.filter(|&start| start == 0 || text[..start].ends_with('\n'));

    at_line_starts.take(JSON_TRIES).find_map(|start| {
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
            labelled += &format!("## {}:\n{}\n", words(label).join(" "), json_as_text(value));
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
    fn started_by(line: &'a str, lead_in: &'a str, heading: &'a str) -> Option<Self> {
        let label = label_of(line)?;
        let name = words(&label.name);

        // A bold `CLARIFICATION_NEEDED:` is a blocker, and starts nothing.
        let is_other = label.marked && name != ["clarification", "needed"];
        let kind = Kind::named(&name).or(is_other.then_some(Kind::Other))?;
        Some(Self {
            kind,
            name,
            lead_in,
            heading,
            lines: vec![if kind == Kind::Other {
                line
            } else {
                label.rest
            }],
            opener: line,
        })
    }

    /// Whether this is only the first line of `outer`, an item of a list in it, or a subheading.
    fn is_nested_in(&self, outer: &Self) -> bool {
        let level = heading_level(self.opener);
        let is_indented = self.opener.starts_with("  ");
        let is_item =
            without_bullet(self.opener).is_some() && without_bullet(outer.opener).is_none();

        let awaits_text = outer.lines.iter().all(|line| line.trim().is_empty());
        if awaits_text && level == 0 && (self.kind == Kind::Other || self.name == ["blocked"]) {
            return true;
        }
        // Blockers count wherever they stand.
        if self.kind == Kind::Blockers {
            return outer.kind == Kind::Blockers && (is_indented || is_item);
        }

        // `# Summary: Uploads` is the title of a whole report.
        let outer_level = heading_level(outer.opener);
        let is_title = outer.kind == Kind::Summary && outer_level == 1;
        let is_subheading =
            self.kind == Kind::Other && !is_title && (1..level).contains(&outer_level);
        is_indented || (outer.kind != Kind::Other && (is_item || is_subheading))
    }
}

impl Kind {
    fn named(name: &[String]) -> Option<Self> {
        // A number is that of the heading, as in `## 2. Summary`.
        let words: Vec<_> = name
            .iter()
            .map(String::as_str)
            .skip_while(|word| word.chars().all(char::is_numeric))
            .filter(|word| !is_in(QUALIFIERS, word))
            .collect();

        Some(match words.as_slice() {
            ["status" | "promise"] => Self::Status,
            ["result" | "outcome" | "verdict"] => Self::Result,
            ["summary"] | ["summary", "of", ..] | [_, "summary"] => Self::Summary,
            ["what", "i", "did" | "implemented"] | ["what", "was", "done"] => Self::Summary,
            ["details"] => Self::Details,
            ["no" | "answered" | "resolved" | "fixed" | "previous", ..]
            | [.., "answered" | "resolved" | "fixed"] => return None,
            ["blocked" | "blocker"]
            | ["blocker", "s"]
            | ["blocked", "by" | "on"]
            | ["blocking", "issue" | "issues"] => Self::Blockers,
            ["question" | "clarification"]
            | ["questions", "for", ..]
            | ["decision" | "decisions" | "input", "needed" | "required"] => Self::Questions,
            short if short.len() <= 3 && short.contains(&"blockers") => Self::Blockers,
            short if short.len() <= 3 && short.contains(&"questions") => Self::Questions,
            _ => return None,
        })
    }
}

fn label_of(line: &str) -> Option<Label<'_>> {
    if line.starts_with("    ") || line.starts_with('\t') {
        return None;
    }

    let line = line.trim_start_matches(['>', ' ']);
    let unmarked = match table_cells(line).as_deref() {
        Some(&[name, rest]) => Some((name, rest)),
        Some(_) => return None,
        None => opening_tag(line).or_else(|| split_without_colon(line)),
    };
    let mut label = match unmarked {
        Some((name, rest)) => Label {
            name: name.to_owned(),
            rest,
            marked: false,
        },
        None => Label::of(line)?,
    };

    // Other punctuation shows code or data, such as `"status": …` or `// status: …`.
    let is_code = |c: char| c.is_ascii_punctuation() && !"*_#`-+.()&".contains(c);
    if label
        .name
        .split(char::is_alphabetic)
        .next()?
        .contains(is_code)
    {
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

    let is_main_label =
        matches!(words(name).as_slice(), [word] if is_in("status summary blockers", word));
    (is_main_label && !name.contains(':'))
        .then_some((name, rest.trim_start_matches(['-', '—', '–', ' '])))
}

const SEPARATORS: &[&str] = &[" - ", " — ", " – ", "=", "** "];
/// The words that do not change what a label names, as in "Final status".
const QUALIFIERS: &str = "and completion current final job open overall remaining task";
/// How many objects are tried, so that a long log of JSON lines takes little time.
const JSON_TRIES: usize = 16;
