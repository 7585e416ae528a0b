//! How far the log has been read for one target, and what of that it has yet to be told.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use termlink_client::MessageId;
use termlink_client::files::{self, IoContext};
use termlink_client::protocol::Hash;
use termlink_client::{Client, Code, Result};

use super::Target;

pub(super) struct Place {
    /// The cursor as it is on disk; none before the target's first start.
    pub(super) cursor: Option<u64>,
    pub(super) waiting: Vec<MessageId>,
    /// Whether the target has been started before, although it has no cursor.
    pub(super) was_lost: bool,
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
        let was_started = path.with_extension("lock").exists();
        let lock = try_lock(&path)?.ok_or_else(|| {
            Code::Conflict
                .error("another `termlink notify` already sends to that target")
                .hint("Stop it first; `termlink service list` shows whether it is a service.")
        })?;

        let mut place = Self {
            cursor: None,
            waiting: Vec::new(),
            was_lost: was_started,
            path,
            saved_at: Instant::now(),
            _lock: lock,
        };
        if let Some((cursor, waiting)) = read(&place.path) {
            (place.cursor, place.waiting) = (Some(cursor), waiting);
        } else if let Some((cursor, waiting)) = where_a_stopped_target_got_to(&dir)? {
            place.save(cursor, waiting)?;
        }
        Ok(place)
    }

    pub(super) fn save(&mut self, cursor: u64, waiting: Vec<MessageId>) -> Result<()> {
        // The list goes first. After a crash in between, the log brings some of it again.
        if self.waiting != waiting || self.cursor.is_none() {
            files::write_json(&self.path.with_extension(WAITING), &waiting)?;
            self.waiting = waiting;
        }
        if self.cursor != Some(cursor) {
            files::write_json(&self.path, &cursor)?;
            self.cursor = Some(cursor);
            self.saved_at = Instant::now();
        }
        Ok(())
    }

    /// Whether it is time to save. It does no harm to read a short stretch of the log again.
    pub(super) fn is_stale(&self) -> bool {
        self.saved_at.elapsed() >= SAVE_INTERVAL
    }
}

/// A place that cannot be read counts as lost, and what waits is then found out anew.
fn read(path: &Path) -> Option<(u64, Vec<MessageId>)> {
    let waiting = files::read_json(&path.with_extension(WAITING)).ok()?;
    Some((files::read_json(path).ok()??, waiting.unwrap_or_default()))
}

/// A new address is often an old one corrected, which must get what the old one could not take.
fn where_a_stopped_target_got_to(dir: &Path) -> Result<Option<(u64, Vec<MessageId>)>> {
    let mut furthest = None;
    for path in files::list(dir)? {
        if path.extension() == Some("json".as_ref()) && try_lock(&path)?.is_some() {
            furthest = furthest.max(read(&path));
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

const WAITING: &str = "waiting";

const SAVE_INTERVAL: Duration = Duration::from_secs(10);
