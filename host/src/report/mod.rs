//! Making a job's report from what its agent has given. This happens once, on the host that reports.
//!
//! A report that comes as data is taken at its word. Text is split into `sections`, and `text` finds
//! the status that counts. A success stands only if `verdict` finds it plain, and `doubt` finds
//! nothing against it.

mod doubt;
mod sections;
#[cfg(test)]
mod tests;
mod text;
mod verdict;

use serde::Deserialize;
use serde_json::{Value, json};
use termlink_client::internal::says_none;
use termlink_client::job::{Report, Status};
use termlink_client::protocol::limits::REPORT_BYTES;
use termlink_client::{Code, Result};

use self::verdict::Verdict;

/// The report in an agent's output.
#[derive(Debug)]
pub struct Reading {
    /// The report. If there is doubt, that is its blocker.
    pub report: Report,
    /// The line that speaks against a success, about which the agent should be asked.
    pub(crate) doubt: Option<String>,
    /// Whether it has a summary of its own. A mere status may be a line of a log.
    pub(crate) is_whole: bool,
}

/// Reads the last report in `output`, which may be all that a program has printed.
///
/// It fails if there is no status, or only one whose meaning is not known.
pub fn read(output: &str) -> Result<Reading> {
    match from_json(output) {
        Some(report) => Ok(Reading {
            report,
            doubt: None,
            is_whole: true,
        }),
        None => text::read(output),
    }
}

/// Makes a report from fields that an agent has filled in. A blocker that only says `none` is
/// dropped, and a question counts wherever it stands.
pub fn from_fields(
    status: Status,
    summary: &str,
    mut blockers: Vec<String>,
    details: &str,
) -> Result<Report> {
    blockers.retain(|blocker| !says_none(blocker));
    for blocker in &mut blockers {
        if asks(blocker.trim()) {
            *blocker = as_question(blocker);
        }
    }
    if !blockers.iter().any(|blocker| Report::is_question(blocker)) {
        blockers.extend(marked_questions(summary).chain(marked_questions(details)));
    }
    Report::new(status, summary, blockers, details)
}

/// Reads a status that is given by itself, such as `completed` or `done`.
pub fn status(text: &str) -> Result<Status> {
    match Verdict::of(text) {
        Verdict::Done => Ok(Status::Completed),
        Verdict::Failed | Verdict::Unfinished | Verdict::Doubtful => Ok(Status::Blocked),
        Verdict::Asks | Verdict::Unknown | Verdict::Data => Err(Code::Invalid
            .error("a status is `completed` or `blocked`")
            .hint("To ask, give `blocked` with a blocker that starts with CLARIFICATION_NEEDED:.")),
    }
}

/// The JSON Schema for a harness's structured output. OpenAI's strict mode needs every field to be required.
pub(crate) fn schema() -> Value {
    json!({
        "type": "object",
        "additionalProperties": false,
        "required": ["status", "summary", "blockers", "details"],
        "properties": {
            "status": {
                "type": "string",
                "enum": ["completed", "blocked"],
                "description": "completed only if the whole task is done.",
            },
            "summary": {"type": "string", "description": "What you did."},
            "blockers": {
                "type": "array",
                "items": {"type": "string"},
                "description": "What keeps the task from being done, or else empty. Start a question with CLARIFICATION_NEEDED:.",
            },
            "details": {
                "type": "string",
                "description": "All else that the requester should read, such as your full findings. They get only this report.",
            },
        },
    })
}

/// The report, if the whole output is one object that follows the [`schema`].
fn from_json(output: &str) -> Option<Report> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Fields {
        status: Status,
        summary: String,
        blockers: Vec<String>,
        details: String,
    }

    if output.len() > 2 * REPORT_BYTES {
        return None;
    }
    let fields: Fields = serde_json::from_str(output).ok()?;
    from_fields(
        fields.status,
        &fields.summary,
        fields.blockers,
        &fields.details,
    )
    .ok()
}

fn as_question(text: &str) -> String {
    if Report::is_question(text) {
        return text.to_owned();
    }
    format!("{} {text}", Report::QUESTION)
}

/// The rest of each line of `text` that marks a question.
fn marked_questions(text: &str) -> impl Iterator<Item = String> {
    text.lines().filter_map(|line| {
        let (_, rest) = line.split_once(Report::QUESTION)?;
        let question = rest.trim_start_matches(['*', '`', '_', ' ']).trim_end();
        (!says_none(question)).then(|| as_question(question))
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
