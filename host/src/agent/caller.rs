//! Which hub a command uses, and who it acts as there.

use termlink_client::{Address, Code, Home, Membership, Name, Result};

use super::instance::Instance;
use super::sessions::{self, LocalSession};
use super::{names, windows};
use crate::harness::Harness;
use crate::sys::process::Process;
use crate::variables;

/// The hub and the identity that the flags or the environment name.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The directory of this host's keys and state.
    pub home: Home,
    /// A joined hub's label, fingerprint or address.
    pub hub: Option<String>,
    /// The agent to act as, or `@HOST` for the person.
    pub identity: Option<String>,
}

impl Selection {
    /// The hub that was named, or else the default one.
    pub fn hub(&self) -> Result<Membership> {
        self.home
            .hub(self.hub.as_deref().filter(|which| !which.is_empty()))
    }

    /// The identity that `--as` or the environment names, if either does.
    pub fn named(&self, hub: &Membership) -> Result<Option<Address>> {
        let Some(text) = self.identity.as_deref().filter(|text| !text.is_empty()) else {
            return Ok(None);
        };

        let parsed = if text.contains('@') {
            text.parse()
        } else {
            text.parse().map(|name| hub.address(Some(&name)))
        };
        let address: Address =
            parsed.map_err(|error| error.context(format!("--as or {}", variables::AGENT)))?;

        let host = &hub.profile.host;
        if address.host != *host {
            return Err(Code::Forbidden
                .error(format!("cannot act as {address}: this host is {host}"))
                .hint(format!(
                    "Name an agent of this host, or @{host} for its person."
                )));
        }
        Ok(Some(address))
    }

    /// Works out who runs this command. It never guesses an agent.
    pub fn caller(&self, hub: &Membership) -> Result<Caller> {
        if let Some(address) = self.named(hub)? {
            return Ok(Caller::known(address.agent));
        }

        let live = sessions::live(hub)?;
        if live.is_empty() {
            return Ok(Caller {
                agent: None,
                by_default: true,
                tied: Vec::new(),
            });
        }

        let cwd = sessions::working_directory().ok();
        let lineage: Vec<_> = windows::lineage(&self.home)
            .into_iter()
            .map(|process| process.anchor)
            .collect();
        let fits = sessions::best_fit(live, &lineage, cwd.as_deref());

        let is_certain = matches!(&fits[..], [only] if lineage.contains(&only.anchor));
        if !is_certain && let Some(name) = names::from_environment(hub)? {
            return Ok(Caller::known(Some(name)));
        }
        if let [only] = &fits[..] {
            return Ok(Caller::known(Some(only.name.clone())));
        }
        Ok(Caller {
            agent: None,
            by_default: fits.is_empty(),
            tied: fits,
        })
    }

    /// The same selection, as the environment of `instance` would have made it.
    pub(super) fn for_instance(&self, instance: &Instance) -> Self {
        let corrected = |given: &Option<String>, variable| {
            let is_from_flag = *given != std::env::var(variable).ok();
            if is_from_flag {
                given.clone()
            } else {
                instance.variable(variable)
            }
        };
        Self {
            home: self.home.clone(),
            hub: corrected(&self.hub, variables::HUB),
            identity: corrected(&self.identity, variables::AGENT),
        }
    }
}

/// Who runs a command.
pub struct Caller {
    /// None for the person at the host.
    pub agent: Option<Name>,
    /// Whether it is the person only because nothing else fitted.
    pub by_default: bool,
    /// The sessions that fitted equally well, if several did.
    pub tied: Vec<LocalSession>,
}

impl Caller {
    fn known(agent: Option<Name>) -> Self {
        Self {
            agent,
            by_default: false,
            tied: Vec::new(),
        }
    }
}

/// What a detached session belongs to: the nearest harness, or else the calling shell.
pub fn detached_anchor(lineage: &[Process]) -> Option<&Process> {
    let harness = lineage
        .iter()
        .find(|process| Harness::of(process).is_some());
    harness.or_else(|| lineage.iter().find(|process| !process.is_wrapper()))
}

/// The agent that runs this command: the nearest harness in its pane, or else the program that
/// started the command.
pub fn agent_process(home: &Home) -> Result<Process> {
    let harness = windows::lineage(home)
        .into_iter()
        .take_while(|process| !process.program().starts_with("tmux"))
        .find(|process| Harness::of(process).is_some());

    match harness {
        Some(harness) => Ok(harness),
        None => Ok(Process::starter()?.outside_subshells()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detached_session_belongs_to_the_harness_or_else_the_shell() {
        let anchor_of = |lines: &[&str]| {
            let lineage: Vec<_> = (1..)
                .zip(lines)
                .map(|(pid, line)| Process::example(pid, line))
                .collect();
            detached_anchor(&lineage).map(|process| process.anchor.pid)
        };

        assert_eq!(
            anchor_of(&["bash -c x", "node /opt/bin/gemini.js", "claude", "-zsh"]),
            Some(2)
        );
        assert_eq!(anchor_of(&["timeout 5", "-zsh", "tmux"]), Some(2));
        assert_eq!(anchor_of(&["bash", "vim claude"]), Some(1));
    }
}
