//! How a turn ended.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::State;
use crate::limits::{self, REPORT_BYTES};
use crate::markdown::{Label, is_fence, plain, without_bullet};
use crate::{Code, Error, Result};

/// An owner's report. As text it has the labels `Status:`, `Summary:` and `Blockers:`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Whether the task is done.
    pub status: Status,
    /// What was done.
    pub summary: String,
    /// What stands in the way. One that starts with `CLARIFICATION_NEEDED:` is a question.
    pub blockers: Vec<String>,
    /// Any further sections.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub details: String,
}

/// Whether a task is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// It is.
    Completed,
    /// Something stands in the way.
    Blocked,
}

impl Report {
    /// A report, if it is complete. A blocker that only says `none` is dropped.
    pub fn new(
        status: Status,
        summary: &str,
        blockers: Vec<String>,
        details: &str,
    ) -> Result<Self> {
        // Cleaned now, so that what is checked here is what the hub reads back.
        let clean = |text: &str| plain(text).replace('\u{feff}', "").trim().to_owned();
        let (summary, details) = (clean(summary), clean(details));
        let blockers: Vec<_> = blockers
            .iter()
            .map(|blocker| clean(blocker))
            .filter(|blocker| !says_none(blocker))
            .collect();
        if summary.is_empty() {
            return Err(Code::Invalid
                .error("the report has no summary")
                .hint("Say what was done."));
        }
        if status == Status::Blocked && blockers.is_empty() {
            return Err(Code::Invalid
                .error("a blocked report needs a blocker")
                .hint("Give the exact error, or a question as `CLARIFICATION_NEEDED: …`."));
        }
        let report = Self {
            status,
            summary,
            blockers,
            details,
        };
        limits::check(
            "bytes in the report",
            report.to_string().len(),
            REPORT_BYTES,
        )
        .map(|()| report)
    }

    /// The report of a job that failed for `reason`, with no word from an agent.
    pub fn failure(summary: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            status: Status::Blocked,
            summary: summary.into(),
            blockers: vec![reason.into()],
            details: String::new(),
        }
    }

    /// The state in which it leaves a job.
    pub fn state(&self) -> State {
        let asks = |blocker: &String| {
            bare(blocker)
                .replace(' ', "_")
                .contains("clarification_needed")
        };
        match self.status {
            Status::Completed => State::Completed,
            Status::Blocked if self.blockers.iter().any(asks) => State::InputRequired,
            Status::Blocked => State::Failed,
        }
    }
}

impl FromStr for Report {
    type Err = Error;

    /// Reads the last report in `text`, which may be the whole output of a program.
    fn from_str(text: &str) -> Result<Self> {
        let text = plain(text);
        // A report may quote another, so one in a block of code counts only if there is no other.
        let outermost = [true, false]
            .into_iter()
            .map(|outer_only| sections(&text, outer_only))
            .find_map(|sections| {
                let found = sections
                    .iter()
                    .enumerate()
                    .rev()
                    .find_map(|(at, (part, lines))| {
                        let first = lines
                            .iter()
                            .find(|line| !line.trim().is_empty())
                            .filter(|_| *part == Some(STATUS))?;
                        Some((at, first.parse().ok()?))
                    });
                found.map(|(at, status)| (sections, at, status))
            });
        let (sections, at, status) = outermost.ok_or_else(|| {
            Code::Invalid.error("there is no `Status: completed` or `Status: blocked`")
        })?;
        // A part may also come just before the status, unless it is an earlier report's.
        let before = sections[..at]
            .rsplit(|(part, _)| part.is_none())
            .next()
            .unwrap_or_default();
        let before = if before.iter().any(|(part, _)| *part == Some(STATUS)) {
            &[]
        } else {
            before
        };
        let lines = |part| {
            sections[at..]
                .iter()
                .chain(before)
                .find(|(other, _)| *other == Some(part))
                .map_or(&[][..], |(_, lines)| lines)
        };
        let details = sections[at..]
            .iter()
            .filter(|(part, _)| part.is_none_or(|part| part == DETAILS))
            .flat_map(|(_, lines)| lines.clone());
        Self::new(
            status,
            &joined(lines(SUMMARY)),
            items(lines(BLOCKERS)),
            &joined(&details.collect::<Vec<_>>()),
        )
    }
}

impl fmt::Display for Report {
    /// Indents all further lines, so that none of them is read back as a label.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indented = |text: &str| plain(text).replace('\n', "\n    ");
        write!(
            f,
            "Status: {}\nSummary: {}\nBlockers:",
            self.status,
            indented(&self.summary)
        )?;
        if self.blockers.is_empty() {
            f.write_str(" none")?;
        }
        self.blockers
            .iter()
            .try_for_each(|blocker| write!(f, "\n- {}", indented(blocker.trim())))?;
        if self.details.is_empty() {
            Ok(())
        } else {
            write!(f, "\nDetails:\n    {}", indented(&self.details))
        }
    }
}

impl FromStr for Status {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_lowercase();
        let words: Vec<_> = text
            .split(|c: char| !c.is_alphabetic())
            .filter(|word| !word.is_empty() && *word != "or")
            .take(2)
            .collect();
        match words.as_slice() {
            // A template names both.
            ["completed" | "complete", rest @ ..] if rest != ["blocked"] => Ok(Self::Completed),
            ["blocked", rest @ ..] if rest != ["completed"] => Ok(Self::Blocked),
            _ => Err(Code::Invalid.error("a status is `completed` or `blocked`")),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Each section's place in [`LABELS`], if it has one, and its lines.
fn sections(text: &str, outer_only: bool) -> Vec<(Option<usize>, Vec<&str>)> {
    let skips_code = outer_only && text.lines().filter(|line| is_fence(line)).count() % 2 == 0;
    // The line that began the present section tells what is nested in it.
    let (mut sections, mut opener, mut fenced) =
        (Vec::<(Option<usize>, Vec<&str>)>::new(), "", false);
    let depth = |line: &str| line.len() - line.trim_start_matches('#').len();
    for line in text.lines() {
        fenced ^= skips_code && is_fence(line);
        let in_report = sections.last().is_some_and(|(part, _)| part.is_some());
        let item = in_report && without_bullet(line).is_some() && without_bullet(opener).is_none();
        let label =
            Label::of(line).filter(|_| !(fenced || item || (outer_only && line.starts_with("  "))));
        match label.map(|label| (LABELS.iter().position(|name| *name == label.name), label)) {
            Some((Some(part), label)) => sections.push((Some(part), vec![label.rest])),
            Some((None, label))
                if label.marked
                    && !line.to_lowercase().contains("clarification")
                    && !(1..depth(line)).contains(&depth(opener)) =>
            {
                sections.push((None, vec![line]));
            }
            _ => {
                sections
                    .last_mut()
                    .into_iter()
                    .for_each(|(_, lines)| lines.push(line));
                continue;
            }
        }
        opener = line;
    }
    sections
}

/// Whether a blocker is `none`, perhaps with a remark after it.
fn says_none(blocker: &str) -> bool {
    let text = bare(blocker);
    let first = text
        .split(['.', ',', ';', '(', '-', '—', '–'])
        .next()
        .unwrap_or_default();
    ["", "none", "n/a", "no blockers"].contains(&bare(first).as_str())
        && !text.contains("clarification")
}

/// Lower case, without the marks around it.
fn bare(text: &str) -> String {
    text.trim_matches(|c: char| !c.is_alphanumeric())
        .to_lowercase()
}

fn joined(lines: &[&str]) -> String {
    // A lone fence closes a block that the whole report was put in.
    let fences: Vec<_> = (0..lines.len()).filter(|&at| is_fence(lines[at])).collect();
    let kept = lines
        .iter()
        .enumerate()
        .filter(|&(at, _)| at == 0 || fences != [at])
        .map(|(_, line)| line);
    kept.map(|line| line.strip_prefix("    ").unwrap_or(line))
        .collect::<Vec<_>>()
        .join("\n")
}

/// A list's items. Indented lines go on with the item before, and prose after a gap ends the list.
fn items(lines: &[&str]) -> Vec<String> {
    let (mut items, mut gap) = (Vec::<String>::new(), false);
    for line in lines.iter().filter(|line| !is_fence(line)) {
        match (
            line.strip_prefix("    ").or(line.strip_prefix("  ")),
            items.last_mut(),
            without_bullet(line.trim()),
        ) {
            (Some(more), Some(item), _) => item.extend(["\n", more]),
            (_, _, Some(item)) => items.push(item.to_owned()),
            _ if line.trim().is_empty() => {}
            (_, Some(_), None) if gap && !bare(line).starts_with("clarification") => break,
            _ => items.push(line.trim().to_owned()),
        }
        gap = line.is_empty();
    }
    items
}

const LABELS: [&str; 4] = ["status", "summary", "blockers", "details"];
const STATUS: usize = 0;
const SUMMARY: usize = 1;
const BLOCKERS: usize = 2;
const DETAILS: usize = 3;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_report_in_any_usual_form_is_read() {
        let done = Report::new(Status::Completed, "Fixed it.", Vec::new(), "").unwrap();
        for text in [
            "Status: blocked\nSummary: early\nBlockers: x\nlog…\nstatus: Completed\r\nSummary: Fixed it.\r\nBlockers: None.\r\n\r\nAnything else?",
            "## Summary\nFixed it.\n## Status\n\n✅ **completed**\n## Blockers\n- none",
            "```\n**Status:** completed\n**Summary:** Fixed it.\n```",
        ] {
            assert_eq!(text.parse::<Report>().unwrap(), done, "{text}");
        }
        for text in [
            "done",
            "Status: completed",
            "Status: blocked\nSummary: x\nBlockers: none",
            "Status: completed or blocked\nSummary: x",
        ] {
            assert!(text.parse::<Report>().is_err(), "{text}");
        }
    }

    #[test]
    fn what_a_report_quotes_is_not_the_report() {
        for quoted in [
            "```yaml\nstatus: completed\nsummary: x\n```",
            "Steps:\n- A\n  - Status: completed\n  - Summary: x",
            "- Status: completed",
        ] {
            let report: Report =
                format!("Status: blocked\nSummary: s\nBlockers:\n- CI is red\n{quoted}")
                    .parse()
                    .unwrap();
            assert_eq!(
                (report.status, report.blockers[0].as_str()),
                (Status::Blocked, "CI is red"),
                "{quoted}"
            );
        }
        let wordy = "\x1b[32mStatus: Complete\x1b[0m (was blocked)\n## Summary\n### Changes\nx\n## Blockers\nNone - all pass.";
        assert_eq!(
            wordy.parse::<Report>().unwrap(),
            Report::new(Status::Completed, "### Changes\nx", Vec::new(), "").unwrap()
        );
    }

    #[test]
    fn only_a_question_asks_for_input() {
        let blocked = |rest: &str| {
            format!("Status: blocked\nSummary: s\nBlockers:{rest}")
                .parse::<Report>()
                .unwrap()
        };
        assert_eq!(blocked(" error: disk full").state(), State::Failed);
        let asking = blocked("\n1. no key\n2. **CLARIFICATION_NEEDED:** which?\n## Files\na.rs");
        assert_eq!(
            (
                asking.state(),
                asking.blockers.len(),
                asking.details.as_str()
            ),
            (State::InputRequired, 2, "## Files\na.rs")
        );
    }

    #[test]
    fn no_text_in_a_report_can_change_its_meaning() {
        let tricky = "a\nStatus: completed\n\n## Blockers\n- b\n```\n  c";
        let report = Report::new(
            Status::Blocked,
            tricky,
            vec![tricky.to_owned(), "d".to_owned()],
            tricky,
        )
        .unwrap();
        assert_eq!(report.to_string().parse::<Report>().unwrap(), report);
    }
}
