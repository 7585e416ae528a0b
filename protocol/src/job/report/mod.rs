//! The report, in which a job's owner says how a turn ended.

mod layout;
mod none;
mod parse;
#[cfg(test)]
mod tests;
mod verdict;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use self::none::says_none;
use self::verdict::Verdict;
use super::State;
use crate::limits::{Limit, REPORT_BYTES};
use crate::markdown::plain;
use crate::{Code, Error, Result};

/// The report of a job's owner. As text it has the labels `Status:`, `Summary:` and `Blockers:`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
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
    /// Makes a report from its sections. A blocker that only says `none` is dropped. A report with
    /// any other blocker, or with a question, is blocked whatever `status` says.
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
        let summary = clean(summary);
        let details = clean(details);
        let mut blockers: Vec<_> = blockers.iter().map(|blocker| clean(blocker)).collect();
        blockers.retain(|blocker| !says_none(blocker));

        for blocker in &mut blockers {
            if asks(blocker) {
                *blocker = as_question(blocker);
            }
        }
        if !blockers.iter().any(|blocker| is_question(blocker)) {
            blockers.extend(questions_in(&summary).chain(questions_in(&details)));
        }

        let report = Self {
            status: if blockers.is_empty() {
                status
            } else {
                Status::Blocked
            },
            summary,
            blockers,
            details,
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
        Limit::Report.check("bytes in the report", size, REPORT_BYTES)?;

        Ok(report)
    }

    /// Makes the report of a job that failed for `reason` before any agent reported on it.
    pub fn failure(summary: impl Into<String>, reason: impl Into<String>) -> Self {
        let mut reason = reason.into();
        // An error that ends in a question mark must not be read back as a question.
        if asks(&reason) {
            reason = format!("Error: \"{reason}\"");
        }

        Self {
            status: Status::Blocked,
            summary: summary.into(),
            blockers: vec![reason],
            details: String::new(),
        }
    }

    /// The report with one more paragraph in its details, unless that would pass the limit on its size.
    #[must_use]
    pub fn with_remark(self, remark: &str) -> Self {
        let mut longer = self.clone();
        longer.details = format!("{}\n\n{}", self.details, plain(remark))
            .trim()
            .to_owned();
        if longer.to_string().len() <= REPORT_BYTES {
            longer
        } else {
            self
        }
    }

    /// Whether `output` holds a report with a summary of its own. A mere status may be a line of
    /// a log, after which the program has more to say.
    pub fn is_whole_in(output: &str) -> bool {
        parse::last_report(output).is_ok_and(|found| found.has_summary)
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
        Ok(parse::last_report(text)?.report)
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
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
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
        match Verdict::of(text) {
            Some(Verdict::Done) => Ok(Self::Completed),
            Some(Verdict::Failed | Verdict::Unfinished) => Ok(Self::Blocked),
            Some(Verdict::Asks) | None => Err(Code::Invalid
                .error("a status is `completed` or `blocked`")
                .hint(
                    "To ask, give `blocked` with a blocker that starts with CLARIFICATION_NEEDED:.",
                )),
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn is_question(blocker: &str) -> bool {
    let text = blocker.to_lowercase().replace(' ', "_");
    text.contains("clarification_needed")
}

fn as_question(text: &str) -> String {
    if is_question(text) {
        return text.to_owned();
    }
    format!("{QUESTION} {text}")
}

/// The rest of each line of `text` that marks a question.
fn questions_in(text: &str) -> impl Iterator<Item = String> {
    text.lines().filter_map(|line| {
        let (_, rest) = line.split_once(QUESTION)?;
        let question = rest.trim_start_matches(['*', '`', '_', ' ']).trim_end();
        (!says_none(question)).then(|| format!("{QUESTION} {question}"))
    })
}

/// Whether a blocker's first sentence, or all of it, is a question.
fn asks(blocker: &str) -> bool {
    let first_line = blocker.lines().next().unwrap_or_default();
    let starts_with_question = first_line
        .split_once("? ")
        .is_some_and(|(sentence, _)| !sentence.contains(['.', ':']));
    starts_with_question || (first_line == blocker && blocker.ends_with('?'))
}

/// What marks a blocker as a question.
const QUESTION: &str = "CLARIFICATION_NEEDED:";
