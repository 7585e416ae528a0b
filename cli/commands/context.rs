//! What every command starts from: the global options, the hub, and who is running it.

use std::io::IsTerminal;
use std::time::Duration;

use clap::parser::ValueSource;
use termlink_client::{Address, Client, Code, Error, Home, Membership, Name, Result, Timeout};
use termlink_host::agent::caller::{Caller, Selection};
use termlink_host::agent::enclosing;
use termlink_host::variables;
use tokio::time::{Instant, sleep_until};

use super::traits::Traits;
use crate::app::connection::connect;
use crate::app::output::{Output, warn};
use crate::app::reader::Reader;
use crate::app::render::joined;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Global options")]
pub(crate) struct Options {
    /// Print one JSON document, or for a stream one message a line
    #[arg(long, global = true, overrides_with = "json")]
    json: bool,
    /// `json` is the same as --json
    #[arg(long, global = true, value_parser = ["text", "json"], hide = true)]
    format: Option<String>,
    /// Act as this agent, or with @HOST as the person
    #[arg(long = "as", global = true, value_name = "NAME", env = variables::AGENT, hide_env_values = true)]
    who: Option<String>,
    /// Use this one of several joined hubs: its label, fingerprint or address
    #[arg(long, global = true, env = variables::HUB, hide_env_values = true)]
    pub(crate) hub: Option<String>,
    /// End the command after this long [default: 15s for each answer, no limit for a wait or tail]
    #[arg(long, global = true, value_name = "DURATION", value_parser = crate::app::input::duration, env = variables::TIMEOUT, hide_env_values = true)]
    pub(crate) timeout: Option<Duration>,
    /// Send a message, brief, note or file even if it holds a credential
    #[arg(long, global = true)]
    allow_secret: bool,
    /// Set on the background half of a `--detach`, to the process that it belongs to.
    #[arg(long, hide = true)]
    pub(crate) detached_for: Option<u32>,
    #[arg(skip)]
    pub(crate) given: Given,
}

/// Which options stand on the command line, and do not come from the environment.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Given {
    pub(crate) identity: bool,
    pub(crate) hub: bool,
    pub(crate) timeout: bool,
}

impl Given {
    pub(crate) fn of(matches: &clap::ArgMatches) -> Self {
        let is_given = |id| matches.value_source(id) == Some(ValueSource::CommandLine);
        Self {
            identity: is_given("who"),
            hub: is_given("hub"),
            timeout: is_given("timeout"),
        }
    }
}

impl Options {
    /// The flags that a suggested command needs in order to act as this one did.
    pub(crate) fn repeated(&self) -> String {
        let given = |flag: &str, value: &Option<String>, variable| {
            let value = value
                .as_ref()
                .filter(|value| std::env::var(variable).as_ref() != Ok(value));
            value
                .map(|value| format!(" {flag} {value}"))
                .unwrap_or_default()
        };
        given("--as", &self.who, variables::AGENT) + &given("--hub", &self.hub, variables::HUB)
    }

    pub(crate) fn wants_json(&self) -> bool {
        self.json || self.format.as_deref() == Some("json") || self.detached_for.is_some()
    }
}

pub(crate) struct Context<'a> {
    pub(crate) options: Options,
    pub(crate) out: &'a Output,
    pub(crate) home: Home,
    /// Whether the command only reads.
    pub(crate) only_reads: bool,
    /// When `--timeout` runs out.
    deadline: Option<Instant>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(options: Options, traits: Traits, out: &'a Output) -> Result<Self> {
        let deadline = options.timeout.map(|limit| Instant::now() + limit);
        let timeout = deadline.map(Timeout::Until).unwrap_or_default();
        let mut home = Home::from_env()?
            .with_timeout(timeout)
            .with_job_context(variables::job_context());
        if options.allow_secret || traits.allows_secrets {
            home = home.allowing_secrets();
        }
        Ok(Self {
            options,
            out,
            home,
            only_reads: traits.only_reads,
            deadline,
        })
    }

    pub(crate) fn selection(&self) -> Selection {
        Selection {
            home: self.home.clone(),
            hub: self.options.hub.clone(),
            identity: self.options.who.clone(),
        }
    }

    pub(crate) fn hub(&self) -> Result<Membership> {
        self.selection().hub()
    }

    /// The identity that `--as` or the environment names, if either does.
    pub(crate) fn named(&self, hub: &Membership) -> Result<Option<Address>> {
        self.selection().named(hub)
    }

    /// Fails if `--as` names anyone but the agent that this command puts online.
    pub(crate) fn require_identity(&self, hub: &Membership, name: &Name) -> Result<()> {
        if self.options.given.identity
            && let Some(named) = self.named(hub)?
            && named.agent.as_ref() != Some(name)
        {
            return Err(Code::Invalid
                .error(format!(
                    "this command acts as {name}, so it cannot act as {named}"
                ))
                .hint("Leave out `--as`; `--name` says which agent goes online."));
        }
        Ok(())
    }

    /// Fails under an agent's session. `action` is what only a person may do, such as "approve a
    /// request".
    pub(crate) fn require_person(&self, action: &str) -> Result<()> {
        let Some(agent) = enclosing::agent(&self.home)? else {
            return Ok(());
        };

        Err(Code::Forbidden
            .error(format!(
                "only a person may {action}, and this command runs under the session of {agent}"
            ))
            .hint("Nothing was changed. Ask your user to run it in a terminal of their own."))
    }

    /// Returns when the flag `--timeout` ends a session. The variable is meant for short commands.
    pub(crate) async fn time_limit(&self) -> Error {
        match self.deadline.filter(|_| self.options.given.timeout) {
            Some(deadline) => sleep_until(deadline).await,
            None => std::future::pending().await,
        }
        Code::TimedOut
            .error("the session has ended, because `--timeout` ran out")
            .hint("Leave out `--timeout` to stay online.")
    }

    /// Who runs this command, with a warning if several sessions fit.
    pub(crate) fn caller(&self, hub: &Membership) -> Result<Caller> {
        let caller = self.selection().caller(hub)?;
        if !caller.tied.is_empty() {
            warn(format_args!(
                "cannot tell which of the sessions {} runs this command, so it acts as {}; set {} to one of them",
                joined(caller.tied.iter().map(|session| &session.name)),
                hub.address(None),
                variables::AGENT
            ));
        }
        Ok(caller)
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        let hub = self.hub()?;
        let agent = self.caller(&hub)?.agent;
        let hub = self.for_author(hub, agent.as_ref())?;
        self.connect_as(&hub, agent).await
    }

    /// The hub, set up to mark what is sent as the person from under an agent's session.
    pub(crate) fn for_author(&self, hub: Membership, agent: Option<&Name>) -> Result<Membership> {
        if agent.is_some() || self.only_reads {
            return Ok(hub);
        }
        Ok(hub.via_agent(enclosing::agent(&self.home)?))
    }

    /// Connects for reading something that need not be the caller's own.
    pub(crate) async fn reader(&self) -> Result<Reader> {
        let hub = self.hub()?;
        Reader::connect(&hub, self.caller(&hub)?.agent).await
    }

    /// Like [`caller`](Self::caller), and tells a script if its message will not be an agent's.
    pub(crate) fn sender(&self, hub: &Membership) -> Result<Option<Name>> {
        let caller = self.caller(hub)?;
        let is_at_terminal = std::io::stdin().is_terminal() || std::io::stderr().is_terminal();
        if caller.by_default && !is_at_terminal {
            warn(format_args!(
                "no session fits this process or directory, so this is sent as the host, {}; \
                 set {} or use --as to send as an agent",
                hub.address(None),
                variables::AGENT
            ));
        }
        Ok(caller.agent)
    }

    /// Connects for managing the hub: as the person, unless an identity is named.
    pub(crate) async fn connect_to_manage(&self) -> Result<Client> {
        let hub = self.hub()?;
        let agent = self.named(&hub)?.and_then(|address| address.agent);
        self.connect_as(&hub, agent).await
    }

    /// Connects as `agent`. A new one is enrolled, unless the command only reads.
    pub(crate) async fn connect_as(&self, hub: &Membership, agent: Option<Name>) -> Result<Client> {
        if self.only_reads {
            Reader::connect(hub, agent).await?.of_own_data()
        } else {
            connect(hub, agent).await
        }
    }
}

/// What this machine would like to be called.
pub(crate) fn machine_name() -> Result<Name> {
    let system = rustix::system::uname();
    let full = system.nodename().to_string_lossy();
    Name::from_lossy(full.split('.').next().unwrap_or_default()).map_or_else(|| "host".parse(), Ok)
}
