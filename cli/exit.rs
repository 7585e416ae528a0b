//! The one place that reports a failure and picks the exit code.

use std::error::Error as _;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use termlink_client::{Code, Error, Result};

use crate::ui::output::Output;

pub(crate) fn report(out: &Output, result: Result<()>) -> ExitCode {
    match result {
        // Whoever closed the pipe has all that they wanted.
        Err(error) if !out.is_closed() => {
            out.failure(&error);
            status(error.code).into()
        }
        _ => ExitCode::SUCCESS,
    }
}

/// Reports a command line that did not parse, or prints the help that it asked for.
pub(crate) fn usage(problem: &clap::Error) -> ExitCode {
    if !problem.use_stderr() {
        let _ = problem.print();
        return ExitCode::SUCCESS;
    }
    let words: Vec<_> = std::env::args_os()
        .take_while(|word| word != "--")
        .collect();
    let json = words
        .iter()
        .any(|word| word == "--json" || word == "--format=json")
        || words.windows(2).any(|pair| pair == ["--format", "json"]);
    let out = Output::new(json);
    if let Some(ours) = problem
        .source()
        .and_then(|cause| cause.downcast_ref::<Error>())
    {
        let flag = problem
            .get(ContextKind::InvalidArg)
            .map(ToString::to_string)
            .unwrap_or_default();
        return report(&out, Err(ours.clone().context(flag)));
    }
    let _ = problem.print();
    let text = match problem.kind() {
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => "a command is missing".to_owned(),
        _ => problem.to_string(),
    };
    let cause = text
        .split("\n\n")
        .next()
        .unwrap_or_default()
        .trim_start_matches("error: ");
    out.failure_document(
        &Code::Invalid.error(cause.split_whitespace().collect::<Vec<_>>().join(" ")),
    );
    status(Code::Invalid).into()
}

pub(crate) fn status(code: Code) -> u8 {
    match code {
        Code::Invalid | Code::OverLimit => 2,
        Code::UnknownPeer | Code::Ambiguous | Code::UnknownTopic | Code::NotFound => 3,
        Code::HubUnreachable | Code::NetworkDenied | Code::WrongHub | Code::NotJoined => 4,
        Code::Forbidden
        | Code::NotEnrolled
        | Code::Revoked
        | Code::Retired
        | Code::InviteRefused
        | Code::BadSignature => 5,
        Code::OutcomeUnknown => 6,
        Code::Conflict => 7,
        Code::PeerRevoked => 8,
        Code::PeerOffline => 9,
        Code::TimedOut => 10,
        _ => 1,
    }
}
