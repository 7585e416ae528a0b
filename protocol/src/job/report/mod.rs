//! The report, in which a job's owner says how a turn ended.

mod parse;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::State;
use crate::limits::{self, REPORT_BYTES};
use crate::markdown::plain;
use crate::{Code, Error, Result};

/// The report of a job's owner. As text it has the labels `Status:`, `Summary:` and `Blockers:`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    /// Whether the task is done.
    pub status: Status,
    /// What the owner did.
    pub summary: String,
    /// What stands in the task's way. A blocker with `CLARIFICATION_NEEDED:` is a question.
    pub blockers: Vec<String>,
    /// The text of the report's further sections, which may be empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub details: String,
}

impl Report {
    /// Makes a report from its sections. A blocker that only says `none` is dropped.
    ///
    /// This fails if the summary is empty, if a blocked report has no blocker, or if the report
    /// is longer than [`REPORT_BYTES`].
    pub fn new(
        status: Status,
        summary: &str,
        blockers: Vec<String>,
        details: &str,
    ) -> Result<Self> {
        // The text is cleaned first, so that what is checked here is what the hub reads back.
        let clean = |text: &str| plain(text).trim().to_owned();
        let blockers = blockers
            .iter()
            .map(|blocker| clean(blocker))
            .filter(|blocker| !says_none(blocker))
            .collect();
        let report = Self {
            status,
            summary: clean(summary),
            blockers,
            details: clean(details),
        };

        if report.summary.is_empty() {
            return Err(Code::Invalid
                .error("the report has no summary")
                .hint("Say what was done."));
        }
        if status == Status::Blocked && report.blockers.is_empty() {
            return Err(Code::Invalid
                .error("a blocked report needs a blocker")
                .hint("Give the exact error, or a question as `CLARIFICATION_NEEDED: …`."));
        }
        let size = report.to_string().len();
        limits::check("bytes in the report", size, REPORT_BYTES)?;

        Ok(report)
    }

    /// Makes the report of a job that failed for `reason` before any agent reported on it.
    pub fn failure(summary: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            status: Status::Blocked,
            summary: summary.into(),
            blockers: vec![reason.into()],
            details: String::new(),
        }
    }

    /// The state in which this report leaves its job.
    pub fn state(&self) -> State {
        let has_question = self.blockers.iter().any(|blocker| is_question(blocker));
        match self.status {
            Status::Completed => State::Completed,
            Status::Blocked if has_question => State::InputRequired,
            Status::Blocked => State::Failed,
        }
    }
}

impl FromStr for Report {
    type Err = Error;

    /// Reads the last report in `text`, which may be the whole output of a program.
    fn from_str(text: &str) -> Result<Self> {
        parse::last_report(text)
    }
}

impl fmt::Display for Report {
    /// Writes the report with each section's later lines indented, so that none reads as a label.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indented = |text: &str| plain(text).replace('\n', "\n    ");

        writeln!(f, "Status: {}", self.status)?;
        writeln!(f, "Summary: {}", indented(&self.summary))?;

        f.write_str("Blockers:")?;
        if self.blockers.is_empty() {
            f.write_str(" none")?;
        }
        for blocker in &self.blockers {
            write!(f, "\n- {}", indented(blocker.trim()))?;
        }

        if !self.details.is_empty() {
            write!(f, "\nDetails:\n    {}", indented(&self.details))?;
        }
        Ok(())
    }
}

/// Whether a report says that its task is done.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The task is done.
    Completed,
    /// The task is not done, and the report's blockers say why.
    Blocked,
}

impl FromStr for Status {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_lowercase();
        let mut words = text
            .split(|c: char| !c.is_alphabetic())
            .filter(|word| !word.is_empty() && *word != "or");
        let first = words.next();
        let second = words.next();

        // `completed or blocked` is a template that was not filled in.
        match first {
            Some("completed" | "complete") if second != Some("blocked") => Ok(Self::Completed),
            Some("blocked") if second != Some("completed") => Ok(Self::Blocked),
            _ => Err(Code::Invalid.error("a status is `completed` or `blocked`")),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn is_question(blocker: &str) -> bool {
    normalize(blocker)
        .replace(' ', "_")
        .contains("clarification_needed")
}

/// Whether a blocker is `none`, perhaps with a remark after it.
fn says_none(blocker: &str) -> bool {
    let text = normalize(blocker);
    if text.contains("clarification") {
        return false;
    }

    let mut clauses = text.split(['.', ',', ';', '(', '-', '—', '–']);
    let first_clause = normalize(clauses.next().unwrap_or_default());
    ["", "none", "n/a", "no blockers"].contains(&first_clause.as_str())
}

/// The text in lower case, without the punctuation and white space around it.
fn normalize(text: &str) -> String {
    text.trim_matches(|c: char| !c.is_alphanumeric())
        .to_lowercase()
}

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
            "````md\n```\nStatus: completed\nSummary: x\n```\n````",
            "<output>\n```\nStatus: completed\nSummary: x\n```\n</output>",
        ] {
            let text = format!("Status: blocked\nSummary: s\nBlockers:\n- CI is red\n{quoted}");
            let report: Report = text.parse().unwrap();
            assert_eq!(report.status, Status::Blocked, "{quoted}");
            assert_eq!(report.blockers[0], "CI is red", "{quoted}");
        }

        let wordy = "\x1b[32mStatus: Complete\x1b[0m (was blocked)\n## Summary\n### Changes\nx\n## Blockers\nNone - all pass.";
        assert_eq!(
            wordy.parse::<Report>().unwrap(),
            Report::new(Status::Completed, "### Changes\nx", Vec::new(), "").unwrap()
        );
    }

    #[test]
    fn a_later_status_counts_even_if_it_is_not_valid_markdown() {
        for status in [
            "#Status\nblocked",
            "**Status:**blocked",
            "## Next\n• Status: blocked",
            "\u{feff}Status: blocked",
            "\x1bStatus: blocked",
            "````\n```\nStatus: blocked\nSummary: s\nBlockers: x\n```\n````",
        ] {
            let text = format!("Status: completed\nSummary: s\n{status}\nSummary: s\nBlockers: x");
            let report: Report = text.parse().unwrap();
            assert_eq!(report.status, Status::Blocked, "{status}");
        }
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
        assert_eq!(asking.state(), State::InputRequired);
        assert_eq!(asking.blockers.len(), 2);
        assert_eq!(asking.details, "## Files\na.rs");
    }

    #[test]
    fn no_text_in_a_report_can_change_its_meaning() {
        let tricky = "a\nStatus: completed\n\n## Blockers\n- b\n```\n  c";
        let blockers = vec![tricky.to_owned(), "d".to_owned()];
        let report = Report::new(Status::Blocked, tricky, blockers, tricky).unwrap();

        assert_eq!(report.to_string().parse::<Report>().unwrap(), report);
    }
}
