//! A hub's directory: its lock, its credentials, and which store it belongs with.

pub(crate) mod credentials;
pub(crate) mod layout;
pub(crate) mod staging;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use termlink_protocol::{Code, Detail, Error, Result};

use self::layout::{IN_DATABASE, LOCK, LOG};
use self::staging::Staging;
use crate::model::credentials::Credentials;
use crate::store::Store;
use crate::util::files::{self, IoContext};

/// A directory that this process alone uses, until this is dropped.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    lock: File,
}

impl DataDir {
    /// Locks `path`, making it the first time. Fails with `Conflict` if it is locked already.
    pub fn lock(path: &Path) -> Result<Self> {
        files::make_dir(path)?;
        Staging::remove_abandoned(&Staging::path_for_restore(path));

        let lock_path = path.join(LOCK);
        let lock = File::create(&lock_path).at(&lock_path)?;

        match lock.try_lock() {
            Ok(()) => Ok(Self {
                path: path.to_owned(),
                lock,
            }),
            Err(TryLockError::Error(error)) => Err(error).at(&lock_path),
            Err(TryLockError::WouldBlock) => Err(Code::Conflict
                .error(format!("a hub is already running on {}", path.display()))
                .detail(Detail::HubRunning)),
        }
    }

    /// The directory's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The credentials of the hub whose log is here. They are made if there is no log yet.
    pub fn credentials(&self) -> Result<Credentials> {
        require_embedded(&self.path)?;
        credentials::load_or_make_in_dir(&self.path)
    }

    /// The credentials in a shared store. They are made if the store has none.
    ///
    /// This fails if the directory belongs to another hub, so that a wrong URL does not start an
    /// empty hub in its place.
    pub async fn credentials_in(&self, store: &dyn Store) -> Result<Credentials> {
        let stored = credentials::load_from_store(store).await?;

        if let Some(expected) = files::read(&self.path.join(IN_DATABASE))? {
            return match stored {
                Some(stored) if public_key_text(&stored).as_bytes() == expected => Ok(stored),
                _ => Err(other_database(&self.path)),
            };
        }
        if self.path.join(LOG).exists() {
            let message = format!("{} holds a hub on the embedded store", self.path.display());
            return Err(Code::Conflict
                .error(message)
                .detail(Detail::UsesEmbeddedStore));
        }

        let credentials = match stored {
            Some(stored) => stored,
            None => credentials::make_in_store(store).await?,
        };
        self.hand_over(&credentials)?;
        Ok(credentials)
    }

    /// Notes that the hub is in a database from now on, so that a log here grows no second history.
    pub(crate) fn hand_over(&self, hub: &Credentials) -> Result<()> {
        let marker = self.path.join(IN_DATABASE);
        files::replace(&marker, public_key_text(hub).as_bytes())
    }
}

impl Drop for DataDir {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread is starting holds the file until its exec.
        let _ = self.lock.unlock();
    }
}

/// Fails with `advice` if the hub of `dir` is in a database.
pub(crate) fn require_embedded(dir: &Path) -> Result<()> {
    if !dir.join(IN_DATABASE).exists() {
        return Ok(());
    }

    let problem = if dir.join(LOG).exists() {
        "is in PostgreSQL, and the log here is out of date"
    } else {
        "is in PostgreSQL"
    };
    let marker = dir.join(IN_DATABASE).display().to_string();
    Err(Code::Conflict
        .error(format!("the hub of {} {problem}", dir.display()))
        .detail(Detail::UsesDatabase { marker }))
}

fn other_database(dir: &Path) -> Error {
    let marker = dir.join(IN_DATABASE);
    Code::Conflict
        .error(format!(
            "the hub of {} is in another database or schema",
            dir.display()
        ))
        .hint(format!(
            "Check the URL. To give up that hub, delete {}.",
            marker.display()
        ))
}

fn public_key_text(credentials: &Credentials) -> String {
    credentials.key().public().to_string()
}
