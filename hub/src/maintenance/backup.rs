//! Copying a hub's directory, which may be in use.
//!
//! A backup holds the log, the attached files and the keys. It holds no index, because the store
//! builds that again from the log.

use std::path::{Path, PathBuf};

use termlink_protocol::{Code, Fingerprint, Result};

use super::check::{Contents, check_against};
use super::log_values::LogValues;
use crate::data_dir::layout::{BLOBS, CA_CERTIFICATE, CA_KEY, HUB_KEY, LOG};
use crate::data_dir::staging::{Staging, has_temporary_name};
use crate::util::files::{self, IoContext};

/// Makes `to` a backup of the hub in `dir`, for [`restore`](super::restore).
///
/// The hub may be running. The backup is checked, and holds all that was acknowledged before the
/// call. `to` must be empty or not exist. An interrupted backup cannot be restored by mistake,
/// and the next backup to the same place removes it.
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
    staging: Staging,
}

impl PartialBackup {
    pub(super) fn begin(destination: &Path) -> Result<Self> {
        let destination = std::path::absolute(destination).at(destination)?;
        if !destination.exists() {
            files::make_dir(&destination)?;
        }

        let Some(left_over) = remains_of_backup(&destination) else {
            let message = format!("{} is not an empty directory", destination.display());
            return Err(Code::Conflict.error(message).hint("Name a new one."));
        };
        let staging = Staging::begin(&destination.join(STAGING))?;

        // With the staging directory in hand, no other backup can be at work here.
        if destination.join(LOG).exists() {
            let message = format!(
                "another backup has just been made in {}",
                destination.display()
            );
            return Err(Code::Conflict.error(message).hint("Name a new directory."));
        }
        for path in left_over {
            files::remove_tree(&path)?;
        }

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

/// What an interrupted backup has left in `destination`, besides [`STAGING`].
///
/// Returns `None` if `destination` holds anything else, such as a finished backup.
fn remains_of_backup(destination: &Path) -> Option<Vec<PathBuf>> {
    let mut paths = files::children(destination).ok()?;
    let is_staging = |path: &Path| path.ends_with(STAGING) || is_old_staging(path);
    let was_interrupted = paths.iter().any(|path| is_staging(path));

    for path in &paths {
        let was_moved_into_place = was_interrupted && is_backed_up(path) && !path.ends_with(LOG);
        if !is_staging(path) && !was_moved_into_place {
            return None;
        }
    }

    paths.retain(|path| !path.ends_with(STAGING));
    Some(paths)
}

/// Whether `path` is a directory in which termlink 0.1 was writing a backup.
fn is_old_staging(path: &Path) -> bool {
    has_temporary_name(path)
        && files::list(path).is_ok_and(|names| names.iter().all(|name| is_backed_up(name.as_ref())))
}

fn is_backed_up(path: &Path) -> bool {
    let names = [LOG, BLOBS, HUB_KEY, CA_KEY, CA_CERTIFICATE, HOST];
    names.iter().any(|name| path.ends_with(name))
}

/// The directory in its destination in which a backup is written.
const STAGING: &str = ".partial-backup";
/// The directory in a backup for the files with which the hub's own host is a member.
pub(super) const HOST: &str = "host";
