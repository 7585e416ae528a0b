//! Whether a command runs under an agent's session, whoever it says that it acts as.
//!
//! An agent can read its person's key, so this guards against accidents, and not against intent.

use termlink_client::{Address, Home, Membership, Name, Result};

use super::{names, sessions, windows};
use crate::harness::Harness;
use crate::sys::process::Process;
use crate::variables;

/// The name of the agent that this command runs under, or else that of its harness.
///
/// A session that only shares the command's directory does not count, since its person may work
/// there too.
pub fn agent(home: &Home) -> Result<Option<String>> {
    if let Some(name) = named_in_environment() {
        return Ok(Some(name.to_string()));
    }

    // Each pane of tmux is a terminal of its own, whoever has started the server.
    let lineage: Vec<_> = windows::lineage(home)
        .into_iter()
        .take_while(|process| !process.program().starts_with("tmux"))
        .collect();
    for hub in home.hubs()? {
        if let Some(name) = session_on(&hub, &lineage)? {
            return Ok(Some(name.to_string()));
        }
    }

    let harness = lineage.iter().find_map(own_harness);
    if let Some(harness) = harness.or_else(Harness::from_environment) {
        return Ok(Some(harness.to_string()));
    }
    Ok(variables::get(variables::JOB).map(|_| "worker".to_owned()))
}

fn named_in_environment() -> Option<Name> {
    let text = variables::get(variables::AGENT)?;
    match text.parse::<Address>() {
        Ok(address) if text.contains('@') => address.agent,
        _ => text.parse().ok(),
    }
}

/// The live session whose anchor is nearest in `lineage`, or that the environment names.
fn session_on(hub: &Membership, lineage: &[Process]) -> Result<Option<Name>> {
    let live = sessions::live(hub)?;
    for process in lineage {
        if let Some(session) = live.iter().find(|it| it.anchor == process.anchor) {
            return Ok(Some(session.name.clone()));
        }
    }
    names::from_environment(hub)
}

/// The harness that `process` runs, unless it has another `HOME`. The command then runs in a world
/// of its own, as the tests that an agent starts do.
fn own_harness(process: &Process) -> Option<Harness> {
    let harness = Harness::of(process)?;
    let its_home = process.details().environment.remove("HOME");
    let is_elsewhere = its_home
        .zip(variables::get("HOME"))
        .is_some_and(|(its, ours)| its != ours);
    (!is_elsewhere).then_some(harness)
}
