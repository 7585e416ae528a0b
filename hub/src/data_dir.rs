//! A hub's directory: the lock that keeps a second hub out.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use termlink_protocol::{Code, Result};

use crate::Credentials;
use crate::files::{self, IoContext};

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
        Ok(Self { path: path.to_owned(), _lock: lock })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The credentials of the hub whose log is here, made if there is no log yet.
    pub fn credentials(&self) -> Result<Credentials> {
        Credentials::in_dir(&self.path)
    }
}
