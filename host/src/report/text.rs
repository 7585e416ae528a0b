//! Finding the report in text.
//!
//! The two kinds of mistake are not equal. So a job is never completed on doubt, and a blocker or
//! a question is never dropped.

use termlink_client::internal::says_none;
use termlink_client::job::{Report, Status};
use termlink_client::protocol::limits::REPORT_BYTES;
use termlink_client::protocol::markdown::{
    Fences, is_divider, is_fence, plain, without_bullet, words,
};
use termlink_client::{Code, Result};

use super::doubt::{has_reservation, objection};
use super::sections::{self, Kind, Section};
use super::verdict::{Verdict, is_in, split_remark};
use super::{Reading, as_question, from_fields, marked_questions};

pub(super) fn read(output: &str) -> Result<Reading> {
    let output = end_of(output);
    let text = plain(output);
    let lines: Vec<&str> = text.lines().collect();

    // An escape with no end takes the letters that follow it along.
    let statuses_in = |text: &str| text.to_lowercase().matches("status").count();
    let is_garbled = output.contains('\x1b') && statuses_in(output) > statuses_in(&text);
    let doubt = is_garbled.then_some("a terminal escape has cut into a status");

    // A fence with no partner is noise in a log, and must not hide all that follows it.
    let fences = Fences::parse(&lines);
    let own = sections::split(&lines, |number| {
        fences.are_balanced() && fences.enclose(number)
    });
    let found = Draft::decided_by(&own, Kind::Status);
    if let Some(draft) = found.filter(|draft| words(draft.status) != ["ok"]) {
        return draft.finish(doubt);
    }

    // Anything else could as well be data in a log, so a success needs a summary.
    let quoted = sections::split(&lines, |_| false);
    let json = sections::json_as_labels(&text).unwrap_or_default();
    let from_json = sections::split(&Vec::from_iter(json.lines()), |_| false);
    let found = Draft::decided_by(&quoted, Kind::Status)
        .or_else(|| Draft::decided_by(&from_json, Kind::Status))
        .or_else(|| Draft::decided_by(&own, Kind::Result));
    match found.filter(|draft| draft.verdict != Verdict::Done || draft.own_summary().is_some()) {
        Some(draft) => draft.finish(doubt),
        None => lone_blocker(&lines),
    }
}

/// The part of `output` in which a report is looked for. Reading takes memory for each line.
fn end_of(output: &str) -> &str {
    let output = &output[output.ceil_char_boundary(output.len().saturating_sub(READ_BYTES))..];
    match output.rmatch_indices(['\n', '\r']).nth(READ_LINES) {
        Some((line_end, _)) => &output[line_end..],
        None => output,
    }
}

/// A report's sections, around the status that decides it.
struct Draft<'a> {
    verdict: Verdict,
    /// The line that holds the status.
    status: &'a str,
    /// The lines that follow it in its section.
    notes: &'a [&'a str],
    /// The sections before the status, unless they are an earlier report's.
    before: &'a [Section<'a>],
    /// The status's own section, and those after it.
    rest: &'a [Section<'a>],
}

impl<'a> Draft<'a> {
    /// Takes the last status, unless that is a success which does not begin a report of its own.
    fn decided_by(sections: &'a [Section<'a>], kind: Kind) -> Option<Self> {
        let mut decisive: Option<Self> = None;
        let mut was_of_a_part = false;
        let mut previous = 0;

        for index in (0..sections.len()).filter(|&index| sections[index].kind == kind) {
            let before = if decisive.is_none() {
                &sections[..index]
            } else {
                &[]
            };
            let Some(draft) = Self::new(before, &sections[index..]) else {
                continue;
            };
            if kind == Kind::Result && draft.verdict == Verdict::Unknown {
                continue;
            }

            let is_of_a_part = is_of_a_part(&sections[index], &sections[previous..index]);
            previous = index;
            let replaces = decisive
                .as_ref()
                .is_none_or(|earlier| match earlier.verdict {
                    Verdict::Done => draft.verdict != Verdict::Done || !is_of_a_part,
                    Verdict::Unfinished => !(is_of_a_part && was_of_a_part),
                    _ => !is_of_a_part && (draft.verdict != Verdict::Done || draft.is_whole()),
                });
            if replaces {
                decisive = Some(draft);
                was_of_a_part = is_of_a_part;
            }
        }
        decisive
    }

    fn new(before: &'a [Section<'a>], rest: &'a [Section<'a>]) -> Option<Self> {
        // An unticked box is a choice that the author did not make.
        let has_text = |line: &&str| {
            !line.trim().is_empty() && !is_divider(line) && !is_fence(line) && !line.contains("[ ]")
        };
        let lines = &rest[0].lines;
        let position = lines.iter().position(has_text)?;
        let status = lines[position].trim();

        let verdict = Verdict::of(status);
        (verdict != Verdict::Data).then(|| Self {
            verdict,
            status,
            notes: &lines[position + 1..],
            before,
            rest,
        })
    }

    /// Whether the status is called final, or a summary follows it.
    fn is_whole(&self) -> bool {
        let own = &self.rest[0];
        let has_summary = self.rest.iter().any(|later| later.kind == Kind::Summary);
        has_summary || names_the_whole(&own.name) || names_the_whole(&words(own.lead_in))
    }

    fn finish(self, doubt: Option<&str>) -> Result<Reading> {
        let (_, remark) = split_remark(self.status);
        let remark = remark.trim_start_matches(|c: char| !c.is_alphanumeric() && c != '(');
        let notes = format!("{remark}\n{}", join_lines(self.notes))
            .trim()
            .to_owned();

        let own_summary = self.own_summary();
        let is_whole = own_summary.is_some();
        let (summary, mut details) = match own_summary {
            Some(summary) => (summary, vec![notes.clone()]),
            None => (self.stand_in_summary(&notes), Vec::new()),
        };

        let mut blockers = self.listed(Kind::Blockers, &mut details);
        let questions = self.listed(Kind::Questions, &mut details);
        blockers.extend(questions.iter().map(|question| as_question(question)));
        let is_other =
            |section: &&Section| matches!(section.kind, Kind::Details | Kind::Other | Kind::Result);
        let others = self.rest[1..]
            .iter()
            .filter(is_other)
            .chain(self.summaries().skip(1));
        details.extend(others.map(|section| join_lines(&section.lines)));
        details.retain(|text| !text.is_empty());
        let details = details.join("\n");

        if self.verdict == Verdict::Asks {
            let question = if notes.is_empty() { &summary } else { &notes };
            match blockers.first_mut() {
                Some(first) => *first = as_question(first),
                None => blockers.push(as_question(cut(question))),
            }
        }
        let mut report = within_limit(&summary, &blockers, &details)?;

        // What follows is for a report that names no blocker and asks nothing.
        let mut doubted = None;
        if report.status == Status::Completed {
            let status = cut(self.status.trim_matches(['*', '`']));
            let later_lines = join_lines(self.notes);
            let reason = if later_lines.is_empty() {
                &summary
            } else {
                cut(&later_lines)
            };
            let blocker = match self.verdict {
                Verdict::Unknown => {
                    return Err(Code::Invalid.error(format!(
                        "the status \"{status}\" is neither `completed` nor `blocked`"
                    )));
                }
                Verdict::Done => {
                    doubted = doubt
                        .or_else(|| self.objection())
                        .map(|line| cut(line.trim()));
                    doubted.map(|line| {
                        format!(
                            "The status is \"{status}\", but this speaks against it: \"{line}\""
                        )
                    })
                }
                verdict => {
                    doubted = (verdict == Verdict::Doubtful).then_some(status);
                    Some(format!("The status is \"{status}\": {}", cut(reason)))
                }
            };
            report = within_limit(&summary, blocker.as_slice(), &details)?;
        }

        Ok(Reading {
            report,
            doubt: doubted.map(str::to_owned),
            is_whole,
        })
    }

    /// The first line that speaks against a success.
    fn objection(&self) -> Option<&'a str> {
        let mut paragraph = self.notes.iter().skip_while(|line| line.trim().is_empty());
        // Inside a sentence, "only" mostly says how small a change was.
        let goes_on = paragraph
            .next()
            .filter(|line| has_reservation(&line.replace(" only", "")));

        // A second report in a block of code may be the one that its author meant.
        let lines = self.rest.iter().flat_map(|section| &section.lines);
        let mut quoted_statuses = lines.filter(|line| line.starts_with("Status:"));
        let quoted =
            quoted_statuses.find(|line| Verdict::of(&line["Status:".len()..]) == Verdict::Failed);

        let in_sections = || self.before.iter().chain(self.rest).find_map(objection);
        goes_on.or(quoted).copied().or_else(in_sections)
    }

    /// The summaries after the status, or else those before it.
    fn summaries(&self) -> impl Iterator<Item = &'a Section<'a>> + use<'a> {
        let is_summary = |section: &&Section| section.kind == Kind::Summary;
        let is_after = self.rest.iter().any(|section| is_summary(&section));
        let sections = if is_after { self.rest } else { self.before };
        sections.iter().filter(is_summary)
    }

    fn own_summary(&self) -> Option<String> {
        Some(join_lines(&self.summaries().next()?.lines)).filter(|summary| !summary.is_empty())
    }

    /// The text nearest to the status, for a report that has no summary.
    fn stand_in_summary(&self, notes: &str) -> String {
        let next_section = self.rest.iter().find(|section| section.kind == Kind::Other);
        let next_text = next_section.map_or(String::new(), |section| join_lines(&section.lines));

        let nearest = [notes, &next_text, self.rest[0].lead_in.trim()]
            .into_iter()
            .find(|text| text.contains(char::is_alphanumeric) && !is_fence(text));
        cut(nearest.unwrap_or(self.status)).to_owned()
    }

    /// The items of all sections of one kind. Any other text in them goes to `details`.
    fn listed(&self, kind: Kind, details: &mut Vec<String>) -> Vec<String> {
        let mut listed = Vec::new();
        let sections = self.before.iter().chain(self.rest);
        for section in sections.filter(|section| section.kind == kind) {
            let (items, prose) = list_items(&section.lines);
            for item in items {
                if !says_none(&item) {
                    listed.push(item);
                } else if words(&item).len() > NONE_WORDS {
                    details.push(item);
                }
            }
            details.push(join_lines(prose));
        }
        listed
    }
}

/// Whether a status is that of a subtask or a check, going by the heading or the line above it.
fn is_of_a_part(status: &Section, since_previous: &[Section]) -> bool {
    let lead_in = words(status.lead_in);
    let names_a_part = lead_in.first().is_some_and(|word| is_in(PART_WORDS, word));
    let is_a_short_label = status.lead_in.trim_end().ends_with(':') && lead_in.len() <= 3;
    let heading = since_previous
        .iter()
        .rfind(|section| section.kind == Kind::Other);

    !names_the_whole(&status.name)
        && (names_a_part
            || (is_a_short_label && !names_the_whole(&lead_in))
            || heading.is_some_and(|heading| !names_the_whole(&heading.name)))
}

/// Whether a heading or a label is about the whole job, as "Job report" is and "Test report" is not.
fn names_the_whole(name: &[String]) -> bool {
    let is_the_report = name.last().is_some_and(|word| word == "report")
        && name
            .iter()
            .all(|word| is_in("completion job my report status task", word));
    is_the_report
        || name
            .iter()
            .any(|word| is_in("conclusion final outcome overall", word))
}

/// Reads an output with no status, whose last lines ask a question or say what blocks it.
fn lone_blocker(lines: &[&str]) -> Result<Reading> {
    let with_text = lines.iter().rev().filter(|line| !line.trim().is_empty());
    let blocker = with_text.take(LAST_LINES).find_map(|line| {
        let (name, rest) = line.split_once(':')?;
        let rest = rest.trim_start_matches(['*', ' ']);
        match words(name).join(" ").as_str() {
            _ if says_none(rest) => None,
            "clarification needed" | "needs context" | "needs clarification" => {
                Some((rest, as_question(rest)))
            }
            "blocked" => Some((rest, rest.to_owned())),
            _ => None,
        }
    });

    let (summary, blocker) = blocker.ok_or_else(|| {
        Code::Invalid.error("there is no `Status: completed` or `Status: blocked`")
    })?;
    Ok(Reading {
        report: within_limit(cut(summary), &[blocker], "")?,
        doubt: None,
        is_whole: false,
    })
}

/// Makes a report that is completed unless it has a blocker. If a long log follows it, that is cut.
fn within_limit(summary: &str, blockers: &[String], details: &str) -> Result<Report> {
    match from_fields(Status::Completed, summary, blockers.to_vec(), details) {
        Err(error) if error.code == Code::OverLimit => {
            let mut blockers = blockers.to_vec();
            blockers.extend(marked_questions(details).take(1));
            let details = &details[..details.floor_char_boundary(REPORT_BYTES / 8)];
            from_fields(Status::Completed, summary, blockers, details)
        }
        outcome => outcome,
    }
}

fn cut(text: &str) -> &str {
    &text[..text.floor_char_boundary(STAND_IN_BYTES)]
}

/// Joins a section's lines, without the indentation that writing a report adds.
fn join_lines(lines: &[&str]) -> String {
    // A lone fence closes a block that the whole report was put in.
    let has_lone_fence = lines.iter().filter(|line| is_fence(line)).count() == 1;
    let is_frame = |line: &str| is_divider(line) || (has_lone_fence && is_fence(line));

    let kept = lines.iter().filter(|line| !is_frame(line));
    let kept: Vec<_> = kept
        .map(|line| line.strip_prefix("    ").unwrap_or(line))
        .collect();
    kept.join("\n").trim().to_owned()
}

/// Splits a section into items, which need no bullets, and the prose that follows them.
/// An indented line continues an item.
fn list_items<'a>(lines: &'a [&'a str]) -> (Vec<String>, &'a [&'a str]) {
    let mut items: Vec<String> = Vec::new();

    for (number, line) in lines.iter().enumerate() {
        let text = line.trim();
        if let Some(item) = items.last_mut()
            && line.starts_with("  ")
            && (line.starts_with("    ") || without_bullet(text).is_none())
        {
            *item += &format!("\n{text}");
        } else if let Some(item) = without_bullet(text) {
            items.push(item.to_owned());
        } else if !text.is_empty() && !is_fence(text) && !is_divider(text) {
            let follows_none = matches!(items.as_slice(), [only] if says_none(only));
            if follows_none || (!items.is_empty() && lines[number - 1].is_empty()) {
                return (items, &lines[number..]);
            }
            items.push(text.to_owned());
        }
    }
    (items, &[])
}

/// The words with which a line starts that names a part of the job.
const PART_WORDS: &str = "check item part phase step sub subtask task";
/// A blocker that says "none" in more words than this has a remark, which is kept.
const NONE_WORDS: usize = 4;
/// The longest summary or blocker that is taken from the text around a status.
const STAND_IN_BYTES: usize = 4000;
/// How near the end a blocker must be in an output that has no status.
const LAST_LINES: usize = 5;
/// How much of the end of a program's output is read at most.
const READ_BYTES: usize = 9 << 20;
const READ_LINES: usize = 200_000;
