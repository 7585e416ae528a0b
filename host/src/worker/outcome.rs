//! What a run of the program means for its job.

use termlink_client::job::{Report, Status};
use termlink_client::secrets::Scanner;

use super::run::Run;
use super::usage_limit::LimitMet;
use crate::harness::headless::Answer;
use crate::text::joined;

/// How one run of the program ended.
pub(super) enum RunEnd {
    Reported(Report),
    Failed(Failure),
    /// The agent's account has reached a usage limit.
    AtLimit(LimitMet),
    /// The worker could not reach the hub for so long that another agent may have the job.
    CutOff,
    /// The worker is stopping while the turn waits at a usage limit. Its next start goes on with it.
    Suspended,
    /// The job was canceled, deleted or given to another agent while the program ran.
    TakenAway,
}

/// Why a run has failed its job.
#[derive(Debug)]
pub(super) struct Failure {
    pub(super) reason: String,
    /// Whether the program ended well, and only a clear report is missing.
    pub(super) lacks_only_report: bool,
    /// The report that claims success but leaves doubt, which `reason` names. It fails the job
    /// unless the agent gives a clear one.
    pub(super) doubted: Option<Box<Report>>,
}

impl Failure {
    /// What to ask the agent about, if it has reported at all.
    pub(super) fn doubt(&self) -> Option<&str> {
        self.doubted.as_ref().map(|_| self.reason.as_str())
    }

    /// The report that the agent has given when it was asked, with what it had first said.
    pub(super) fn cleared_by(&self, second: Report) -> Report {
        match &self.doubted {
            Some(first) => second.with_remark(&format!(
                "The agent was asked again, since its first report left doubt: {}\n\n{}\n\n{}",
                self.reason, first.summary, first.details
            )),
            None => second,
        }
    }
}

impl Failure {
    pub(super) fn because(reason: String) -> Self {
        Self {
            reason,
            lacks_only_report: false,
            doubted: None,
        }
    }
}

/// Masks all that a report is made from. Later, a quote may have cut a key off from its header,
/// and the ledger would have a copy.
pub(super) fn mask(run: &mut Run, answer: &mut Answer, scanner: &Scanner) {
    let streams = [&mut run.stdout, &mut run.stderr].into_iter();
    for text in streams.chain(&mut answer.text).chain(&mut answer.error) {
        scanner.mask_in_place(text);
    }
}

/// The program's report, or else why the job has failed.
pub(super) fn report(run: &Run, answer: &Answer) -> Result<Report, Failure> {
    let mut outcome = program_report(run, answer);
    if answer.denied_tools.is_empty() {
        return outcome;
    }

    let tools = joined(&answer.denied_tools);
    let denials = format!("These tool calls were denied: {tools}.");
    let add_to = |report: &mut Report| {
        report.details = format!("{}\n\n{denials}", report.details).trim().to_owned();
    };
    match &mut outcome {
        Ok(report) => add_to(report),
        Err(Failure {
            doubted: Some(report),
            ..
        }) => add_to(report),
        Err(failure) => failure.reason += &format!("\n{denials}"),
    }
    outcome
}

fn program_report(run: &Run, answer: &Answer) -> Result<Report, Failure> {
    let text = answer.text.as_deref().unwrap_or(&run.stdout);
    let ending = &run.ending;
    let failure = |cause: &str| Failure {
        reason: format!("{cause}{}", quote_output(run, text)),
        lacks_only_report: false,
        doubted: None,
    };

    if let Some(reason) = &run.cut_short {
        return Err(failure(reason));
    }
    if let Some(error) = &answer.error {
        return Err(failure(&format!(
            "{ending}, after this error: {}",
            tail(error)
        )));
    }

    let mut reading = crate::report::read(text).map_err(|error| Failure {
        lacks_only_report: run.succeeded,
        ..failure(&format!("{ending} and gave no report ({})", error.message))
    })?;
    if reading.report.status == Status::Completed && !run.succeeded {
        return Err(failure(&format!("{ending}, though it reported completion")));
    }
    if reading.report.status == Status::Completed && answer.has_broken_event {
        reading.report.status = Status::Blocked;
        reading.report.blockers.push(BROKEN_EVENT.to_owned());
        reading.doubt = Some(BROKEN_EVENT.to_owned());
    }

    match reading.doubt {
        Some(doubt) if run.succeeded => Err(Failure {
            reason: doubt,
            lacks_only_report: true,
            doubted: Some(Box::new(reading.report)),
        }),
        _ => Ok(reading.report),
    }
}

/// Quotes the end of stderr and of the output, in a form that can follow a sentence.
fn quote_output(run: &Run, output: &str) -> String {
    let mut quotes = String::new();
    for (stream, text) in [("stderr", run.stderr.as_str()), ("its output", output)] {
        if !text.trim().is_empty() {
            quotes += &format!("\nThe end of {stream}:\n{}", tail(text));
        }
    }

    // A program that echoes its prompt has not asked a question.
    quotes.replace("CLARIFICATION_NEEDED", "CLARIFICATION-NEEDED")
}

fn tail(text: &str) -> &str {
    let start = text.ceil_char_boundary(text.len().saturating_sub(QUOTED_BYTES));
    text[start..].trim()
}

const BROKEN_EVENT: &str =
    "a line of the harness's output could not be read, and may have held a blocker";
/// How much of each stream a failure quotes.
const QUOTED_BYTES: usize = 2000;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_ends_well_is_believed() {
        let report = report(&succeeded(COMPLETED), &Answer::default()).unwrap();

        assert_eq!(report.status, Status::Completed);
        assert_eq!(report.summary, "Fixed the build.");
    }

    #[test]
    fn a_program_that_fails_has_not_completed_its_job() {
        let failure = report(&failed(COMPLETED), &Answer::default()).unwrap_err();

        assert!(!failure.lacks_only_report);
    }

    #[test]
    fn a_program_that_fails_may_still_name_its_blocker() {
        let report = report(&failed(BLOCKED), &Answer::default()).unwrap();

        assert_eq!(report.status, Status::Blocked);
    }

    #[test]
    fn a_run_that_was_cut_short_fails_whatever_it_printed() {
        let run = Run {
            cut_short: Some("out of time".to_owned()),
            ..succeeded(COMPLETED)
        };

        let failure = report(&run, &Answer::default()).unwrap_err();
        assert!(failure.reason.starts_with("out of time"));
    }

    #[test]
    fn a_harness_error_outweighs_a_report() {
        let answer = Answer {
            error: Some("no credit".to_owned()),
            ..Answer::default()
        };

        let failure = report(&succeeded(COMPLETED), &answer).unwrap_err();
        assert!(failure.reason.contains("no credit"));
    }

    #[test]
    fn only_a_program_that_ended_well_lacks_only_its_report() {
        let failure = |run| report(&run, &Answer::default()).unwrap_err();

        assert!(failure(succeeded("hello")).lacks_only_report);
        assert!(!failure(failed("hello")).lacks_only_report);
    }

    #[test]
    fn denied_tools_are_named_either_way() {
        let answer = Answer {
            denied_tools: vec!["Bash".to_owned()],
            ..Answer::default()
        };

        let reported = report(&succeeded(COMPLETED), &answer).unwrap();
        let failure = report(&failed(""), &answer).unwrap_err();
        assert!(reported.details.contains("Bash"));
        assert!(failure.reason.contains("Bash"));
    }

    #[test]
    fn quoted_output_cannot_ask_a_question() {
        let quote = quote_output(&Run::default(), "CLARIFICATION_NEEDED: which branch");

        assert!(quote.contains("which branch"));
        assert!(!quote.contains("CLARIFICATION_NEEDED"));
    }

    #[test]
    fn a_quote_is_cut_between_characters() {
        assert_eq!(
            tail(&"€".repeat(QUOTED_BYTES)),
            "€".repeat(QUOTED_BYTES / 3)
        );
    }

    fn succeeded(stdout: &str) -> Run {
        Run {
            succeeded: true,
            ..failed(stdout)
        }
    }

    fn failed(stdout: &str) -> Run {
        Run {
            stdout: stdout.to_owned(),
            ..Run::default()
        }
    }

    const COMPLETED: &str = "Status: completed\nSummary: Fixed the build.\nBlockers: none\n";
    const BLOCKED: &str =
        "Status: blocked\nSummary: Tried the build.\nBlockers:\n- The disk is full.\n";
}
