//! What every command starts from: the global options, the hub, and who is running it.

use std::io::IsTerminal;
use std::time::Duration;

use termlink_client::{Address, Client, Code, Home, Membership, Name, Patience, Result};

use crate::agent::sessions::{self, LocalSession};
use crate::connection::connect;
use crate::harness::names;
use crate::sys::process::Process;
use crate::ui::output::{Output, warn};
use crate::ui::render::joined;

pub(crate) const AGENT_VARIABLE: &str = "TERMLINK_AGENT_ID";
pub(crate) const HUB_VARIABLE: &str = "TERMLINK_HUB";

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
    #[arg(long = "as", global = true, value_name = "NAME", env = AGENT_VARIABLE, hide_env_values = true)]
    who: Option<String>,
    /// Use this one of several joined hubs: its label, fingerprint or address
    #[arg(long, global = true, env = HUB_VARIABLE, hide_env_values = true)]
    pub(crate) hub: Option<String>,
    /// End the command after this long [default: 15s for each answer, no limit for a wait or tail]
    #[arg(long, global = true, value_name = "DURATION", value_parser = crate::ui::input::duration, env = "TERMLINK_TIMEOUT", hide_env_values = true)]
    pub(crate) timeout: Option<Duration>,
    /// Set on the background half of a `--detach`, to the process that it belongs to.
    #[arg(long, hide = true)]
    pub(crate) detached_for: Option<u32>,
}

impl Options {
    /// The flags that a suggested command needs in order to act as this one did.
    pub(crate) fn repeated(&self) -> String {
        let given = |flag: &str, value: &Option<String>, variable| {
            let value =
                value.as_ref().filter(|value| std::env::var(variable).as_ref() != Ok(value));
            value.map(|value| format!(" {flag} {value}")).unwrap_or_default()
        };
        given("--as", &self.who, AGENT_VARIABLE) + &given("--hub", &self.hub, HUB_VARIABLE)
    }

    pub(crate) fn wants_json(&self) -> bool {
        self.json || self.format.as_deref() == Some("json") || self.detached_for.is_some()
    }
}

pub(crate) struct Context<'a> {
    pub(crate) options: Options,
    pub(crate) out: &'a Output,
    pub(crate) home: Home,
}

/// Who runs a command.
pub(crate) struct Caller {
    /// None for the person at the host.
    pub(crate) agent: Option<Name>,
    /// Whether it is the person only because nothing else fitted.
    by_default: bool,
    /// The sessions that fitted equally well, if several did.
    pub(crate) tied: Vec<LocalSession>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(options: Options, out: &'a Output) -> Result<Self> {
        let until = |limit| Patience::Until(tokio::time::Instant::now() + limit);
        let home = Home::from_env()?.with_patience(options.timeout.map(until).unwrap_or_default());
        Ok(Self { options, out, home })
    }

    pub(crate) fn hub(&self) -> Result<Membership> {
        self.home.hub(self.options.hub.as_deref().filter(|which| !which.is_empty()))
    }

    /// The identity that `--as` or the environment names, if either does.
    pub(crate) fn named(&self, hub: &Membership) -> Result<Option<Address>> {
        let Some(text) = self.options.who.as_deref().filter(|text| !text.is_empty()) else {
            return Ok(None);
        };
        let host = &hub.profile.host;
        let parsed = if text.contains('@') {
            text.parse()
        } else {
            text.parse().map(|name| hub.address(Some(&name)))
        };
        let address: Address =
            parsed.map_err(|error| error.context(format!("--as or {AGENT_VARIABLE}")))?;
        if address.host != *host {
            return Err(Code::Forbidden
                .error(format!("cannot act as {address}: this host is {host}"))
                .hint(format!("Name an agent of this host, or @{host} for its person.")));
        }
        Ok(Some(address))
    }

    /// Works out who runs this command. It never guesses an agent.
    pub(crate) fn caller(&self, hub: &Membership) -> Result<Caller> {
        if let Some(Address { agent, .. }) = self.named(hub)? {
            return Ok(Caller { agent, by_default: false, tied: Vec::new() });
        }
        // Someone typing in an agent's directory is not that agent.
        let cwd = sessions::working_directory().ok().filter(|_| !std::io::stdin().is_terminal());
        let ancestors = Process::ancestors().map(|process| process.anchor);
        let fits = sessions::best_fit(sessions::live(hub)?, ancestors, cwd.as_deref());
        if fits.len() != 1
            && let Some(name) = names::from_environment(hub)?
        {
            return Ok(Caller { agent: Some(name), by_default: false, tied: Vec::new() });
        }
        if let [only] = fits.as_slice() {
            return Ok(Caller {
                agent: Some(only.name.clone()),
                by_default: false,
                tied: Vec::new(),
            });
        }
        if !fits.is_empty() {
            warn(format_args!(
                "the sessions {} fit equally well, so this acts as {}; set {AGENT_VARIABLE} to one of them",
                joined(fits.iter().map(|session| &session.name)),
                hub.address(None)
            ));
        }
        Ok(Caller { agent: None, by_default: fits.is_empty(), tied: fits })
    }

    pub(crate) async fn connect(&self) -> Result<Client> {
        let hub = self.hub()?;
        connect(&hub, self.caller(&hub)?.agent).await
    }

    /// Like [`caller`](Self::caller), and tells a script if its message will not be an agent's.
    pub(crate) fn sender(&self, hub: &Membership) -> Result<Option<Name>> {
        let caller = self.caller(hub)?;
        if caller.by_default && !std::io::stdin().is_terminal() {
            warn(format_args!(
                "no session fits this process or directory, so this is sent as the host, {}; \
                 set {AGENT_VARIABLE} or use --as to send as an agent",
                hub.address(None)
            ));
        }
        Ok(caller.agent)
    }

    /// Connects for managing the hub: as the person, unless an identity is named.
    pub(crate) async fn connect_to_manage(&self) -> Result<Client> {
        let hub = self.hub()?;
        connect(&hub, self.named(&hub)?.and_then(|address| address.agent)).await
    }
}

/// The variables with which a child's termlink commands act as `agent` on `hub`.
pub(crate) fn acting_as(hub: &Membership, agent: impl ToString) -> [(&'static str, String); 2] {
    [(AGENT_VARIABLE, agent.to_string()), (HUB_VARIABLE, hub.profile.label.to_string())]
}

/// What this machine would like to be called.
pub(crate) fn machine_name() -> Result<Name> {
    let system = rustix::system::uname();
    let full = system.nodename().to_string_lossy();
    Name::from_lossy(full.split('.').next().unwrap_or_default()).map_or_else(|| "host".parse(), Ok)
}
