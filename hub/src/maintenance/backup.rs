//! Copying a hub's directory, which may be in use.
//!
//! A backup holds the log, the attached files and the keys. It holds no index, because the store
//! builds that again from the log.

use std::path::{Path, PathBuf};

use tempfile::TempDir;
use termlink_protocol::{Code, Fingerprint, Result};

use super::check::{Contents, check_against};
use super::log_values::LogValues;
use crate::data_dir::layout::{BLOBS, CA_CERTIFICATE, CA_KEY, HUB_KEY, LOG};
use crate::util::files::{self, IoContext};

/// Makes `to` a backup of the hub in `dir`, for [`restore`](super::restore).
///
/// The hub may be running. The backup is checked, and holds all that was acknowledged before the
/// call. `to` must be empty or not exist. An interrupted backup cannot be restored by mistake.
///
/// `host_files` is given the hub's fingerprint. It names the files and directories with which the
/// hub's own host is a member, so that a restored hub has its admin. It may name none.
pub fn backup(
    dir: &Path,
    to: &Path,
    host_files: impl FnOnce(Fingerprint) -> Vec<PathBuf>,
) -> Result<Contents> {
    let partial = PartialBackup::begin(to)?;
    let contents = copy(dir, partial.path())?;
    partial.finish(&host_files(contents.fingerprint))?;
    Ok(contents)
}

/// Copies a hub's directory, which may be in use, into the new directory `to`, checking it on
/// the way. The copy holds all that was acknowledged before the call.
///
/// This is one step of [`backup`], and leaves a partial copy behind if it fails.
pub fn copy(dir: &Path, to: &Path) -> Result<Contents> {
    let log = to.join(LOG);
    let values = LogValues::read_with_segments(dir, |name, bytes| {
        files::write_with_dirs(&log.join(name), bytes)
    })?;

    // The files are copied after the log, so that every file which the log names is there.
    copy_blobs_and_keys(dir, to)?;
    check_against(to, values)
}

pub(super) fn copy_blobs_and_keys(dir: &Path, to: &Path) -> Result<()> {
    for name in [BLOBS, HUB_KEY, CA_KEY, CA_CERTIFICATE] {
        files::copy_tree(&dir.join(name), &to.join(name))?;
    }
    Ok(())
}

/// A backup that is being written, in a hidden directory inside its destination. Dropping it
/// removes what was written.
pub(super) struct PartialBackup {
    destination: PathBuf,
    staging: TempDir,
}

impl PartialBackup {
    pub(super) fn begin(destination: &Path) -> Result<Self> {
        let destination = std::path::absolute(destination).at(destination)?;
        if !destination.exists() {
            files::make_dir(&destination)?;
        } else if !is_empty_dir(&destination) {
            let message = format!("{} is not an empty directory", destination.display());
            return Err(Code::Conflict.error(message).hint("Name a new one."));
        }

        let staging = tempfile::tempdir_in(&destination).at(&destination)?;
        Ok(Self {
            destination,
            staging,
        })
    }

    /// Where to write the hub's data.
    pub(super) fn path(&self) -> &Path {
        self.staging.path()
    }

    /// Adds the host's files, and moves everything into place.
    pub(super) fn finish(self, host_files: &[PathBuf]) -> Result<()> {
        let host = self.path().join(HOST);
        for file in host_files {
            files::copy_tree(file, &host.join(file.file_name().unwrap_or_default()))?;
        }

        // The log comes last, so that an interrupted backup cannot be restored.
        let mut names = files::list(self.path())?;
        names.sort_by_key(|name| name == LOG);
        for name in names {
            files::rename(&self.path().join(&name), &self.destination.join(&name))?;
        }
        Ok(())
    }
}

fn is_empty_dir(path: &Path) -> bool {
    path.read_dir()
        .is_ok_and(|mut entries| entries.next().is_none())
}

/// The directory in a backup for the files with which the hub's own host is a member.
pub(super) const HOST: &str = "host";
