//! Putting a backup in the place of a hub's directory.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use termlink_protocol::api::HistoryMark;
use termlink_protocol::job::JobId;
use termlink_protocol::{Fingerprint, Result, SecretKey};

use super::backup::{HOST, copy};
use super::check::Contents;
use crate::data_dir::credentials::read_seed;
use crate::data_dir::layout::LOG;
use crate::data_dir::staging::{Staging, has_temporary_name};
use crate::data_dir::{DataDir, require_embedded};
use crate::service::history::{EarlierData, KeptUndone};
use crate::store::{self, Embedded};
use crate::util::files::{self, IoContext};
use crate::util::now;
use crate::{Hub, Options};

/// What a restore has done.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Restored {
    /// What the hub's directory now holds.
    pub contents: Contents,
    /// Where the directory's earlier data is now, if it had any.
    pub moved_aside: Option<PathBuf>,
    /// What stays undone although the backup has it. `None` if no earlier data of this hub was there.
    pub kept_undone: Option<KeptUndone>,
    /// The jobs that were waiting to start in the backup, and have been failed instead.
    pub stopped_jobs: Vec<JobId>,
    /// Where the new history stands.
    pub mark: HistoryMark,
}

/// Makes `dir` the directory of the hub in `backup`, with a new epoch that supersedes the old one.
///
/// This fails with `Conflict` while a hub holds the lock on `dir`, or if the hub of `dir` is in
/// PostgreSQL. Nothing is replaced before the backup has been checked. Data that is already in
/// `dir` is moved aside, not deleted, and what was revoked, redacted, deleted or canceled in it,
/// or in what other restores have moved aside, stays so.
///
/// `host_dir` is given the hub's fingerprint. It names the directory for the host's files that
/// are in the [`backup`](super::backup()). If that directory exists, it is left as it is.
pub async fn restore(
    backup: &Path,
    dir: &Path,
    host_dir: impl FnOnce(Fingerprint) -> PathBuf,
) -> Result<Restored> {
    let dir = std::path::absolute(dir).at(dir)?;
    // The lock is held to the end, so that no hub starts on the data that is about to be moved.
    let existing = lock_existing(&dir)?;
    require_embedded(&dir)?;

    let staging = Staging::begin(&Staging::path_for_restore(&dir))?;
    let staged = staging.path().join(STAGED);
    let contents = copy(backup, &staged)?;
    let earlier = read_earlier_data(&dir, contents.fingerprint);
    let set_aside = read_data_set_aside(&dir, contents.fingerprint)?;
    let mut restored = begin_new_epoch(&staged, contents, earlier.as_ref(), &set_aside).await?;

    let host_dir = host_dir(restored.contents.fingerprint);
    if !host_dir.exists() {
        install_host_files(backup, &staging, &host_dir)?;
    }

    restored.moved_aside = existing.as_ref().map(move_aside).transpose()?;
    // If a hub has started on a new `dir` meanwhile, this fails, because `dir` is not empty.
    if let Err(mut error) = files::rename(&staged, &dir) {
        if let Some(aside) = &restored.moved_aside {
            error = error.hint(format!("The hub's earlier data is in {}.", aside.display()));
        }
        return Err(error);
    }

    if let Err(error) = remove_old_staging(&dir, backup) {
        tracing::warn!("the copy of an interrupted restore may be left: {error}");
    }
    Ok(restored)
}

/// The data of `hub` that restores have [moved aside](move_aside) from `dir`, oldest first.
fn read_data_set_aside(dir: &Path, hub: Fingerprint) -> Result<Vec<EarlierData>> {
    let Some(home) = dir.parent() else {
        return Ok(Vec::new());
    };
    let prefix = dir.with_added_extension(ASIDE);
    let prefix = prefix.as_os_str().as_encoded_bytes();

    let mut paths = files::children(home)?;
    paths.retain(|path| path.as_os_str().as_encoded_bytes().starts_with(prefix));
    paths.sort();
    let read = |path: &PathBuf| read_earlier_data(path, hub);
    Ok(paths.iter().filter_map(read).collect())
}

/// All that can be read in `dir`, if that holds data of `hub`. It may well be damaged, since that is
/// the usual reason for a restore.
fn read_earlier_data(dir: &Path, hub: Fingerprint) -> Option<EarlierData> {
    if !dir.join(LOG).is_dir() {
        return None;
    }

    let mut earlier = EarlierData::default();
    let damage = store::salvage(dir, None, |found| {
        earlier.take_in(found);
        false
    });
    earlier.is_whole = damage.is_ok_and(|damage| damage.is_empty());

    let key = read_seed(dir).map(|seed| SecretKey::from_seed(&seed.0).public());
    let has_key = key.is_ok_and(|key| key.fingerprint() == hub);
    (has_key || earlier.member(hub).is_some()).then_some(earlier)
}

/// Makes a [`copy`] a history of its own.
async fn begin_new_epoch(
    dir: &Path,
    contents: Contents,
    earlier: Option<&EarlierData>,
    set_aside: &[EarlierData],
) -> Result<Restored> {
    let data = DataDir::lock(dir)?;
    let credentials = data.credentials()?;
    let store = Embedded::open(data.path())?;
    let hub = Hub::open(&credentials, store, Options::new(Vec::new())).await?;

    let outcome = hub.begin_after_restore(earlier, set_aside).await;
    let mark = hub.history_mark().await;
    hub.store.close().await;

    let (kept_undone, stopped_jobs) = outcome?;
    Ok(Restored {
        contents,
        moved_aside: None,
        kept_undone,
        stopped_jobs,
        mark: mark?,
    })
}

/// Copies the host's files so that a rerun does not find half of them and take that for all.
fn install_host_files(backup: &Path, staging: &Staging, host_dir: &Path) -> Result<()> {
    let staged = staging.path().join(HOST);
    files::copy_tree(&backup.join(HOST), &staged)?;
    if !staged.exists() {
        return Ok(());
    }

    if let Some(parent) = host_dir.parent() {
        files::make_dir(parent)?;
    }
    // No rename reaches another file system.
    files::rename(&staged, host_dir).or_else(|_| files::copy_tree(&staged, host_dir))
}

/// Removes the copies that interrupted restores of termlink 0.1 have left beside `dir`.
fn remove_old_staging(dir: &Path, backup: &Path) -> Result<()> {
    let Some(home) = dir.parent() else {
        return Ok(());
    };
    // Such names are common, so only a directory that is this user's alone is searched.
    let is_shared = home.metadata().at(home)?.mode() & 0o022 != 0;
    if is_shared {
        return Ok(());
    }

    let backup = backup.canonicalize().at(backup)?;
    for path in files::children(home)? {
        let staged = path.join(STAGED);
        let is_old_staging = has_temporary_name(&path)
            && staged.join(LOG).is_dir()
            && files::children(&path)?.len() == 1;

        if is_old_staging
            && !backup.starts_with(path.canonicalize().at(&path)?)
            && let Ok(_not_in_use) = DataDir::lock(&staged)
        {
            files::remove_tree(&path)?;
        }
    }
    Ok(())
}

/// Locks `dir` if it exists. It is not made, so that a failed restore leaves nothing behind.
fn lock_existing(dir: &Path) -> Result<Option<DataDir>> {
    if !dir.exists() {
        return Ok(None);
    }

    DataDir::lock(dir).map(Some)
}

fn move_aside(data: &DataDir) -> Result<PathBuf> {
    let aside = data
        .path()
        .with_added_extension(format!("{ASIDE}{}", now()));
    files::rename(data.path(), &aside)?;
    Ok(aside)
}

/// The name of the restored directory inside the staging directory.
const STAGED: &str = "hub";
const ASIDE: &str = "before-restore-";
