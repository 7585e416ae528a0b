//! How far in the log one target has been told.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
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
        // A target's address may be a secret, so its file is named by a hash.
        let me = client.identity().fingerprint();
        let name = Hash::of(&[&me.0, target.address().as_bytes()]);
        let dir = client.membership().dir().join("notify");
        files::make_dir(&dir)?;

        let lock_path = dir.join(format!("{name:.16}.lock"));
        let lock = File::create(&lock_path).at(&lock_path)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::Error(error)) => return Err(error).at(&lock_path),
            Err(TryLockError::WouldBlock) => {
                return Err(Code::Conflict
                    .error("another `termlink notify` already sends to that target")
                    .hint(
                        "Stop it first; `termlink service list` shows whether it is a service.",
                    ));
            }
        }

        let path = lock_path.with_extension("json");
        Ok(Self {
            cursor: files::read_json(&path)?,
            path,
            saved_at: Instant::now(),
            _lock: lock,
        })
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

const SAVE_INTERVAL: Duration = Duration::from_secs(10);
