//! The index holds the latest values and the position of each record. The log can always rebuild it.
//!
//! Changes gather in memory and are saved in bulk, together with a checkpoint. A start replays the
//! log from that checkpoint. The saved part is a [`Table`], which `lsm` and `sled` implement.

mod checkpoint;
mod engine;
mod lsm;
mod recent;
mod sled;
mod slots;
mod update;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use bytes::Bytes;
use termlink_protocol::{Code, Error, Result};

use self::checkpoint::{Checkpoint, SavedIndex};
pub use self::engine::IndexEngine;
use self::recent::Recent;
pub(super) use self::slots::{Slot, SlotLookup, batch_id_key};
pub(super) use self::update::IndexUpdate;
use super::disk::Disk;
use super::segments::{Segments, Survey};
use crate::store::{Lookup, Scan};

/// A save is due after this many changed keys, which bounds memory and the replay after a crash.
const UNSAVED_KEYS: usize = 16_384;
/// A save is also due after this many bytes of the log.
const UNSAVED_BYTES: usize = 16 << 20;

/// Changed keys with their new values. `None` deletes a key.
pub(crate) type Changes = BTreeMap<String, Option<Bytes>>;

/// Keys with their values, read one by one.
pub(crate) type Pairs = Box<dyn Iterator<Item = io::Result<(String, Bytes)>>>;

/// Ordered keys on disk, as an index engine provides them.
pub(crate) trait Table: Send + Sync {
    fn get(&self, key: &str) -> io::Result<Option<Bytes>>;

    /// Lists the scan's range in the scan's direction. The caller applies the limit.
    fn range(&self, scan: &Scan) -> io::Result<Pairs>;

    /// Writes `changes`. A crash may undo the latest calls, but never a part of one.
    fn apply(&self, changes: &Changes) -> io::Result<()>;

    /// Releases any lock that would keep the table from being opened again. Later calls may fail.
    fn close(&self) {}
}

/// The index as of the last synced group.
pub(crate) struct Index {
    /// This is `None` if a purge has closed the table and could not open the next.
    table: RwLock<Option<Box<dyn Table>>>,
    recent: RwLock<Recent>,
    /// Held during a save, so that saves do not overlap.
    save_lock: Mutex<()>,
}

impl Index {
    /// Opens the index and brings it up to date. An index that does not fit the log is rebuilt.
    pub(super) fn open(segments: &Segments, log: &Survey) -> Result<Self> {
        if let Some(saved) = SavedIndex::find(segments, log)?
            && saved.checkpoint.fits(log)
        {
            match Self::catch_up(saved.table, saved.checkpoint, segments, log) {
                // The table has failed, and the rebuild below replaces it.
                Err(error) if error.code == Code::Io => tracing::warn!("{error}"),
                caught_up => return caught_up,
            }
        }

        if log.next_group > 0 {
            tracing::info!("building the index from the log");
        }
        let table = segments.disk.recreate_table().map_err(index_failed)?;
        Self::catch_up(table, Checkpoint::start_of(log), segments, log)
    }

    /// Fails if the saved index has seen groups that the log no longer holds.
    fn check_not_ahead(segments: &Segments, log: &Survey) -> Result<()> {
        SavedIndex::find(segments, log)?;
        Ok(())
    }

    /// Replays the groups that follow `checkpoint`.
    fn catch_up(
        table: Box<dyn Table>,
        checkpoint: Checkpoint,
        segments: &Segments,
        log: &Survey,
    ) -> Result<Self> {
        let recent = Recent {
            unsaved: Changes::new(),
            unsaved_bytes: 0,
            saving: Arc::default(),
            checkpoint,
        };
        let index = Self {
            table: RwLock::new(Some(table)),
            recent: RwLock::new(recent),
            save_lock: Mutex::default(),
        };

        segments.replay(log, checkpoint.next_group, |number, entries| {
            let mut update = IndexUpdate::new(&index);
            let mut log_bytes = 0;
            for (extent, entry) in &entries {
                update.add(*extent, entry)?;
                log_bytes += extent.size as usize;
            }

            index.publish_group(number, update.into_changes(), log_bytes);
            if index.saves_due() > 0 {
                index.save()?;
            }
            Ok(())
        })?;
        Ok(index)
    }

    pub(super) fn scan(&self, scan: &Scan) -> Result<Vec<(String, Bytes)>> {
        if scan.keys.is_empty() {
            return Ok(Vec::new());
        }
        // The recent changes are copied, so that a long scan does not hold up the writer.
        let newer = self.recent().changes_in(scan);

        // The first `limit` keys of the result are among the table's first `limit` and the recent ones.
        let mut found = BTreeMap::new();
        self.with_table(|table| {
            let mut older = table.range(scan)?;
            while found.len() < scan.limit
                && let Some(pair) = older.next()
            {
                let (key, value) = pair?;
                if !newer.contains_key(&key) {
                    found.insert(key, value);
                }
            }
            Ok(())
        })?;
        for (key, value) in newer {
            if let Some(value) = value {
                found.insert(key, value);
            }
        }

        if scan.reverse {
            Ok(found.into_iter().rev().take(scan.limit).collect())
        } else {
            Ok(found.into_iter().take(scan.limit).collect())
        }
    }

    /// Lets readers see the changes of group `number`, which takes `log_bytes` in the log.
    ///
    /// The group is already synced, so this must not fail.
    pub(super) fn publish_group(&self, number: u64, changes: Changes, log_bytes: usize) {
        let mut recent = self.recent_mut();
        recent.unsaved_bytes += log_bytes;
        recent.unsaved.extend(changes);
        recent.checkpoint.next_group = number + 1;
    }

    /// Lets readers see the changes that the rewrite of a segment has made.
    pub(super) fn publish_rewrite(&self, changes: Changes) {
        let mut recent = self.recent_mut();
        recent.unsaved.extend(changes);
        recent.checkpoint.rewrites += 1;
    }

    /// Measures the unsaved changes in saves. Bytes of the log take no memory, so they count as one at most.
    pub(super) fn saves_due(&self) -> usize {
        let recent = self.recent();
        let for_keys = recent.unsaved.len() / UNSAVED_KEYS;
        let for_bytes = usize::from(recent.unsaved_bytes >= UNSAVED_BYTES);
        for_keys.max(for_bytes)
    }

    /// Moves the recent changes into the table, while readers and the writer go on.
    pub(super) fn save(&self) -> Result<()> {
        let _only_save = crate::util::lock(&self.save_lock);

        let changes = self.recent_mut().begin_save();
        self.with_table(|table| table.apply(&changes))?;
        self.recent_mut().saving = Arc::default();
        Ok(())
    }

    /// Replaces the table with a copy of its current values, so that no file holds earlier ones.
    ///
    /// Neither engine can be asked for that: both keep what was replaced for as long as they like.
    pub(super) fn purge(&self, disk: &dyn Disk) -> Result<()> {
        self.save()?;
        let _no_save = crate::util::lock(&self.save_lock);

        if let Err(error) = self.with_table(|table| copy_table(table, &*disk.create_next_table()?))
        {
            let _ = disk.remove_next_table();
            return Err(error);
        }

        // The engines find their files by path, so both tables are closed for the rename.
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        *table = None;
        *table = Some(disk.install_next_table().map_err(index_failed)?);
        Ok(())
    }

    /// Releases the table, so that this process can open the index again.
    pub(super) fn close(&self) {
        let _ = self.with_table(|table| {
            table.close();
            Ok(())
        });
    }

    fn with_table<T>(&self, work: impl FnOnce(&dyn Table) -> io::Result<T>) -> Result<T> {
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        let outcome = match &*table {
            Some(table) => work(&**table),
            None => Err(io::Error::other("it could not be opened again")),
        };
        outcome.map_err(index_failed)
    }

    fn recent(&self) -> RwLockReadGuard<'_, Recent> {
        self.recent.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn recent_mut(&self) -> RwLockWriteGuard<'_, Recent> {
        self.recent.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lookup for Index {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let recent = self.recent();
        if let Some(value) = recent.unsaved.get(key).or_else(|| recent.saving.get(key)) {
            return Ok(value.clone());
        }
        drop(recent);

        self.with_table(|table| table.get(key))
    }
}

/// Copies every key, in pieces of the size of a save.
fn copy_table(from: &dyn Table, to: &dyn Table) -> io::Result<()> {
    let everything = Scan {
        keys: String::new()..char::MAX.to_string(),
        limit: usize::MAX,
        reverse: false,
    };
    let mut piece = Changes::new();
    let mut piece_bytes = 0;

    for pair in from.range(&everything)? {
        let (key, value) = pair?;
        piece_bytes += value.len();
        piece.insert(key, Some(value));

        if piece.len() >= UNSAVED_KEYS || piece_bytes >= UNSAVED_BYTES {
            to.apply(&std::mem::take(&mut piece))?;
            piece_bytes = 0;
        }
    }
    to.apply(&piece)
}

fn index_failed(cause: io::Error) -> Error {
    Code::Io
        .error(format!("the hub's index has failed: {cause}"))
        .hint("Check the hub's disk; then stop the hub, delete its index directory and start it.")
}
