//! A hidden directory in which a backup or a restore is put together.
//!
//! Its maker holds a lock on it. One without a lock was left by a process that was killed. It
//! holds keys and messages, so whoever comes next removes it.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use termlink_protocol::{Code, Result};

use crate::util::files::{self, IoContext};

/// Dropping this removes the directory.
pub(crate) struct Staging {
    path: PathBuf,
    _lock: File,
}

impl Staging {
    /// Makes `path` an empty directory. Fails with `Conflict` if another process is using it.
    pub(crate) fn begin(path: &Path) -> Result<Self> {
        files::make_dir(path)?;
        let staging = Self::take(path)?;

        for left_over in files::children(path)? {
            files::remove_tree(&left_over)?;
        }
        Ok(staging)
    }

    /// Where a restore into `data_dir` is put together. A rename from there puts it in place.
    pub(crate) fn path_for_restore(data_dir: &Path) -> PathBuf {
        let name = data_dir.file_name().unwrap_or_default();
        data_dir.with_file_name(format!(".{}.restoring", name.display()))
    }

    /// Removes `path` if it is there and not in use.
    pub(crate) fn remove_abandoned(path: &Path) {
        drop(Self::take(path));
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    fn take(path: &Path) -> Result<Self> {
        let lock = File::open(path).at(path)?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Code::Conflict
                .error(format!(
                    "another backup or restore is writing to {}",
                    path.display()
                ))
                .hint("Wait until it has ended."));
        }

        // A file system that cannot lock a directory, such as NFS, must still take a backup.
        Ok(Self {
            path: path.to_owned(),
            _lock: lock,
        })
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = files::remove_tree(&self.path);
    }
}

/// Whether `path` has a name such as `.tmpA1b2C3`, which termlink 0.1 gives these directories.
pub(crate) fn has_temporary_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    name.strip_prefix(".tmp")
        .is_some_and(|rest| rest.len() == 6 && rest.chars().all(|c| c.is_ascii_alphanumeric()))
}
