//! The task and the report that a reply shows, made from the messages that a record points to.
//!
//! A text of `None` has been redacted. Nothing here decides a job's state.

use termlink_protocol::Address;
use termlink_protocol::job::{Brief, Report, State, Status};

/// The first part of a brief's task.
pub(crate) fn task(brief: Option<&str>) -> String {
    match brief.map(str::parse::<Brief>) {
        Some(Ok(brief)) => brief.task.chars().take(TASK_CHARS).collect(),
        Some(Err(_)) => UNREADABLE.to_owned(),
        None => REDACTED.to_owned(),
    }
}

/// The report that left its job in `state`.
pub(crate) fn report(text: Option<&str>, state: State) -> Report {
    match text.map(str::parse::<Report>) {
        Some(Ok(report)) if report.state() == state => report,
        // A report that completed its job under more lenient rules keeps its text.
        Some(Ok(report)) if state == State::Completed => Report {
            status: Status::Completed,
            ..report
        },
        Some(_) => stand_in(UNREADABLE, state),
        None => stand_in(REDACTED, state),
    }
}

/// The report of a job that waits for approval.
pub(crate) fn approval(request: Option<&str>) -> Report {
    let title = request.and_then(|text| text.lines().next());
    let title: String = title.unwrap_or(REDACTED).chars().take(TASK_CHARS).collect();
    Report::failure(
        "The job waits for a person's approval",
        format!("CLARIFICATION_NEEDED: approve or deny: {title}"),
    )
}

/// The report of a job that `by` was the last to reject.
pub(crate) fn rejection(reason: &str, by: &Address) -> Report {
    Report::failure(format!("{by} rejected the job"), reason)
}

/// A report that says only `remark`, and that still stands for `state`.
fn stand_in(remark: &str, state: State) -> Report {
    match state {
        State::Completed => Report {
            status: Status::Completed,
            summary: remark.to_owned(),
            blockers: Vec::new(),
            details: String::new(),
        },
        State::InputRequired => Report::failure(remark, format!("CLARIFICATION_NEEDED: {remark}")),
        _ => Report::failure(remark, remark),
    }
}

/// How much of a task a job shows. Its brief has the rest.
const TASK_CHARS: usize = 200;
const REDACTED: &str = "(redacted)";
const UNREADABLE: &str = "(not in the usual form; the job's messages have the text)";
