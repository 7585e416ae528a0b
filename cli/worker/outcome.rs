//! What a run of the program means for its job.

use termlink_client::job::{Report, Status};

use super::run::Ran;
use crate::harness::headless::Answer;
use crate::ui::render::joined;

/// The program's report, or else the reason why the job has failed.
pub(super) fn report(ran: &Ran, answer: Answer) -> Result<Report, String> {
    let denials = (!answer.denied_tools.is_empty()).then(|| {
        format!(
            "The harness denied these tool calls: {}.",
            joined(&answer.denied_tools)
        )
    });

    match (program_report(ran, answer), denials) {
        (Ok(mut report), Some(denials)) => {
            report.details = format!("{}\n\n{denials}", report.details).trim().to_owned();
            Ok(report)
        }
        (Err(reason), Some(denials)) => Err(format!("{reason}\n{denials}")),
        (outcome, None) => outcome,
    }
}

fn program_report(ran: &Ran, answer: Answer) -> Result<Report, String> {
    let text = answer.text.as_deref().unwrap_or(&ran.stdout);
    if let Some(reason) = &ran.cut_short {
        return Err(format!("{reason}{}", last_words(ran, text)));
    }
    if let Some(error) = &answer.error {
        return Err(format!(
            "{}, after this error: {}",
            ran.ending,
            end_of(error)
        ));
    }

    match text.parse::<Report>() {
        Ok(report) if ran.succeeded || report.status == Status::Blocked => Ok(report),
        Ok(_) => Err(format!(
            "{}, though it reported completion. The end of stderr:\n{}",
            ran.ending,
            end_of(&ran.stderr)
        )),
        Err(error) => Err(format!(
            "{} and gave no report ({}){}",
            ran.ending,
            error.message,
            last_words(ran, text)
        )),
    }
}

/// The end of stderr, or else of the output, as the end of a sentence.
fn last_words(ran: &Ran, output: &str) -> String {
    for (which, text) in [("stderr", ran.stderr.as_str()), ("its output", output)] {
        if !text.trim().is_empty() {
            return format!(". The end of {which}:\n{}", end_of(text));
        }
    }
    String::new()
}

fn end_of(text: &str) -> &str {
    text[text.ceil_char_boundary(text.len().saturating_sub(QUOTED_BYTES))..].trim()
}

/// How much of the output a failure quotes.
const QUOTED_BYTES: usize = 2000;
