//! Which agent a harness is. Names are remembered, so that a restart finds the same inbox.

use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::{Code, Error, Membership, Name, Result, files};

use super::caller::Selection;
use super::directory_id::DirectoryId;
use super::exclusions::Exclusion;
use super::instance::Instance;
use super::sessions::{self, LocalSession};
use crate::harness::{Harness, Role};
use crate::{variables, wormhole};

/// What the user wants an agent to be known by.
#[derive(Debug, Default)]
pub struct Naming {
    /// It gets a number where it is taken. Without one, the agent is named after its directory.
    pub name: Option<Name>,
    /// What peers can find the agent by.
    pub tags: Vec<Name>,
}

/// The agent that a harness is.
pub struct Assignment {
    /// The hub that the agent belongs to.
    pub hub: Membership,
    /// The agent's name on this host.
    pub name: Name,
    /// What peers can find the agent by.
    pub tags: Vec<Name>,
    /// What the session belongs to: the harness, or the `register` or worker that runs it.
    pub anchor: Anchor,
    /// All of this host's sessions on the hub.
    pub(super) live: Vec<LocalSession>,
    /// Keep this until the session is claimed, so that no one else takes the same free name.
    _lock: File,
}

/// Works out which agent `instance` is. It is a conflict if another session has that name.
pub fn assign(selection: &Selection, naming: &Naming, instance: &Instance) -> Result<Assignment> {
    let selection = selection.for_instance(instance);
    let hub = selection.hub()?;
    if Exclusion::Departed.applies(&hub, &instance.process.anchor) {
        return Err(Code::Retired
            .error("this agent has moved through a wormhole")
            .hint("Go on in the new window."));
    }

    let lock = files::lock_dir(hub.dir())?;
    let live = sessions::live(&hub)?;
    let before = load(&hub)?;
    let mut known = before.clone();

    let name = match selection.named(&hub)? {
        Some(address) => address
            .agent
            .ok_or_else(|| Code::Invalid.error("a harness acts as an agent, not as the person"))?,
        None => Chooser {
            hub: &hub,
            live: &live,
            naming,
            instance,
        }
        .choose(&mut known)?,
    };
    let anchor = session_anchor(&name, &live, instance)?;

    if let Some(session) = &instance.session {
        remember_session(&mut known, &name, session);
    }
    if known != before {
        files::write_json(&path(&hub), &known)?;
    }
    Ok(Assignment {
        hub,
        name,
        tags: naming.tags.clone(),
        anchor,
        live,
        _lock: lock,
    })
}

/// The directory of the harness that has been given `name`, if one has.
pub fn directory_of(hub: &Membership, name: &Name) -> Result<Option<PathBuf>> {
    let entry = load(hub)?.into_iter().find(|entry| entry.name == *name);
    Ok(entry.map(|entry| entry.dir).filter(|dir| dir.exists()))
}

/// The live agent whose harness session this shell command says it is in. A sandbox can hide
/// the ancestors that would tell.
pub(super) fn from_environment(hub: &Membership) -> Result<Option<Name>> {
    let ids: Vec<_> = Harness::all()
        .filter_map(|harness| variables::get(harness.adapter().session_id_variable()?))
        .collect();
    let [id] = ids.as_slice() else {
        return Ok(None);
    };

    let live = sessions::live(hub)?;
    let entry = load(hub)?
        .into_iter()
        .find(|entry| entry.sessions.contains(id));
    let name = entry.map(|entry| entry.name);
    Ok(name.filter(|name| live.iter().any(|session| session.name == *name)))
}

/// The process that the session of `name` belongs to, if `instance` may share that session.
fn session_anchor(name: &Name, live: &[LocalSession], instance: &Instance) -> Result<Anchor> {
    let own = &instance.process.anchor;
    let holders: Vec<_> = live
        .iter()
        .filter(|session| session.name == *name)
        .collect();
    let Some(first) = holders.first() else {
        return Ok(own.clone());
    };

    let is_own = holders.iter().any(|session| session.belongs_to(own));
    let is_arriving = || {
        let jump = instance.variable(variables::WORMHOLE);
        jump.is_some_and(|dir| !wormhole::is_done(Path::new(&dir)))
    };
    if is_own || was_started_for(&holders, instance) || is_arriving() {
        return Ok(first.anchor.clone());
    }
    Err(taken(name, &first.anchor))
}

/// Whether the session's `register` or worker started `instance` in order to be that agent.
fn was_started_for(holders: &[&LocalSession], instance: &Instance) -> bool {
    let lineage: Vec<_> = instance
        .process
        .lineage()
        .map(|process| process.anchor)
        .collect();
    let starter = holders
        .iter()
        .find(|session| !session.hooked && lineage.contains(&session.anchor));
    let Some(starter) = starter else {
        return false;
    };

    // Only a worker runs several at once. A harness inside another merely inherits its variables.
    let is_worker = !starter.owns_cwd;
    let mut others = holders
        .iter()
        .filter_map(|session| session.harness.as_ref());
    others.all(|other| is_worker && !lineage.contains(other))
}

fn taken(name: &Name, holder: &Anchor) -> Error {
    Code::Conflict
        .error(format!(
            "{name} is already online, in process {}",
            holder.pid
        ))
        .hint(format!(
            "Give this agent another name in {}.",
            variables::AGENT
        ))
}

/// Picks a name for a harness that was given none.
struct Chooser<'a> {
    hub: &'a Membership,
    live: &'a [LocalSession],
    naming: &'a Naming,
    instance: &'a Instance,
}

impl Chooser<'_> {
    fn choose(&self, known: &mut Vec<Remembered>) -> Result<Name> {
        if let Some(name) = self
            .of_resumed_session(known)
            .or_else(|| self.of_same_process())
        {
            return Ok(name);
        }

        let wanted = match &self.naming.name {
            Some(name) => name.clone(),
            None => name_of(&self.instance.dir).map_or_else(|| "agent".parse(), Ok)?,
        };
        let mut entry = Remembered {
            name: wanted.clone(),
            wanted,
            dir: self.instance.dir.clone(),
            dir_id: DirectoryId::of(&self.instance.dir),
            harness: self.instance.harness,
            sessions: Vec::new(),
        };

        if let Some(position) = self.earlier_entry(known, &entry) {
            known[position].dir = entry.dir;
            known[position].dir_id = entry.dir_id;
            return Ok(known[position].name.clone());
        }
        entry.name = self.unused_name(known, &entry.wanted)?;
        known.push(entry.clone());
        Ok(entry.name)
    }

    fn of_resumed_session(&self, known: &[Remembered]) -> Option<Name> {
        let session = self.instance.session.as_ref()?;
        let entry = known
            .iter()
            .find(|entry| entry.sessions.contains(session))?;

        let is_as_asked = self
            .naming
            .name
            .as_ref()
            .is_none_or(|asked| entry.wanted == *asked);
        (is_as_asked && self.is_free(&entry.name)).then(|| entry.name.clone())
    }

    /// A process keeps its name from one session to the next, unless it runs several at once.
    fn of_same_process(&self) -> Option<Name> {
        if self.instance.role == Role::Server {
            return None;
        }
        let own = self
            .live
            .iter()
            .filter(|held| held.belongs_to(&self.instance.process.anchor));
        own.max_by_key(|held| held.hooked)
            .map(|held| held.name.clone())
    }

    /// The entry from an earlier run in this project, which may have been moved since.
    fn earlier_entry(&self, known: &[Remembered], new: &Remembered) -> Option<usize> {
        let asked = self.naming.name.as_ref();
        // Earlier versions dropped the letters that they could not spell.
        let old_spelling = || {
            let name = Name::from_lossy(&new.dir.file_name()?.to_string_lossy());
            name.or("agent".parse().ok())
        };
        let was_named_by_directory = |entry: &Remembered| {
            let by_directory = [name_of(&entry.dir), old_spelling()];
            asked.is_none() && by_directory.contains(&Some(entry.wanted.clone()))
        };
        let same_wish = |entry: &Remembered| entry.wanted == new.wanted;

        let rules: [&dyn Fn(&Remembered) -> bool; 4] = [
            &|entry| Some(&entry.name) == asked && !entry.dir.exists(),
            &|entry| entry.dir == new.dir && same_wish(entry),
            &|entry| {
                let is_same_dir =
                    entry.dir == new.dir || new.dir_id.is_some() && entry.dir_id == new.dir_id;
                is_same_dir && (same_wish(entry) || was_named_by_directory(entry))
            },
            // A move to another disk changes a directory's id, and only its name is left.
            &|entry| same_wish(entry) && !entry.dir.exists(),
        ];
        rules.iter().find_map(|fits| {
            known.iter().position(|entry| {
                entry.harness == new.harness && fits(entry) && self.is_unheld(&entry.name)
            })
        })
    }

    fn unused_name(&self, known: &[Remembered], wanted: &Name) -> Result<Name> {
        let is_unused = |name: &Name| {
            // A directory's name must not lead to the inbox of an agent that was named by hand.
            let is_anothers =
                self.naming.name.as_ref() != Some(name) && self.hub.key_path(Some(name)).exists();
            !is_anothers && self.is_unheld(name) && known.iter().all(|entry| entry.name != *name)
        };
        wanted.with_suffixes().find(is_unused).ok_or_else(|| {
            Code::Invalid
                .error(format!("{wanted} and all its variants are taken"))
                .hint("Give the agent another name.")
        })
    }

    fn is_free(&self, name: &Name) -> bool {
        let own = &self.instance.process.anchor;
        self.is_unheld(name)
            || self
                .live
                .iter()
                .any(|held| held.name == *name && held.belongs_to(own))
    }

    fn is_unheld(&self, name: &Name) -> bool {
        self.live.iter().all(|held| held.name != *name)
    }
}

/// A name that was given to a harness in a directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Remembered {
    name: Name,
    /// What was asked for, before any number.
    wanted: Name,
    dir: PathBuf,
    #[serde(default)]
    dir_id: Option<DirectoryId>,
    harness: Option<Harness>,
    /// The harness's ids of the sessions that had the name, latest last.
    sessions: Vec<String>,
}

fn remember_session(known: &mut [Remembered], name: &Name, session: &str) {
    for entry in known {
        entry.sessions.retain(|other| other != session);
        if entry.name == *name {
            entry.sessions.push(session.to_owned());
        }
        let excess = entry.sessions.len().saturating_sub(SESSIONS_KEPT);
        entry.sessions.drain(..excess);
    }
}

/// A directory's own name, spelled in ASCII.
fn name_of(dir: &Path) -> Option<Name> {
    Name::from_lossy(&deunicode::deunicode(&dir.file_name()?.to_string_lossy()))
}

fn load(hub: &Membership) -> Result<Vec<Remembered>> {
    Ok(files::read_json(&path(hub))?.unwrap_or_default())
}

fn path(hub: &Membership) -> PathBuf {
    hub.dir().join("names.json")
}

/// How many of a name's harness sessions can be resumed under it.
const SESSIONS_KEPT: usize = 200;
