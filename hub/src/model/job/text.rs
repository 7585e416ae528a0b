//! The task and the report that a reply shows, made from the messages that a record points to.
//!
//! A text of `None` has been redacted. Nothing here decides a job's state.

use termlink_protocol::Address;
use termlink_protocol::job::{Brief, Report, State, Status};
use termlink_protocol::limits::REPORT_BYTES;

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
    let Some(text) = text else {
        return stand_in(REDACTED, REDACTED, state);
    };

    match Report::decode(text) {
        Some(report) if report.state() == state => report,
        // Version 0.1.0 let a report complete its job in spite of a blocker.
        Some(report) if state == State::Completed && report.status == Status::Completed => report,
        // Another client may sign a state with a text of its own.
        _ => {
            let summary = &text[..text.floor_char_boundary(REPORT_BYTES)];
            stand_in(summary.trim(), "see the summary", state)
        }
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

/// A report that stands for `state`. It has the blocker only if that state needs one.
fn stand_in(summary: &str, blocker: &str, state: State) -> Report {
    match state {
        State::Completed => Report {
            status: Status::Completed,
            summary: summary.to_owned(),
            blockers: Vec::new(),
            details: String::new(),
        },
        State::InputRequired => Report::failure(summary, format!("{} {blocker}", Report::QUESTION)),
        _ => Report::failure(summary, blocker),
    }
}

/// How much of a task a job shows. Its brief has the rest.
const TASK_CHARS: usize = 200;
const REDACTED: &str = "(redacted)";
const UNREADABLE: &str = "(not in the usual form; the job's messages have the text)";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_report_keeps_its_fields_whatever_their_words() {
        let text = "Status: completed\nSummary: Tests: FAILED\nBlockers:\n- slow?";
        let shown = report(Some(text), State::Completed);

        assert_eq!(shown.status, Status::Completed);
        assert_eq!(shown.summary, "Tests: FAILED");
        assert_eq!(shown.blockers, ["slow?"]);
    }

    #[test]
    fn free_text_is_shown_whole_under_its_signed_state() {
        let shown = report(Some("Which port?"), State::InputRequired);

        assert_eq!(shown.summary, "Which port?");
        assert_eq!(shown.state(), State::InputRequired);
    }
}
