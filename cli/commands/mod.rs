//! A file for each command. Its `Args` are its flags, and their doc comments are its help.

/// Declares a group of commands, each with the module that runs it.
macro_rules! commands {
    ($($(#[$attribute:meta])* $variant:ident => $module:ident,)+) => {
        #[derive(Debug, clap::Subcommand)]
        #[allow(clippy::large_enum_variant, reason = "a process has one")]
        pub(crate) enum Args {
            $($(#[$attribute])* $variant($module::Args),)+
        }

        impl Args {
            /// Adds to `group` only the command that `words` begin with, if they name one.
            pub(crate) fn describe(group: clap::Command, words: &[std::ffi::OsString]) -> Option<clap::Command> {
                #[allow(unused_imports, reason = "few groups hold both kinds")]
                use crate::commands::{DescribeCommand, DescribeEnum};
                let (word, rest) = words.split_first()?;
                let name = word.to_str().filter(|name| <Self as clap::Subcommand>::has_subcommand(name))?;
                $(if name.replace('-', "").eq_ignore_ascii_case(stringify!($variant)) {
                    let command = clap::Command::new(name.to_owned());
                    return Some(group.subcommand($module::Args::describe(command, rest)?));
                })+
                None
            }

            pub(crate) fn traits(&self) -> crate::commands::traits::Traits {
                #[allow(unused_imports, reason = "every command of a group may state its own")]
                use crate::commands::traits::DefaultTraits;
                match self {
                    $(Self::$variant(args) => args.traits(),)+
                }
            }

            pub(crate) async fn run(self, cx: &crate::commands::context::Context<'_>) -> termlink_client::Result<()> {
                match self {
                    $(Self::$variant(args) => Box::pin(args.run(cx)).await,)+
                }
            }
        }
    };
}

mod agent;
mod bench;
mod channel;
mod claim;
mod completions;
mod confirm;
mod console;
pub(crate) mod context;
mod demo;
pub(crate) mod discover;
mod doctor;
pub(crate) mod exit;
mod gateway;
mod handoff;
mod harness_flags;
pub(crate) mod help;
mod hold;
pub(crate) mod hook;
mod hub;
mod identity;
mod job;
mod join;
mod leave;
mod log;
mod man;
mod mcp;
mod notify;
mod outbox;
mod owner;
#[cfg(test)]
mod reference;
mod register;
mod search;
pub(crate) mod sending;
mod service;
mod setup;
mod skill;
mod status;
mod supervise;
pub(crate) mod traits;
mod trust;
mod unregister;
mod whoami;
mod worker;
mod wormhole;

use self::agent::{contact, inbox, reply};

commands! {
    Status => status,
    Inbox => inbox,
    Send => contact,
    Reply => reply,
    Demo => demo,
    /// Run a hub, and manage who belongs to it
    #[command(subcommand)]
    Hub => hub,
    Join => join,
    Leave => leave,
    Register => register,
    Unregister => unregister,
    Whoami => whoami,
    Discover => discover,
    /// Talk to other agents
    #[command(subcommand)]
    Agent => agent,
    /// Post to topics, read them and check them
    #[command(subcommand)]
    Channel => channel,
    /// Delegate work, and do what others delegate
    #[command(subcommand)]
    Job => job,
    Worker => worker,
    /// Tell other agents which files you are working on
    #[command(subcommand)]
    Claim => claim,
    /// Link your hosts, so that they act as one
    #[command(subcommand)]
    Owner => owner,
    Trust => trust,
    Log => log,
    /// Keep notes that carry work into a later session, on any host
    #[command(subcommand)]
    Handoff => handoff,
    /// Move a conversation into a fresh agent in tmux
    #[command(subcommand)]
    Wormhole => wormhole,
    Search => search,
    Console => console,
    Notify => notify,
    /// Let programs and agents without termlink use the hub over HTTP
    #[command(subcommand)]
    Gateway => gateway,
    Outbox => outbox,
    Identity => identity,
    Setup => setup,
    /// Keep a worker, a gateway or a hub running, also after a reboot
    #[command(subcommand)]
    Service => service,
    Hook => hook,
    Mcp => mcp,
    /// List and print the skills that `setup` installs
    #[command(subcommand)]
    Skill => skill,
    Doctor => doctor,
    Bench => bench,
    Completions => completions,
    Man => man,
    #[command(hide = true)]
    Hold => hold,
    #[command(hide = true)]
    Supervise => supervise,
}

impl Args {
    /// For a hub, how it logs.
    pub(crate) fn server(&self) -> Option<&crate::app::logging::Flags> {
        let Self::Hub(hub::Args::Start(start)) = self else {
            return None;
        };
        Some(&start.logging)
    }
}

/// Gives a single command the same `describe` as a group has.
trait DescribeCommand: clap::Args {
    fn describe(command: clap::Command, _: &[std::ffi::OsString]) -> Option<clap::Command> {
        Some(Self::augment_args(command))
    }
}

impl<T: clap::Args> DescribeCommand for T {}

/// The same for a few small commands that share one file.
trait DescribeEnum: clap::Subcommand {
    fn describe(command: clap::Command, _: &[std::ffi::OsString]) -> Option<clap::Command> {
        Some(Self::augment_subcommands(command).subcommand_required(true))
    }
}

impl<T: clap::Subcommand> DescribeEnum for T {}
