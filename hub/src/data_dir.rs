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
        // A log's own key must never be replaced by a new one.
        if !path.join("log").exists() {
            files::read_or_make(&path.join(KEY_FILE), || {
                Ok(format!("{}\n", Hash(rand::random())))
            })?;
        }
        Ok(Self { path: path.to_owned(), key: read_key(path)?, _lock: lock })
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

pub(crate) fn read_key(dir: &Path) -> Result<SecretKey> {
    let path = dir.join(KEY_FILE);
    let seed = std::fs::read_to_string(&path).ok().and_then(|text| text.trim().parse().ok());
    seed.map(|Hash(seed)| SecretKey::from_seed(&seed)).ok_or_else(|| {
        Code::Damaged
            .error(format!("{} is missing, or is not 64 hex digits", path.display()))
            .hint("Put it back from a copy: every host has pinned this key.")
    })
}

const KEY_FILE: &str = "hub.key";
