//! What the program must know of a command before it runs it. A command that differs from the
//! default says so in its own method `traits`.

use clap::ArgMatches;

use crate::app::output::warn;
use crate::commands::context::Given;

#[derive(Clone, Copy)]
pub(crate) struct Traits {
    /// Whether it only reads, and so must not enrol a new agent.
    pub(crate) only_reads: bool,
    /// Whether what it sends reaches no new reader, and so may hold a credential.
    pub(crate) allows_secrets: bool,
    ignored: &'static [GlobalOption],
    runs_until_stopped: bool,
}

impl Traits {
    pub(crate) const DEFAULT: Self = Self {
        only_reads: false,
        allows_secrets: false,
        ignored: &[],
        runs_until_stopped: false,
    };
    pub(crate) const READS: Self = Self {
        only_reads: true,
        ..Self::DEFAULT
    };
    /// It works on this machine alone, and as no one.
    pub(crate) const LOCAL: Self = Self::DEFAULT.ignoring(GlobalOption::ALL);

    pub(crate) const fn ignoring(mut self, options: &'static [GlobalOption]) -> Self {
        self.ignored = options;
        self
    }

    pub(crate) const fn allowing_secrets(mut self) -> Self {
        self.allows_secrets = true;
        self
    }

    pub(crate) const fn until_stopped(mut self) -> Self {
        self.runs_until_stopped = true;
        self
    }

    /// Tells the user of a global option that means nothing to the command. It is a warning and no
    /// error, because scripts give the same options to all their commands.
    pub(crate) fn warn_of_unused_options(self, matches: &ArgMatches, given: Given) {
        let levels = std::iter::successors(matches.subcommand(), |(_, below)| below.subcommand());
        let command = levels.map(|(name, _)| name).collect::<Vec<_>>().join(" ");

        for option in self.ignored {
            let (flag, is_given) = match option {
                GlobalOption::As => ("--as", given.identity),
                GlobalOption::Hub => ("--hub", given.hub),
                GlobalOption::Timeout => ("--timeout", given.timeout),
            };
            if is_given {
                warn(format_args!("{flag} has no effect on `termlink {command}`"));
            }
        }

        if given.timeout && self.runs_until_stopped {
            warn(format_args!(
                "--timeout does not end `termlink {command}`, which runs until it is stopped"
            ));
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum GlobalOption {
    As,
    Hub,
    Timeout,
}

impl GlobalOption {
    pub(crate) const ALL: &[Self] = &[Self::As, Self::Hub, Self::Timeout];
}

/// Serves a command that has no method `traits` of its own.
pub(crate) trait DefaultTraits {
    fn traits(&self) -> Traits {
        Traits::DEFAULT
    }
}

impl<T: clap::Args> DefaultTraits for T {}
