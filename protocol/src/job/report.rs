//! The report, in which a job's owner says how a turn ended.
//!
//! A message carries a report's fields in one fixed form, which people can read too. The host that
//! reports makes those fields from whatever its agent has written.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{State, meta};
use crate::limits::{Limit, REPORT_BYTES};
use crate::markdown::plain;
use crate::{Code, Metadata, Result};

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
    /// What marks a blocker as a question.
    pub const QUESTION: &str = "CLARIFICATION_NEEDED:";

    /// Makes a report from its fields. One with a blocker is blocked, whatever `status` says.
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
        blockers.retain(|blocker| !blocker.is_empty());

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
        Self {
            status: Status::Blocked,
            summary: summary.into(),
            blockers: vec![reason.into()],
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

    /// Reads the form that [`Display`](fmt::Display) writes. `Blockers:` may be left out, or have
    /// its one blocker on the same line. Any other text gives `None`.
    pub fn decode(text: &str) -> Option<Self> {
        let mut entries: Vec<String> = Vec::new();
        for line in text.trim_end().lines() {
            let continuation = line.strip_prefix(INDENT);
            match entries.last_mut() {
                Some(entry) if continuation.is_some() || line.is_empty() => {
                    entry.push('\n');
                    entry.push_str(continuation.unwrap_or_default());
                }
                _ => entries.push(line.to_owned()),
            }
        }

        let mut entries = entries.iter().peekable();
        let mut take = |label: &str| {
            let entry = entries.next_if(|entry| entry.starts_with(label))?;
            Some(entry[label.len()..].trim().to_owned())
        };
        let status = match take("Status:")?.as_str() {
            "completed" => Status::Completed,
            "blocked" => Status::Blocked,
            _ => return None,
        };
        let summary = take("Summary:")?;
        let first = take("Blockers:").filter(|text| !text.is_empty() && text != "none");
        let mut blockers = Vec::from_iter(first);
        while let Some(blocker) = take("- ") {
            blockers.push(blocker);
        }
        let details = take("Details:").unwrap_or_default();

        entries.next().is_none().then_some(Self {
            status,
            summary,
            blockers,
            details,
        })
    }

    /// The state in which a message with a report leaves its job. That is the one which its author
    /// has [signed](meta::STATE), or else the one which the report's fields give.
    pub fn state_in(metadata: &Metadata, text: &str) -> Result<State> {
        let Some(signed) = metadata.get(meta::STATE) else {
            let report = Self::decode(text).ok_or_else(|| {
                Code::Invalid
                    .error("the report has no state, and its text is not in the fixed form")
                    .hint("Set metadata.state to completed, input-required or failed.")
            })?;
            return Ok(report.state());
        };

        [State::Completed, State::InputRequired, State::Failed]
            .into_iter()
            .find(|state| state.to_string() == *signed)
            .ok_or_else(|| {
                Code::Invalid.error("a report's state is completed, input-required or failed")
            })
    }

    /// Whether a blocker is marked as a question.
    pub fn is_question(blocker: &str) -> bool {
        let text = blocker.to_lowercase().replace(' ', "_");
        text.contains("clarification_needed")
    }

    /// The state in which this report leaves its job.
    pub fn state(&self) -> State {
        if self.blockers.iter().any(|text| Self::is_question(text)) {
            State::InputRequired
        } else if self.status == Status::Completed && self.blockers.is_empty() {
            State::Completed
        } else {
            State::Failed
        }
    }
}

impl fmt::Display for Report {
    /// Writes the report with each section's later lines indented, so that none reads as a label.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indented = |text: &str| plain(text).replace('\n', &format!("\n{INDENT}"));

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
            write!(f, "\nDetails:\n{INDENT}{}", indented(&self.details))?;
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

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What starts each line of a field but its first.
const INDENT: &str = "    ";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_in_a_field_can_change_a_report() {
        let tricky = "a\nStatus: completed\n\n## Blockers\n- b\n```\n---\n  c";
        let blockers = vec![tricky.to_owned(), "none".to_owned()];
        let report = Report::new(Status::Blocked, tricky, blockers, tricky).unwrap();

        assert_eq!(Report::decode(&report.to_string()), Some(report));
    }

    #[test]
    fn free_text_has_no_state_of_its_own() {
        for text in [
            "**Status:** done\n**Summary:** s",
            "Status: completed\nSummary: s\nTests: FAILED",
        ] {
            assert!(Report::state_in(&Metadata::new(), text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_blocker_outweighs_a_completed_status() {
        let text = "Status: completed\nSummary: s\nBlockers: no key";

        assert_eq!(Report::state_in(&Metadata::new(), text), Ok(State::Failed));
    }
}
