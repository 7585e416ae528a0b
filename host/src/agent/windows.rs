//! Telling apart the windows of a harness whose sessions all run in one shared server.
//!
//! The server's children know their session's id, but they descend from the first window that was
//! opened, and have its environment. Nothing says which window shows which session. So the window
//! is worked out once, when its user has just typed the session's first prompt, and is remembered.

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::files::{self, IoContext};
use termlink_client::{Home, Result};

use crate::harness::{Harness, Role};
use crate::sys::detach;
use crate::sys::process::{self, Details, Process};
use crate::sys::tmux::Pane;
use crate::variables;

/// The window that shows a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Window {
    pub(super) process: Anchor,
    server: Anchor,
    /// The variables in which the window differs from the server.
    pub(super) differences: BTreeMap<String, Difference>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Difference {
    in_server: Option<String>,
    pub(super) in_window: Option<String>,
}

/// The window that a session was last shown in. It may have been closed since.
pub(super) fn remembered(home: &Home, session: &str) -> Option<Window> {
    load(home).remove(session)
}

/// Finds the window in which `session` has just been prompted, and remembers it.
pub(super) fn bind(
    home: &Home,
    harness: Harness,
    server: &Process,
    session: &str,
    dir: &Path,
) -> Result<Option<Window>> {
    let _lock = files::lock_dir(home.path())?;
    let mut known = load(home);

    let created = harness.adapter().session_created(session);
    let best = open_windows(harness, server)
        .into_iter()
        .max_by_key(|(window, details)| {
            let is_free = known.values().all(|other| other.process != window.process);
            let rank = Rank::of(details, dir, is_free, created, SystemTime::now());
            (rank, window.process.pid)
        });
    let Some((window, _)) = best else {
        return Ok(None);
    };

    known.retain(|_, other| process::is_alive(&other.server));
    known.insert(session.to_owned(), window.clone());
    files::write_json(&path(home), &known)?;
    Ok(Some(window))
}

/// The server's windows that were opened in `dir`.
pub(super) fn in_directory(harness: Harness, server: &Process, dir: &Path) -> Vec<Window> {
    let mut windows = open_windows(harness, server);
    windows.retain(|(_, details)| details.cwd.as_deref() == Some(dir));
    windows.into_iter().map(|(window, _)| window).collect()
}

/// The processes that this command runs for, nearest first. These are its ancestors, except that
/// above a shared server they go on with the window of the command's own session.
pub fn lineage(home: &Home) -> Vec<Process> {
    let mut lineage = Vec::new();
    for process in Process::ancestors() {
        let role = Harness::of(&process).map(|harness| harness.adapter().role(&process));
        if role == Some(Role::Server) {
            let window = own_window(home).and_then(|window| Process::at(&window.process));
            match window {
                Some(window) => lineage.extend(window.lineage()),
                None => lineage.push(process),
            }
            break;
        }
        lineage.push(process);
    }
    lineage
}

/// If this command has inherited another window's variables, starts it again with its own window's.
pub fn adopt_environment(home: &Home) -> Result<()> {
    let Some(window) = own_window(home) else {
        return Ok(());
    };

    // A value that the command was given on purpose is not the server's, and stays.
    let mut inherited = window.differences;
    inherited.retain(|name, difference| variables::get(name) == difference.in_server);
    if inherited.is_empty() {
        return Ok(());
    }

    let program = detach::this_program()?;
    let mut command = Command::new(&program);
    command.args(std::env::args_os().skip(1));
    for (name, difference) in inherited {
        match difference.in_window {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    Err(command.exec()).at(&program)
}

/// How well a window fits a session that has just been prompted. The fields count in this order.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    was_just_typed_in: bool,
    is_in_directory: bool,
    /// It shows no other session. One that does may still have moved on to a new one.
    is_free: bool,
    /// A window makes its session as it starts, so the last to start before that fits best.
    started_before_session: Option<SystemTime>,
}

impl Rank {
    fn of(
        window: &Details,
        dir: &Path,
        is_free: bool,
        session_created: Option<SystemTime>,
        now: SystemTime,
    ) -> Self {
        let is_earlier = |started: &SystemTime| Some(*started) <= session_created;
        Self {
            was_just_typed_in: window.had_input_since(now),
            is_in_directory: window.cwd.as_deref() == Some(dir),
            is_free,
            started_before_session: window.started.filter(is_earlier),
        }
    }
}

fn open_windows(harness: Harness, server: &Process) -> Vec<(Window, Details)> {
    let adapter = harness.adapter();
    let server_environment = server.details().environment;
    let value = |environment: &BTreeMap<String, String>, name: &str| {
        environment
            .get(name)
            .filter(|value| !value.is_empty())
            .cloned()
    };

    let mut windows = Vec::new();
    for process in Process::all() {
        if Harness::of(&process) != Some(harness) || !adapter.may_be_window(&process, server) {
            continue;
        }

        // A window with other settings, or of another user, belongs to another server.
        let details = process.details();
        let agrees =
            |name: &&str| value(&details.environment, name) == value(&server_environment, name);
        if !adapter
            .config_variables()
            .iter()
            .chain(&["HOME"])
            .all(agrees)
        {
            continue;
        }

        let mut differences = BTreeMap::new();
        let own = [variables::AGENT, variables::HUB, variables::WORMHOLE];
        for name in own
            .into_iter()
            .chain(Pane::VARIABLES)
            .filter(|name| !agrees(name))
        {
            let difference = Difference {
                in_server: value(&server_environment, name),
                in_window: value(&details.environment, name),
            };
            differences.insert(name.to_owned(), difference);
        }

        let window = Window {
            process: process.anchor,
            server: server.anchor.clone(),
            differences,
        };
        windows.push((window, details));
    }
    windows
}

/// The window of the session that this shell command runs in.
fn own_window(home: &Home) -> Option<Window> {
    Harness::all()
        .filter_map(|harness| variables::get(harness.adapter().session_id_variable()?))
        .find_map(|session| remembered(home, &session))
}

/// The windows by their sessions' ids. They matter only while their server runs, so a damaged
/// file is no loss.
fn load(home: &Home) -> BTreeMap<String, Window> {
    files::read_json(&path(home))
        .ok()
        .flatten()
        .unwrap_or_default()
}

fn path(home: &Home) -> PathBuf {
    home.path().join("windows.json")
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, UNIX_EPOCH};

    use super::*;

    fn at(seconds: u64) -> SystemTime {
        UNIX_EPOCH + Duration::from_secs(seconds)
    }

    /// The rank at second 100, for a session that was made at second 50.
    fn rank(started: u64, last_input: u64, is_free: bool) -> Rank {
        let window = Details {
            started: Some(at(started)),
            last_input: Some(at(last_input)),
            ..Details::default()
        };
        Rank::of(&window, Path::new("/app"), is_free, Some(at(50)), at(100))
    }

    #[test]
    fn the_window_that_was_typed_in_wins_even_if_it_showed_another_session() {
        assert!(rank(10, 99, false) > rank(49, 49, true));
    }

    #[test]
    fn among_equals_the_last_to_start_before_the_session_wins() {
        assert!(rank(49, 99, true) > rank(10, 99, true));
        assert!(rank(10, 99, true) > rank(60, 99, true));
    }
}
