//! The `termlink` command. It has no API; Rust programs use `termlink-client`.
//!
//! It is a library so that cargo compiles it beside the hub, and not after it.

mod app;
mod commands;
mod http;
mod mcp;
mod notify;

use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser};
use termlink_client::{Code, Result};
use termlink_host::agent;

use crate::app::logging;
use crate::app::output::{self, Output};
use crate::commands::context::{Context, Given, Options};
use crate::commands::{Args as Command, exit, help};

/// A message hub for coding agents on different hosts.
///
/// To see it work, run `termlink demo`. To begin, run `termlink hub start --detach`.
#[derive(Debug, Parser)]
#[command(name = "termlink", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    options: Options,
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let (
        Cli {
            command,
            mut options,
        },
        matches,
    ) = match parse() {
        Ok(parsed) => parsed,
        // A harness takes exit 2 from a hook as an order to drop the user's prompt.
        Err(error) if error.use_stderr() && names_hook_command() => {
            let _ = error.print();
            return ExitCode::SUCCESS;
        }
        Err(error) if error.kind() == ErrorKind::DisplayVersion => return exit::usage(&error),
        // Only help needs the groups and the examples, so other commands do not pay for them.
        Err(error) => {
            return exit::usage(&help::command().try_get_matches().err().unwrap_or(error));
        }
    };

    options.given = Given::of(&matches);
    command
        .traits()
        .warn_of_unused_options(&matches, options.given);

    let out = Output::new(options.wants_json());
    let is_hook = matches!(command, Command::Hook(_));
    let result = run(command, options, &out);
    if is_hook {
        if let Err(error) = result {
            output::warn(error);
        }
        return ExitCode::SUCCESS;
    }
    exit::report(&out, result)
}

fn parse() -> Result<(Cli, ArgMatches), clap::Error> {
    // Describing every command would take longer than most of them run.
    let words: Vec<_> = std::env::args_os().skip(1).take(2).collect();
    let root = Options::augment_args(clap::Command::new("termlink"));
    let command = Command::describe(root, &words).unwrap_or_else(Cli::command);

    let matches = command.try_get_matches()?;
    Ok((Cli::from_arg_matches(&matches)?, matches))
}

/// Whether a command line that did not parse was meant for `termlink hook`.
fn names_hook_command() -> bool {
    let command = std::env::args_os()
        .skip(1)
        .find(|word| Cli::command().find_subcommand(word).is_some());
    command.is_some_and(|word| word == "hook")
}

fn run(command: Command, options: Options, out: &Output) -> Result<()> {
    // What a hook writes to stderr may reach the model.
    if !matches!(command, Command::Hook(_)) {
        logging::start(command.server());
    }

    // Most commands live for milliseconds, and would only pay for starting threads.
    let needs_threads = command.server().is_some() || matches!(command, Command::Bench(_));
    let mut runtime = if needs_threads {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let runtime = runtime
        .enable_all()
        .build()
        .map_err(|error| Code::Other.error(error.to_string()))?;

    let cx = Context::new(options, command.traits(), out)?;
    agent::windows::adopt_environment(&cx.home)?;
    let result = runtime.block_on(command.run(&cx));
    // A read of stdin or a name look-up may never return.
    runtime.shutdown_background();
    result.map_err(|error| match cx.hub() {
        Ok(hub) => app::hints::for_lost_host_key(error, &hub),
        Err(_) => error,
    })
}
