//! This host's own record of its sessions, from which a command learns who runs it.
//!
//! Each holder of a session keeps one file locked. The lock ends with the process however it
//! dies, and shows even to a sandbox that cannot see the process.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use termlink_client::api::Anchor;
use termlink_client::files::{self, IoContext};
use termlink_client::{Code, Membership, Name, Result};

use crate::sys::process::{self, Process};

/// This host's record of an agent that is online.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LocalSession {
    /// The agent's name on this host.
    pub name: Name,
    /// The process that the session lasts as long as.
    pub anchor: Anchor,
    /// The process that holds the connection.
    pub holder: Anchor,
    /// The agent's working directory.
    pub cwd: String,
    /// Whether a hook began it, so that a hook may end it.
    pub(crate) hooked: bool,
    /// Whether its directory says anything about who runs a command. A worker's does not.
    pub owns_cwd: bool,
    /// The process whose hooks it answers.
    #[serde(default)]
    pub harness: Option<Anchor>,
    /// Where it answers them.
    #[serde(default)]
    pub(crate) socket: Option<PathBuf>,
}

impl LocalSession {
    /// A session that this process holds, in its working directory.
    pub fn here(name: Name, anchor: Anchor) -> Result<Self> {
        let holder = Process::anchor_of(std::process::id())?;
        Ok(Self {
            name,
            anchor,
            holder,
            hooked: false,
            owns_cwd: true,
            harness: None,
            socket: None,
            cwd: working_directory()?.to_string_lossy().into_owned(),
        })
    }

    /// Whether the session is that of `process`, or is held for it.
    pub(crate) fn belongs_to(&self, process: &Anchor) -> bool {
        self.anchor == *process || self.harness.as_ref() == Some(process)
    }

    /// Its socket, if it answers the hooks of `harness`.
    pub(crate) fn socket_for(&self, harness: &Anchor) -> Option<&Path> {
        self.socket
            .as_deref()
            .filter(|_| self.harness.as_ref() == Some(harness))
    }

    /// Records the session until the claim is dropped, unless another anchor has its name.
    pub fn claim(&self, hub: &Membership) -> Result<Claim> {
        let (claim, _) = self.record(hub, IfTaken::Refuse)?;
        Ok(claim)
    }

    /// Like [`claim`](Self::claim), and also returns the records of the anchors that it replaces.
    pub(super) fn record(
        &self,
        hub: &Membership,
        if_taken: IfTaken,
    ) -> Result<(Claim, Vec<PathBuf>)> {
        let dir = directory(hub);
        files::make_dir(&dir)?;
        // One claim at a time, so that two cannot both find the name free.
        let _lock = files::lock_dir(&dir)?;

        let mut replaced = Vec::new();
        for path in files::list(&dir)? {
            let Some(other) = read_live(&path) else {
                remove_stale(&path);
                continue;
            };
            if other.name != self.name || other.anchor == self.anchor {
                continue;
            }
            if if_taken == IfTaken::Refuse {
                let name = &self.name;
                return Err(Code::Conflict
                    .error(format!(
                        "{name} is already online, in process {}",
                        other.anchor.pid
                    ))
                    .hint(format!(
                        "Use another name, or run `termlink unregister {name}`."
                    )));
            }
            replaced.push(path);
        }

        let path = dir.join(format!("{}-{:08x}.json", self.name, rand::random::<u32>()));
        let file = self.write_locked(&dir, &path).at(&path)?;
        Ok((
            Claim {
                path,
                _locked: file,
            },
            replaced,
        ))
    }

    /// The record is locked before it gets its name, so that no one takes it for a stale one.
    fn write_locked(&self, dir: &Path, path: &Path) -> io::Result<File> {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(&serde_json::to_vec(self)?)?;
        file.as_file().lock()?;
        Ok(file.persist(path)?)
    }
}

/// What to do if another anchor is online under a session's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IfTaken {
    Refuse,
    TakeOver,
}

/// A session's record, which is removed when this is dropped.
pub struct Claim {
    path: PathBuf,
    _locked: File,
}

impl Claim {
    /// Returns if the record is removed, as when its home is deleted.
    pub async fn removed(&self) {
        while self.path.exists() {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// This host's sessions on a hub whose holders still run.
pub fn live(hub: &Membership) -> Result<Vec<LocalSession>> {
    Ok(files::list(&directory(hub))?
        .iter()
        .filter_map(|path| read_live(path))
        .collect())
}

/// The sessions that best fit a caller, one for each name: those of its nearest anchored
/// ancestor, or else those that `register` has made, and among them the ones deepest above `cwd`.
///
/// A harness's agent is never found by its directory alone, since its person works there too.
pub(crate) fn best_fit(
    mut sessions: Vec<LocalSession>,
    ancestors: &[Anchor],
    cwd: Option<&Path>,
) -> Vec<LocalSession> {
    let has_session = |above: &&Anchor| sessions.iter().any(|session| session.anchor == **above);
    let nearest = ancestors.iter().find(has_session);
    match nearest {
        Some(nearest) => sessions.retain(|session| session.anchor == *nearest),
        None => sessions.retain(|session| !session.hooked),
    }

    let depth = |session: &LocalSession| {
        let contains_cwd = session.owns_cwd && cwd?.starts_with(&session.cwd);
        contains_cwd.then_some(session.cwd.len())
    };
    let deepest = sessions.iter().filter_map(depth).max();
    if nearest.is_none() && deepest.is_none() {
        return Vec::new();
    }
    sessions.retain(|session| depth(session) == deepest);

    sessions.sort_by(|a, b| a.name.cmp(&b.name));
    sessions.dedup_by(|a, b| a.name == b.name);
    sessions
}

/// Ends the sessions of these records, which another has taken over.
pub(crate) fn evict(records: Vec<PathBuf>) {
    for record in records {
        // Any holder ends soon after its record is gone, but a harness's must stop waking at once.
        if let Some(session) = read_live(&record).filter(|session| session.hooked) {
            let _ = process::terminate(&session.holder);
        }
        let _ = fs::remove_file(record);
    }
}

/// Where the background processes of an agent write their stderr.
pub fn log_file(hub: &Membership, name: &Name) -> PathBuf {
    hub.dir().join(format!("logs/{name}.log"))
}

/// This process's working directory. It fails if that has been deleted.
pub fn working_directory() -> Result<PathBuf> {
    std::env::current_dir().at(Path::new("the working directory"))
}

fn read_live(path: &Path) -> Option<LocalSession> {
    let file = File::open(path).ok()?;
    let is_held = file.try_lock_shared().is_err();
    if !is_held {
        return None;
    }
    serde_json::from_reader(io::BufReader::new(file)).ok()
}

/// Removes what a holder that was killed has left behind.
fn remove_stale(record: &Path) {
    let session: Option<LocalSession> = files::read_json(record).ok().flatten();
    if let Some(socket) = session.and_then(|session| session.socket) {
        let _ = fs::remove_file(&socket);
        let _ = socket.parent().map(fs::remove_dir);
    }
    let _ = fs::remove_file(record);
}

fn directory(hub: &Membership) -> PathBuf {
    hub.dir().join("sessions")
}
