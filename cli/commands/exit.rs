//! The one place that reports a failure and picks the exit code.

use std::error::Error as _;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use termlink_client::{Code, Error, Result};
use termlink_host::sys::service::{manager, startup};

use crate::app::output::Output;
use crate::commands::help;

pub(crate) fn report(out: &Output, result: Result<()>) -> ExitCode {
    startup::report_end(&result);
    let Err(error) = result else {
        return ExitCode::SUCCESS;
    };
    // Whoever closed the pipe has all that they wanted.
    if out.is_closed() {
        return ExitCode::SUCCESS;
    }

    out.failure(&error);
    exit_code(error.code)
}

/// Reports a command line that did not parse, or prints the help that it asked for.
pub(crate) fn usage(problem: &clap::Error) -> ExitCode {
    let is_help = !problem.use_stderr();
    if is_help {
        let _ = problem.print();
        return ExitCode::SUCCESS;
    }

    let out = Output::new(asks_for_json());
    if let Some(error) = value_error(problem).or_else(|| guessed_command(problem)) {
        return report(&out, Err(error));
    }

    let _ = problem.print();
    let error = Code::Invalid.error(summary(problem));
    out.failure_document(&error);
    startup::report_end(&Err(error));
    exit_code(Code::Invalid)
}

/// The exit code for a kind of failure.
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

/// The [`status`], except that a service with a wrong setting must not be restarted for ever.
fn exit_code(code: Code) -> ExitCode {
    if status(code) == status(Code::Invalid) && startup::is_service() {
        return manager().status_for_no_restart().into();
    }
    status(code).into()
}

/// Looks for the flag in the raw arguments, since they did not parse.
fn asks_for_json() -> bool {
    let words: Vec<_> = std::env::args_os()
        .take_while(|word| word != "--")
        .collect();
    let in_one_word = words
        .iter()
        .any(|word| word == "--json" || word == "--format=json");
    let in_two_words = words.windows(2).any(|pair| pair == ["--format", "json"]);
    in_one_word || in_two_words
}

/// The error with which one of termlink's own parsers refused a value, under the name of its flag.
fn value_error(problem: &clap::Error) -> Option<Error> {
    let error = problem.source()?.downcast_ref::<Error>()?;
    let flag = problem
        .get(ContextKind::InvalidArg)
        .map(ToString::to_string);
    Some(error.clone().context(flag.unwrap_or_default()))
}

/// The error for a command that does not exist, if it is clear what the user was looking for.
fn guessed_command(problem: &clap::Error) -> Option<Error> {
    let guess = problem.get(ContextKind::InvalidSubcommand)?.to_string();
    if problem.kind() != ErrorKind::InvalidSubcommand {
        return None;
    }

    let words: Vec<_> = std::env::args_os().collect();
    let [group, _] = words.array_windows().find(|[_, word]| *word == *guess)?;
    let in_group = format!("{} {guess}", group.display());
    let advice = help::meant_by(&in_group).or_else(|| help::meant_by(&guess))?;
    Some(
        Code::Invalid
            .error(format!("there is no command `{guess}` here"))
            .hint(advice),
    )
}

/// The first paragraph of clap's message, on one line.
pub(crate) fn summary(problem: &clap::Error) -> String {
    if problem.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        return "a command is missing".to_owned();
    }

    let text = problem.to_string();
    let paragraph = text.split("\n\n").next().unwrap_or_default();
    let cause = paragraph.trim_start_matches("error: ");
    cause.split_whitespace().collect::<Vec<_>>().join(" ")
}
