//! What a run of the program means for its job.

use termlink_client::job::{Report, Status};

use super::run::Run;
use crate::harness::headless::Answer;
use crate::text::joined;

/// Why a run has failed its job.
pub(super) struct Failure {
    pub(super) reason: String,
    /// Whether the program ended well, and only its report is missing.
    pub(super) lacks_only_report: bool,
}

/// The program's report, or else why the job has failed.
pub(super) fn report(run: &Run, answer: &Answer) -> Result<Report, Failure> {
    let mut outcome = program_report(run, answer);
    if answer.denied_tools.is_empty() {
        return outcome;
    }

    let tools = joined(&answer.denied_tools);
    let denials = format!("These tool calls were denied: {tools}.");
    match &mut outcome {
        Ok(report) => report.details = format!("{}\n\n{denials}", report.details).trim().to_owned(),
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

    match text.parse::<Report>() {
        Ok(report) if run.succeeded || report.status == Status::Blocked => Ok(report),
        Ok(_) => Err(failure(&format!("{ending}, though it reported completion"))),
        Err(error) => Err(Failure {
            lacks_only_report: run.succeeded,
            ..failure(&format!("{ending} and gave no report ({})", error.message))
        }),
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

/// How much of each stream a failure quotes.
const QUOTED_BYTES: usize = 2000;
