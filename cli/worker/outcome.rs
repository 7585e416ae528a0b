//! What a run of the program means for its job.

use termlink_client::job::{Report, Status};

use super::run::Run;
use crate::harness::headless::Answer;
use crate::ui::render::joined;

/// The program's report, or else the reason why the job has failed.
pub(super) fn report(run: &Run, answer: Answer) -> Result<Report, String> {
    let outcome = program_report(run, &answer);
    if answer.denied_tools.is_empty() {
        return outcome;
    }

    let tools = joined(&answer.denied_tools);
    let denials = format!("The harness denied these tool calls: {tools}.");
    match outcome {
        Ok(mut report) => {
            report.details = format!("{}\n\n{denials}", report.details).trim().to_owned();
            Ok(report)
        }
        Err(reason) => Err(format!("{reason}\n{denials}")),
    }
}

fn program_report(run: &Run, answer: &Answer) -> Result<Report, String> {
    let text = answer.text.as_deref().unwrap_or(&run.stdout);
    let ending = &run.ending;

    if let Some(reason) = &run.cut_short {
        return Err(format!("{reason}{}", quote_output(run, text)));
    }
    if let Some(error) = &answer.error {
        return Err(format!("{ending}, after this error: {}", tail(error)));
    }

    match text.parse::<Report>() {
        Ok(report) if run.succeeded || report.status == Status::Blocked => Ok(report),
        Ok(_) => Err(format!(
            "{ending}, though it reported completion. The end of stderr:\n{}",
            tail(&run.stderr)
        )),
        Err(error) => Err(format!(
            "{ending} and gave no report ({}){}",
            error.message,
            quote_output(run, text)
        )),
    }
}

/// Quotes the end of stderr, or else of the output, in a form that can follow a sentence.
fn quote_output(run: &Run, output: &str) -> String {
    for (stream, text) in [("stderr", run.stderr.as_str()), ("its output", output)] {
        if !text.trim().is_empty() {
            return format!(". The end of {stream}:\n{}", tail(text));
        }
    }
    String::new()
}

fn tail(text: &str) -> &str {
    let start = text.ceil_char_boundary(text.len().saturating_sub(QUOTED_BYTES));
    text[start..].trim()
}

/// How much of the output a failure quotes.
const QUOTED_BYTES: usize = 2000;
