//! How far in the log one target has been told.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use termlink_client::files::{self, IoContext};
use termlink_client::protocol::Hash;
use termlink_client::{Client, Code, Result};

use super::Target;

pub(super) struct Place {
    /// The cursor as it is on disk; none before the target's first start.
    pub(super) cursor: Option<u64>,
    path: PathBuf,
    saved_at: Instant,
    _lock: File,
}

impl Place {
    pub(super) fn open(client: &Client, target: &Target) -> Result<Self> {
        let me = client.identity().fingerprint();
        let dir = client.membership().dir();
        let dir = dir.join(format!("notify/{me}/{}", target.kind()));
        files::make_dir(&dir)?;

        // A target's address may be a secret, so its file is named by a hash.
        let name = Hash::of(&[target.address().as_bytes()]);
        let path = dir.join(format!("{name:.16}.json"));
        let lock = try_lock(&path)?.ok_or_else(|| {
            Code::Conflict
                .error("another `termlink notify` already sends to that target")
                .hint("Stop it first; `termlink service list` shows whether it is a service.")
        })?;

        let mut place = Self {
            cursor: files::read_json(&path)?,
            path,
            saved_at: Instant::now(),
            _lock: lock,
        };
        if place.cursor.is_none()
            && let Some(cursor) = where_a_stopped_target_got_to(&dir)?
        {
            place.save(cursor)?;
        }
        Ok(place)
    }

    pub(super) fn save(&mut self, cursor: u64) -> Result<()> {
        if self.cursor != Some(cursor) {
            files::write_json(&self.path, &cursor)?;
            self.cursor = Some(cursor);
            self.saved_at = Instant::now();
        }
        Ok(())
    }

    /// For a stretch with nothing to tell, which it does no harm to read again.
    pub(super) fn save_now_and_then(&mut self, cursor: u64) -> Result<()> {
        if self.saved_at.elapsed() < SAVE_INTERVAL {
            return Ok(());
        }
        self.save(cursor)
    }
}

/// A new address is often an old one corrected, which must get what the old one could not take.
fn where_a_stopped_target_got_to(dir: &Path) -> Result<Option<u64>> {
    let mut furthest = None;
    for path in files::list(dir)? {
        if path.extension() == Some("json".as_ref()) && try_lock(&path)?.is_some() {
            furthest = furthest.max(files::read_json(&path)?);
        }
    }
    Ok(furthest)
}

/// Locks the place that is kept at `path`, unless another process has it.
fn try_lock(path: &Path) -> Result<Option<File>> {
    let path = path.with_extension("lock");
    let lock = File::create(&path).at(&path)?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error).at(&path),
    }
}

const SAVE_INTERVAL: Duration = Duration::from_secs(10);
