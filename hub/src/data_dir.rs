//! A hub's directory: the lock that keeps a second hub out, and the hub's permanent key.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use termlink_protocol::{Code, Hash, Result, SecretKey};

use crate::files::{self, IoContext};

/// A directory that this process alone uses, until this is dropped.
#[derive(Debug)]
pub struct DataDir {
    path: PathBuf,
    key: SecretKey,
    _lock: File,
}

impl DataDir {
    /// Locks `path`, making it and the hub's key the first time.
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
        let key_path = path.join("hub.key");
        let no_key = |problem: &str| {
            Code::Damaged
                .error(format!("{} {problem}", key_path.display()))
                .hint("Put it back from a copy: every host has pinned this key.")
        };
        let text = files::read_or_make(&key_path, || match path.join("log").exists() {
            true => Err(no_key("is missing, though the hub has a log")),
            false => Ok(format!("{}\n", Hash(rand::random()))),
        })?;
        let Hash(seed) = text.trim().parse().map_err(|_| no_key("is not 64 hex digits"))?;
        Ok(Self { path: path.to_owned(), key: SecretKey::from_seed(&seed), _lock: lock })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The hub's permanent key.
    pub fn key(&self) -> &SecretKey {
        &self.key
    }
}
