//! Knowing a directory again after it has been moved or renamed.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// What stays the same when a directory is moved on its disk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DirectoryId {
    inode: u64,
    /// A deleted directory's inode is soon used again.
    created: SystemTime,
}

impl DirectoryId {
    pub(super) fn of(dir: &Path) -> Option<Self> {
        let metadata = dir.metadata().ok()?;
        Some(Self {
            inode: metadata.ino(),
            created: metadata.created().ok()?,
        })
    }
}
