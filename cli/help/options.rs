//! Telling the user of a global option that means nothing to the command.
//!
//! It is a warning and no error, because scripts give the same options to all their commands.

use clap::ArgMatches;

use crate::context::Options;
use crate::ui::output::warn;

pub(crate) fn warn_of_unused_options(matches: &ArgMatches, options: &Options) {
    let levels = std::iter::successors(matches.subcommand(), |(_, below)| below.subcommand());
    let command = levels.map(|(name, _)| name).collect::<Vec<_>>().join(" ");
    let is_in = |commands: &[&str]| commands.contains(&command.as_str());

    let given = options.given;
    let is_local = is_in(LOCAL);
    for (flag, is_unused) in [
        ("--as", given.identity && (is_local || is_in(AS_THE_HOST))),
        ("--hub", given.hub && (is_local || is_in(OWN_HUB))),
        ("--timeout", given.timeout && (is_local || is_in(NO_WAIT))),
    ] {
        if is_unused {
            warn(format_args!("{flag} has no effect on `termlink {command}`"));
        }
    }

    if given.timeout && is_in(LONG_RUNNING) {
        warn(format_args!(
            "--timeout does not end `termlink {command}`, which runs until it is stopped"
        ));
    }
}

/// The commands that work on this machine alone, and as no one.
const LOCAL: &[&str] = &[
    "completions",
    "hub backup",
    "hub check",
    "hub default",
    "hub list",
    "hub migrate",
    "hub restore",
    "man",
    "service list",
    "service remove",
    "skill list",
];
/// The commands that act for the whole host.
const AS_THE_HOST: &[&str] = &[
    "bench",
    "channel verify",
    "demo",
    "gateway start",
    "gateway token",
    "hub restart",
    "hub set-url",
    "hub start",
    "hub status",
    "hub stop",
    "join",
    "leave",
    "outbox",
    "outbox drop",
    "outbox flush",
    "outbox list",
    "outbox retry",
    "setup",
    "unregister",
];
/// The commands that have their hub from elsewhere.
const OWN_HUB: &[&str] = &[
    "channel verify",
    "demo",
    "hub restart",
    "hub start",
    "hub stop",
    "join",
];
const NO_WAIT: &[&str] = &[
    "channel verify",
    "demo",
    "outbox",
    "outbox drop",
    "outbox list",
    "setup",
    "whoami",
];
const LONG_RUNNING: &[&str] = &[
    "console",
    "gateway start",
    "hub start",
    "mcp",
    "notify",
    "worker",
];

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_listed_command_exists() {
        let root = crate::Cli::command();
        for path in [LOCAL, AS_THE_HOST, OWN_HUB, NO_WAIT, LONG_RUNNING].concat() {
            let found = path
                .split(' ')
                .try_fold(&root, |command, name| command.find_subcommand(name));
            assert!(found.is_some(), "{path}");
        }
    }
}
