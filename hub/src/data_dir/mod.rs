//! A hub's directory: the lock that keeps a second hub out.

pub(crate) mod credentials;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use termlink_protocol::{Code, Error, Result};

use crate::Credentials;
use crate::files::{self, IoContext};
use crate::store::Store;

/// A directory that this process alone uses, until this is dropped.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    _lock: File,
}

impl DataDir {
    /// Locks `path`, making it the first time.
    pub fn lock(path: &Path) -> Result<Self> {
        files::make_dir(path)?;
        let lock_path = path.join("lock");
        let lock = File::create(&lock_path).at(&lock_path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).at(&lock_path),
            Err(TryLockError::WouldBlock) => {
                return Err(Code::Conflict
                    .error(format!("a hub is already running on {}", path.display()))
                    .hint(
                        "See it with `termlink hub status`, or end it with `termlink hub stop`.",
                    ));
            }
        }
        Ok(Self {
            path: path.to_owned(),
            _lock: lock,
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The credentials of the hub whose log is here, made if there is no log yet.
    pub fn credentials(&self) -> Result<Credentials> {
        if self.path.join(IN_DATABASE).exists() {
            return Err(self.other_store("is in PostgreSQL", "Start it with `--store URL`."));
        }
        Credentials::in_dir(&self.path)
    }

    /// The credentials in a shared store, made if it has none. It refuses if this directory
    /// belongs to another hub, so that a wrong URL does not start an empty one in its place.
    pub async fn credentials_in(&self, store: &dyn Store) -> Result<Credentials> {
        let stored = Credentials::in_store(store).await?;
        let belongs_to = files::read(&self.path.join(IN_DATABASE))?;
        let credentials = match (stored, belongs_to) {
            (Some(stored), Some(hub)) if hub == stored.key().public().to_string().as_bytes() => {
                stored
            }
            (_, Some(_)) => {
                return Err(self.other_store("is in another database or schema", "Check the URL."));
            }
            _ if self.path.join("log").exists() => {
                return Err(Code::Conflict
                    .error(format!("{} holds a hub on the embedded store", self.path.display()))
                    .hint("Move it with `termlink hub migrate --store URL`, or use another TERMLINK_HOME."));
            }
            (Some(stored), None) => stored,
            (None, None) => Credentials::make_in(store).await?,
        };
        self.hand_over(&credentials).map(|()| credentials)
    }

    /// Notes that the hub is in a database from now on, so that a log here grows no second history.
    pub(crate) fn hand_over(&self, hub: &Credentials) -> Result<()> {
        files::replace(
            &self.path.join(IN_DATABASE),
            hub.key().public().to_string().as_bytes(),
        )
    }

    fn other_store(&self, place: &str, cure: &str) -> Error {
        Code::Conflict
            .error(format!("the hub of {} {place}", self.path.display()))
            .hint(format!(
                "{cure} To give up that hub, delete {}.",
                self.path.join(IN_DATABASE).display()
            ))
    }
}

/// A file with the public key of the hub that this directory runs on PostgreSQL.
const IN_DATABASE: &str = "in-database";
