//! The index engine that `--index sled` selects.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use sled::{Batch, Config, Db};

use super::{Changes, Pairs, Table};
use crate::store::Scan;

const CACHE_BYTES: u64 = 16 << 20;
/// The longest wait for sled's background threads to let go of a database that was dropped.
const UNLOCK_TIMEOUT: Duration = Duration::from_secs(5);
const UNLOCK_POLL: Duration = Duration::from_millis(2);

pub(super) struct SledTable {
    dir: PathBuf,
    /// This is `None` once the table is closed.
    db: RwLock<Option<Db>>,
}

impl SledTable {
    pub(super) fn open(dir: &Path) -> io::Result<Self> {
        // A store that was dropped without being closed releases its index a moment later.
        wait_until_unlocked(dir)?;

        // `apply` flushes, so sled's own flushing thread is not needed.
        let db = Config::new()
            .path(dir)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None)
            .open()?;
        Ok(Self {
            dir: dir.to_owned(),
            db: RwLock::new(Some(db)),
        })
    }

    fn with_db<T>(&self, work: impl FnOnce(&Db) -> sled::Result<T>) -> io::Result<T> {
        let db = self.db.read().unwrap_or_else(PoisonError::into_inner);
        match &*db {
            Some(db) => Ok(work(db)?),
            None => Err(io::Error::other("it is closed")),
        }
    }
}

impl Table for SledTable {
    fn get(&self, key: &str) -> io::Result<Option<Bytes>> {
        let value = self.with_db(|db| db.get(key))?;
        Ok(value.map(Bytes::from_owner))
    }

    fn range(&self, scan: &Scan) -> io::Result<Pairs> {
        let items = self.with_db(|db| Ok(db.range(scan.keys.clone())))?;
        let pairs = items.map(|item| {
            let (key, value) = item?;
            let key = String::from_utf8_lossy(&key).into_owned();
            Ok((key, Bytes::from_owner(value)))
        });

        if scan.reverse {
            Ok(Box::new(pairs.rev()))
        } else {
            Ok(Box::new(pairs))
        }
    }

    fn apply(&self, changes: &Changes) -> io::Result<()> {
        // Readers wait while sled applies a batch, but only a batch is atomic in a crash.
        let mut batch = Batch::default();
        for (key, value) in changes {
            match value {
                Some(value) => batch.insert(key.as_str(), &value[..]),
                None => batch.remove(key.as_str()),
            }
        }

        self.with_db(|db| {
            db.apply_batch(batch)?;
            db.flush()?;
            Ok(())
        })
    }

    fn close(&self) {
        let mut db = self.db.write().unwrap_or_else(PoisonError::into_inner);
        let Some(open) = db.take() else {
            return;
        };
        drop(open);

        if let Err(error) = wait_until_unlocked(&self.dir) {
            tracing::warn!("the index was not released: {error}");
        }
    }
}

impl Drop for SledTable {
    fn drop(&mut self) {
        self.close();
    }
}

/// Waits until nothing holds the lock that sled takes on its file `db`.
///
/// sled has no call to close a database. Its threads can hold the lock after the last handle is dropped.
fn wait_until_unlocked(dir: &Path) -> io::Result<()> {
    let file = match File::open(dir.join("db")) {
        Ok(file) => file,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
    };

    let deadline = Instant::now() + UNLOCK_TIMEOUT;
    while Instant::now() < deadline {
        match file.try_lock() {
            Ok(()) => return file.unlock(),
            Err(TryLockError::WouldBlock) => std::thread::sleep(UNLOCK_POLL),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Err(io::Error::new(
        ErrorKind::ResourceBusy,
        format!("{} is in use", dir.display()),
    ))
}
