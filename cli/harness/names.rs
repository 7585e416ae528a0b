//! Which agent a harness is. Names are remembered, so that a restart finds the same inbox.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::files;
use termlink_client::{Code, Membership, Name, Result};

use super::{Harness, Naming};
use crate::agent::sessions::{self, LocalSession};
use crate::context::Context;
use crate::sys::process::Process;
use crate::wormhole;

/// How many of a name's harness sessions can be resumed under it.
const SESSIONS_KEPT: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Remembered {
    name: Name,
    /// What was asked for, before any number.
    wanted: Name,
    dir: PathBuf,
    harness: Option<Harness>,
    /// The harness's ids of the sessions that had the name, latest last.
    sessions: Vec<String>,
}

/// A harness that is running.
pub(crate) struct Asker<'a> {
    pub(crate) harness: Option<Harness>,
    pub(crate) naming: &'a Naming,
    pub(crate) anchor: Anchor,
    pub(crate) dir: PathBuf,
    pub(crate) session: Option<&'a str>,
}

/// The agent that it is.
pub(crate) struct Seat {
    pub(crate) name: Name,
    /// The harness, or the `register` that runs it.
    pub(crate) anchor: Anchor,
    /// The live holders of its session.
    pub(crate) holders: Vec<LocalSession>,
    /// Keep this until the session is claimed, so that no one else takes the same free name.
    _turn: File,
}

impl Asker<'_> {
    pub(crate) fn seat(&self, cx: &Context<'_>, hub: &Membership) -> Result<Seat> {
        if wormhole::has_departed(hub, &self.anchor) {
            return Err(Code::Conflict
                .error("this agent has moved through a wormhole")
                .hint("Go on in the new window."));
        }
        let turn = files::lock_dir(hub.dir())?;
        let (mut live, before) = (sessions::live(hub)?, load(hub)?);
        let mut known = before.clone();
        let name = match cx.named(hub)? {
            Some(address) => address.agent.ok_or_else(|| {
                Code::Invalid.error("a harness acts as an agent, not as the person")
            })?,
            None => self.choose(hub, &live, &mut known)?,
        };
        live.retain(|session| session.name == name);
        let anchor = live.first().map_or(&self.anchor, |session| &session.anchor).clone();
        // A harness inside another inherits its environment, and must not take its notices.
        let run_as_it = || {
            live.iter().all(|session| !session.hooked)
                && Process::ancestors().any(|above| above.anchor == anchor)
        };
        if anchor != self.anchor && !run_as_it() && !wormhole::is_arriving() {
            return Err(Code::Conflict
                .error(format!("{name} is already online, in process {}", anchor.pid))
                .hint("Give this agent another name."));
        }
        if let Some(id) = self.session {
            for entry in &mut known {
                entry.sessions.retain(|other| other != id);
                entry.sessions.extend((entry.name == name).then(|| id.to_owned()));
                entry.sessions.drain(..entry.sessions.len().saturating_sub(SESSIONS_KEPT));
            }
        }
        if known != before {
            files::write_json(&path(hub), &known)?;
        }
        Ok(Seat { name, anchor, holders: live, _turn: turn })
    }

    fn choose(
        &self,
        hub: &Membership,
        live: &[LocalSession],
        known: &mut Vec<Remembered>,
    ) -> Result<Name> {
        let free = |name: &Name| {
            live.iter().all(|session| session.name != *name || session.anchor == self.anchor)
        };
        let by_directory = || Name::from_lossy(&self.dir.file_name()?.to_string_lossy());
        let wanted =
            self.naming.name.clone().or_else(by_directory).map_or_else(|| "agent".parse(), Ok)?;
        let as_asked = |entry: &&Remembered| self.naming.name.is_none() || entry.wanted == wanted;
        let resumed = known
            .iter()
            .filter(as_asked)
            .find(|entry| entry.sessions.iter().any(|id| Some(id.as_str()) == self.session));
        if let Some(entry) = resumed.filter(|entry| free(&entry.name)) {
            return Ok(entry.name.clone());
        }
        // One Codex process can serve several projects. A hook's choice comes first, since only
        // hooks know which harness session this is.
        let here = |session: &&LocalSession| {
            session.anchor == self.anchor
                && (self.harness != Some(Harness::Codex) || self.dir.starts_with(&session.cwd))
        };
        if let Some(session) =
            live.iter().filter(here).max_by_key(|session| (session.hooked, session.cwd.len()))
        {
            return Ok(session.name.clone());
        }
        let fits = |entry: &&Remembered| {
            (&entry.dir, entry.harness, &entry.wanted) == (&self.dir, self.harness, &wanted)
        };
        if let Some(entry) = known.iter().filter(fits).find(|entry| free(&entry.name)) {
            return Ok(entry.name.clone());
        }
        let unused = |name: &Name| {
            live.iter().all(|session| session.name != *name)
                && known.iter().all(|entry| entry.name != *name)
        };
        // A directory's name must not lead to the inbox of an agent that was named by hand.
        let own = |name: &Name| {
            self.naming.name.as_ref() == Some(name) || !hub.key_path(Some(name)).exists()
        };
        let name = wanted.with_suffixes().filter(own).find(unused).ok_or_else(|| {
            Code::Conflict
                .error(format!("{wanted} and all its variants are taken"))
                .hint("Choose another with `--name`.")
        })?;
        known.push(Remembered {
            name: name.clone(),
            wanted,
            dir: self.dir.clone(),
            harness: self.harness,
            sessions: Vec::new(),
        });
        Ok(name)
    }
}

/// Whether `session` is the one that `name` was last used for, as far as that is known.
pub(super) fn is_latest(hub: &Membership, name: &Name, session: Option<&str>) -> Result<bool> {
    let latest = load(hub)?
        .into_iter()
        .find(|entry| entry.name == *name)
        .and_then(|mut entry| entry.sessions.pop());
    Ok(latest.zip(session).is_none_or(|(latest, session)| latest == session))
}

/// The live agent whose harness session this shell command says it is in. A sandbox can hide
/// the ancestors that would tell.
pub(crate) fn from_environment(hub: &Membership) -> Result<Option<Name>> {
    let ids: Vec<_> = ["CODEX_THREAD_ID", "CLAUDE_CODE_SESSION_ID", "PI_SESSION_ID"]
        .iter()
        .flat_map(std::env::var)
        .collect();
    let [id] = ids.as_slice() else { return Ok(None) };
    let (entry, live) =
        (load(hub)?.into_iter().find(|entry| entry.sessions.contains(id)), sessions::live(hub)?);
    Ok(entry
        .map(|entry| entry.name)
        .filter(|name| live.iter().any(|session| session.name == *name)))
}

/// A directory by its real path, so that it has one name however it was reached.
pub(crate) fn real(dir: Option<&Path>) -> Result<PathBuf> {
    dir.and_then(|dir| dir.canonicalize().ok()).map_or_else(sessions::working_directory, Ok)
}

fn load(hub: &Membership) -> Result<Vec<Remembered>> {
    Ok(files::read_json(&path(hub))?.unwrap_or_default())
}

fn path(hub: &Membership) -> PathBuf {
    hub.dir().join("names.json")
}
