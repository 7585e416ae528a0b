//! A hub's directory: its lock, its credentials, and which store it belongs with.

pub(crate) mod credentials;
pub(crate) mod layout;
pub(crate) mod staging;

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use termlink_protocol::{Code, Error, Result};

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
                .hint("See it with `termlink hub status`, or end it with `termlink hub stop`.")),
        }
    }

    /// The directory's path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The credentials of the hub whose log is here. They are made if there is no log yet.
    pub fn credentials(&self) -> Result<Credentials> {
        require_embedded(&self.path, "Start it with `--store URL`.")?;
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
                _ => Err(wrong_store(
                    &self.path,
                    "is in another database or schema",
                    "Check the URL.",
                )),
            };
        }
        if self.path.join(LOG).exists() {
            let message = format!("{} holds a hub on the embedded store", self.path.display());
            let hint =
                "Move it with `termlink hub migrate --store URL`, or use another TERMLINK_HOME.";
            return Err(Code::Conflict.error(message).hint(hint));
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
pub(crate) fn require_embedded(dir: &Path, advice: &str) -> Result<()> {
    if !dir.join(IN_DATABASE).exists() {
        return Ok(());
    }

    let problem = if dir.join(LOG).exists() {
        "is in PostgreSQL, and the log here is out of date"
    } else {
        "is in PostgreSQL"
    };
    Err(wrong_store(dir, problem, advice))
}

fn wrong_store(dir: &Path, problem: &str, advice: &str) -> Error {
    let marker = dir.join(IN_DATABASE);
    Code::Conflict
        .error(format!("the hub of {} {problem}", dir.display()))
        .hint(format!(
            "{advice} To give up that hub, delete {}.",
            marker.display()
        ))
}

fn public_key_text(credentials: &Credentials) -> String {
    credentials.key().public().to_string()
}
