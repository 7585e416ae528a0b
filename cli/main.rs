//! The `termlink` command.

mod commands;
mod connection;
mod context;
mod detach;
mod exit;
mod input;
mod logging;
mod output;
mod process;
#[cfg(test)]
mod reference;
mod render;
mod sessions;
mod signals;

use std::process::ExitCode;

use clap::Parser;
use termlink_client::{Code, Result};

use crate::commands::Args as Command;
use crate::context::{Context, Options};
use crate::output::Output;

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

fn main() -> ExitCode {
    let Cli { command, options } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::usage(&error),
    };
    let out = Output::new(options.wants_json());
    let result = run(command, options, &out);
    exit::report(&out, result)
}

fn run(command: Command, options: Options, out: &Output) -> Result<()> {
    logging::start(command.is_server());
    // Most commands live for milliseconds, and would only pay for starting threads.
    let mut runtime = match command.is_server() {
        true => tokio::runtime::Builder::new_multi_thread(),
        false => tokio::runtime::Builder::new_current_thread(),
    };
    let runtime =
        runtime.enable_all().build().map_err(|error| Code::Other.error(error.to_string()))?;
    let result = runtime.block_on(command.run(&Context::new(options, out)?));
    // A read of stdin or a name look-up may never return.
    runtime.shutdown_background();
    result
}
