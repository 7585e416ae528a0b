//! Finding the report in a program's output.
//!
//! The two kinds of mistake are not equal. So a job is never completed on doubt, and a blocker or
//! a question is never dropped.

use super::layout::{self, Kind, Reading, Section};
use super::verdict::{Verdict, is_bad_news, split_remark};
use super::{QUESTION, Report, Status, as_question, says_none};
use crate::limits::REPORT_BYTES;
use crate::markdown::{self, Fences, is_divider, is_fence, without_bullet, words};
use crate::{Code, Error, Result};

pub(super) struct Found {
    pub(super) report: Report,
    /// Whether the summary is from a section of its own.
    pub(super) has_summary: bool,
}

/// Reads the last report in `output`.
///
/// Nested fences and escapes that move the cursor leave doubt about which status is the last one.
/// So a literal reading has to find the job completed as well.
pub(super) fn last_report(output: &str) -> Result<Found> {
    let output = end_of(output);
    let found = read(&markdown::plain(output), Fences::parse)?;
    if found.report.status == Status::Completed {
        let literal = read(&markdown::without_colours(output), Fences::alternating)?;
        if literal.report.status != Status::Completed {
            return Ok(literal);
        }
    }
    Ok(found)
}

/// The part of `output` in which a report is looked for. Reading takes memory for each line.
fn end_of(output: &str) -> &str {
    let output = &output[output.ceil_char_boundary(output.len().saturating_sub(READ_BYTES))..];
    match output.rmatch_indices(['\n', '\r']).nth(READ_LINES) {
        Some((line_end, _)) => &output[line_end..],
        None => output,
    }
}

fn read(text: &str, find_fences: fn(&[&str]) -> Fences) -> Result<Found> {
    let lines: Vec<&str> = text.lines().collect();

    // A fence with no partner is noise in a log, and must not hide all that follows it.
    let fences = if Fences::alternating(&lines).are_balanced() {
        find_fences(&lines)
    } else {
        Fences::default()
    };

    // A report may quote another, so a quoted one counts only if there is no other.
    let is_fenced = |number: usize| fences.enclose(number);
    let own = layout::split(&lines, Reading::Strict(&is_fenced));
    if let Some(draft) = Draft::decided_by(&own, Kind::Status) {
        let is_vague = words(draft.status) == ["ok"];
        return if is_vague {
            draft.require_summary()?.finish()
        } else {
            draft.finish()
        };
    }

    // Anything else could as well be data in a log.
    let json = layout::json_as_labels(text).unwrap_or_default();
    let json_lines: Vec<&str> = json.lines().collect();
    let from_json = layout::split(&json_lines, Reading::Strict(&|_| false));
    let quoted = layout::split(&lines, Reading::Loose);

    let draft = Draft::decided_by(&quoted, Kind::Status)
        .or_else(|| Draft::decided_by(&from_json, Kind::Status))
        .or_else(|| Draft::decided_by(&own, Kind::Result));
    match draft {
        Some(draft) => draft.require_summary()?.finish(),
        None => lone_blocker(&lines),
    }
}

/// A report's sections, around the status that decides it.
struct Draft<'a> {
    verdict: Verdict,
    /// The line that holds the status.
    status: &'a str,
    /// The lines that follow it in its section.
    notes: &'a [&'a str],
    /// The last line with text before the status.
    lead_in: &'a str,
    /// The sections before the status, unless they are an earlier report's.
    before: &'a [Section<'a>],
    after: &'a [Section<'a>],
}

impl<'a> Draft<'a> {
    /// Takes the last status. But a failure or a question stands against the status of a part, and
    /// against a success that has no report of its own.
    fn decided_by(sections: &'a [Section<'a>], kind: Kind) -> Option<Self> {
        let mut decisive: Option<(Self, bool)> = None;
        let mut previous = None;

        for (index, section) in sections.iter().enumerate() {
            if section.kind != kind {
                continue;
            }
            let since_previous = &sections[previous.map_or(0, |index| index + 1)..index];
            let before = if previous.is_none() {
                since_previous
            } else {
                &[]
            };
            let Some(draft) = Self::new(section, before, &sections[index + 1..]) else {
                continue;
            };
            previous = Some(index);

            let is_of_a_part = is_of_a_part(section, since_previous);
            let stands =
                decisive
                    .as_ref()
                    .is_some_and(|(earlier, was_of_a_part)| match earlier.verdict {
                        Verdict::Failed | Verdict::Asks => {
                            is_of_a_part || draft.is_bare_success(section)
                        }
                        Verdict::Unfinished => is_of_a_part && *was_of_a_part,
                        Verdict::Done => {
                            is_of_a_part && !was_of_a_part && draft.verdict == Verdict::Done
                        }
                    });
            if !stands {
                decisive = Some((draft, is_of_a_part && index > 0));
            }
        }
        decisive.map(|(draft, _)| draft)
    }

    fn new(
        section: &'a Section<'a>,
        before: &'a [Section<'a>],
        after: &'a [Section<'a>],
    ) -> Option<Self> {
        // An unticked box is a choice that the author did not make.
        let has_text =
            |line: &&str| !line.trim().is_empty() && !is_divider(line) && !line.contains("[ ]");
        let position = section.lines.iter().position(has_text)?;
        let status = section.lines[position].trim();

        let notes = &section.lines[position + 1..];

        let mut verdict = Verdict::of(status)?;
        if verdict == Verdict::Done && notes.iter().any(|line| is_bad_news(line)) {
            verdict = Verdict::Failed;
        }

        Some(Self {
            verdict,
            status,
            notes,
            lead_in: section.lead_in,
            before,
            after,
        })
    }

    /// Whether this is a success that is not called final, and that no summary follows.
    fn is_bare_success(&self, section: &Section) -> bool {
        let has_summary = self.after.iter().any(|later| later.kind == Kind::Summary);
        let is_final = names_the_whole(&section.name) || names_the_whole(&words(self.lead_in));
        self.verdict == Verdict::Done && !has_summary && !is_final
    }

    /// Refuses a success that has no summary.
    fn require_summary(self) -> Result<Self> {
        if self.verdict == Verdict::Done && self.own_summary().is_none() {
            return Err(no_status());
        }
        Ok(self)
    }

    fn own_summary(&self) -> Option<String> {
        let section = self.sections(Kind::Summary).next()?;
        Some(join_lines(&section.lines)).filter(|summary| !summary.is_empty())
    }

    /// Makes the report.
    fn finish(self) -> Result<Found> {
        let own_summary = self.own_summary();
        let has_summary = own_summary.is_some();

        let notes = self.notes();
        let mut details = Vec::new();
        let summary = match own_summary {
            Some(summary) => {
                details.push(notes.clone());
                summary
            }
            None => self.stand_in_summary(&notes),
        };

        let mut blockers = self.listed(Kind::Blockers, &mut details);
        let questions = self.listed(Kind::Questions, &mut details);
        blockers.extend(questions.iter().map(|question| as_question(question)));
        self.explain_verdict(&mut blockers, &notes, &summary);

        // The sections of a later part are kept too.
        let later_summaries = self.sections(Kind::Summary).skip(1);
        let is_other =
            |section: &&Section| matches!(section.kind, Kind::Details | Kind::Other | Kind::Result);
        for section in self.after.iter().filter(is_other).chain(later_summaries) {
            details.push(join_lines(&section.lines));
        }
        details.retain(|text| !text.is_empty());

        let report = within_limit(&summary, blockers, &details.join("\n"))?;
        Ok(Found {
            report,
            has_summary,
        })
    }

    /// The sections of one kind after the status, or else those before it.
    fn sections(&self, kind: Kind) -> impl Iterator<Item = &'a Section<'a>> + use<'a> {
        let is_after = self.after.iter().any(|section| section.kind == kind);
        let sections = if is_after { self.after } else { self.before };
        sections.iter().filter(move |section| section.kind == kind)
    }

    /// What the status's own section says besides the status.
    fn notes(&self) -> String {
        let (_, remark) = split_remark(self.status);
        let remark = remark.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '(');
        let lines = join_lines(self.notes);
        format!("{remark}\n{lines}").trim().to_owned()
    }

    /// The text nearest to the status, for a report that has no summary.
    fn stand_in_summary(&self, notes: &str) -> String {
        let next_section = self
            .after
            .iter()
            .find(|section| section.kind == Kind::Other);
        let next_text = next_section.map_or(String::new(), |section| join_lines(&section.lines));

        let nearest = [notes, &next_text, self.lead_in.trim()]
            .into_iter()
            .find(|text| text.contains(char::is_alphanumeric) && !is_fence(text))
            .unwrap_or(self.status);
        cut(nearest, STAND_IN_BYTES).to_owned()
    }

    /// The items of all sections of one kind. Any other text in them goes to `details`.
    fn listed(&self, kind: Kind, details: &mut Vec<String>) -> Vec<String> {
        let mut listed = Vec::new();
        let sections = self.before.iter().chain(self.after);
        for section in sections.filter(|section| section.kind == kind) {
            let (items, rest) = list_items(&section.lines);
            for item in items {
                if !says_none(&item) {
                    listed.push(item);
                } else if words(&item).len() > NONE_WORDS {
                    details.push(item);
                }
            }
            details.push(join_lines(rest));
        }
        listed
    }

    /// Adds the blocker or the question that the status calls for, if the report lists none.
    fn explain_verdict(&self, blockers: &mut Vec<String>, notes: &str, summary: &str) {
        let or_summary = |text| {
            Some(cut(text, STAND_IN_BYTES))
                .filter(|text| !text.is_empty())
                .unwrap_or(summary)
        };

        match self.verdict {
            Verdict::Asks if blockers.is_empty() => blockers.push(as_question(or_summary(notes))),
            Verdict::Asks => blockers[0] = as_question(&blockers[0]),
            Verdict::Failed | Verdict::Unfinished if blockers.is_empty() => {
                let status = cut(self.status.trim_matches(['*', '`']), STAND_IN_BYTES);
                let later_lines = join_lines(self.notes);
                blockers.push(format!(
                    "The status is \"{status}\": {}",
                    or_summary(&later_lines)
                ));
            }
            _ => {}
        }
    }
}

/// Whether a status is that of a subtask or a check, going by the heading or the line above it.
fn is_of_a_part(status: &Section, since_previous: &[Section]) -> bool {
    let lead_in = words(status.lead_in);
    if names_the_whole(&status.name) {
        return false;
    }

    let names_a_part = lead_in
        .first()
        .is_some_and(|word| PART_WORDS.contains(&word.as_str()));
    let is_a_short_label = status.lead_in.trim_end().ends_with(':') && lead_in.len() <= 3;
    if names_a_part || (is_a_short_label && !names_the_whole(&lead_in)) {
        return true;
    }

    let heading = since_previous
        .iter()
        .rfind(|section| section.kind == Kind::Other);
    heading.is_some_and(|heading| !names_the_whole(&heading.name))
}

/// Whether a heading or a label is about the whole job, as "Job report" is and "Test report" is not.
fn names_the_whole(name: &[String]) -> bool {
    let name: Vec<_> = name.iter().map(String::as_str).collect();
    let is_the_report = matches!(
        name.as_slice(),
        ["report"] | ["completion" | "job" | "my" | "status" | "task", "report"]
    );
    is_the_report || name.iter().any(|word| WHOLE_WORDS.contains(word))
}

/// Reads an output with no status, whose last paragraph asks a question or says what blocks it.
fn lone_blocker(lines: &[&str]) -> Result<Found> {
    let last_lines = lines.iter().rev().filter(|line| !line.trim().is_empty());

    for line in last_lines.take(LAST_LINES) {
        let Some(label) = markdown::Label::of(line) else {
            continue;
        };
        let blocker = match label.name.as_str() {
            _ if says_none(label.rest) => continue,
            "clarification needed" | "needs context" | "needs clarification" => {
                format!("{QUESTION} {}", label.rest)
            }
            "blocked" => label.rest.to_owned(),
            _ => continue,
        };

        let report = within_limit(cut(label.rest, STAND_IN_BYTES), vec![blocker], "")?;
        return Ok(Found {
            report,
            has_summary: false,
        });
    }
    Err(no_status())
}

/// Makes a report, and cuts its details if a long log follows it.
fn within_limit(summary: &str, blockers: Vec<String>, details: &str) -> Result<Report> {
    // A report without blockers can only be a success, since any other verdict has been given one.
    let new = |details| Report::new(Status::Completed, summary, blockers.clone(), details);
    match new(details) {
        Err(error) if error.code == Code::OverLimit => new(cut(details, REPORT_BYTES / 8)),
        outcome => outcome,
    }
}

fn no_status() -> Error {
    Code::Invalid.error("there is no `Status: completed` or `Status: blocked`")
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Joins a section's lines, without the indentation that writing a report adds.
fn join_lines(lines: &[&str]) -> String {
    // A lone fence closes a block that the whole report was put in.
    let has_lone_fence = lines.iter().filter(|line| is_fence(line)).count() == 1;

    let mut kept = Vec::new();
    for (number, &line) in lines.iter().enumerate() {
        let is_frame = is_divider(line) || (has_lone_fence && is_fence(line));
        match line.strip_prefix("    ") {
            Some(indented) => kept.push(indented),
            None if number == 0 || !is_frame => kept.push(line),
            None => {}
        }
    }
    kept.join("\n").trim().to_owned()
}

/// Splits a section into items, which need no bullets, and the prose that follows them.
/// An indented line continues an item.
fn list_items<'a>(lines: &'a [&'a str]) -> (Vec<String>, &'a [&'a str]) {
    let mut items: Vec<String> = Vec::new();
    let mut follows_empty_line = false;

    for (number, line) in lines.iter().enumerate() {
        let continuation = line.strip_prefix("    ").or(line.strip_prefix("  "));
        let text = line.trim();

        if let Some(continuation) = continuation
            && let Some(item) = items.last_mut()
            && (line.starts_with("    ") || without_bullet(text).is_none())
        {
            item.push('\n');
            item.push_str(continuation);
        } else if let Some(item) = without_bullet(text) {
            items.push(item.to_owned());
        } else if !text.is_empty() && !is_fence(text) && !is_divider(text) {
            let follows_none = matches!(items.as_slice(), [only] if says_none(only));
            if follows_none || (follows_empty_line && !items.is_empty()) {
                return (items, &lines[number..]);
            }
            items.push(text.to_owned());
        }
        follows_empty_line = line.is_empty();
    }
    (items, &[])
}

/// The words of a heading or label above the status of the whole job.
const WHOLE_WORDS: &[&str] = &["conclusion", "final", "outcome", "overall"];
/// The words with which a line starts that names a part of the job.
const PART_WORDS: &[&str] = &[
    "check", "item", "part", "phase", "step", "sub", "subtask", "task",
];
/// A blocker that says "none" in more words than this has a remark, which is kept.
const NONE_WORDS: usize = 4;
/// The longest summary or blocker that is taken from the text around a status.
const STAND_IN_BYTES: usize = 4000;
/// How near the end a blocker must be in an output that has no status.
const LAST_LINES: usize = 5;
/// How much of the end of a program's output is read at most.
const READ_BYTES: usize = 9 << 20;
const READ_LINES: usize = 200_000;
