//! The index holds the latest values and the position of each record. The log can always rebuild it.
//!
//! Changes gather in memory and are saved in bulk, together with a checkpoint. A start replays the
//! log from that checkpoint. The saved part is a [`Table`], which `lsm` and `sled` implement.

mod engine;
mod lsm;
mod sled;
mod slots;
mod update;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use termlink_protocol::{Code, Error, Result};

pub use self::engine::IndexEngine;
pub(super) use self::slots::{Slot, SlotLookup, batch_id_key};
pub(super) use self::update::IndexUpdate;
use super::segments::{Segments, Survey};
use crate::model::schema::Key;
use crate::store::{Lookup, Scan};

/// Raise this whenever keys or derived values change. Every hub then rebuilds its index.
const LAYOUT: u32 = 3;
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
    table: Box<dyn Table>,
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
            table,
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
        let mut older = self.table.range(scan).map_err(index_failed)?;
        while found.len() < scan.limit
            && let Some(pair) = older.next()
        {
            let (key, value) = pair.map_err(index_failed)?;
            if !newer.contains_key(&key) {
                found.insert(key, value);
            }
        }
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
        self.table.apply(&changes).map_err(index_failed)?;
        self.recent_mut().saving = Arc::default();
        Ok(())
    }

    /// Releases the table, so that this process can open the index again.
    pub(super) fn close(&self) {
        self.table.close();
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

        self.table.get(key).map_err(index_failed)
    }
}

/// The changes that are not in the table yet.
struct Recent {
    unsaved: Changes,
    /// How many bytes of the log the unsaved changes come from.
    unsaved_bytes: usize,
    /// The changes of the save that is under way, or that failed. They are older than `unsaved`.
    saving: Arc<Changes>,
    checkpoint: Checkpoint,
}

impl Recent {
    fn changes_in(&self, scan: &Scan) -> Changes {
        let older = self.saving.range(scan.keys.clone());
        let newer = self.unsaved.range(scan.keys.clone());
        older
            .chain(newer)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }

    /// Moves the unsaved changes and the checkpoint to `saving`, and returns them.
    fn begin_save(&mut self) -> Arc<Changes> {
        let mut changes = std::mem::take(&mut self.unsaved);
        let (key, value) = Checkpoint::key().set(&self.checkpoint);
        changes.insert(key, value);

        // A failed save has left its changes in `saving`, and they are tried again.
        for (key, value) in self.saving.iter() {
            changes.entry(key.clone()).or_insert_with(|| value.clone());
        }

        self.saving = Arc::new(changes);
        self.unsaved_bytes = 0;
        self.saving.clone()
    }
}

/// An index as a start finds it on disk.
struct SavedIndex {
    table: Box<dyn Table>,
    checkpoint: Checkpoint,
}

impl SavedIndex {
    /// Returns `None` if the index is missing or unreadable. Fails if it is ahead of the log.
    fn find(segments: &Segments, log: &Survey) -> Result<Option<Self>> {
        let table = match segments.disk.open_table() {
            Ok(table) => table,
            // An index that is in use is not damaged, and must not be replaced.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                return Err(Code::Conflict.error(format!("cannot open the hub's index: {error}")));
            }
            Err(_) => return Ok(None),
        };
        let Some(checkpoint) = Checkpoint::read(&*table) else {
            return Ok(None);
        };

        if checkpoint.is_ahead_of(log) {
            return Err(Code::Damaged
                .error(format!(
                    "the log has lost acknowledged data: it holds {} groups, and held {}",
                    log.next_group, checkpoint.next_group
                ))
                .hint(format!(
                    "Put the missing segments back. To accept the loss, delete {}.",
                    segments.disk.table_path().display()
                )));
        }
        Ok(Some(Self { table, checkpoint }))
    }
}

/// Says which log an index belongs to, and how much of it the index holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Checkpoint {
    layout: u32,
    log_id: u64,
    /// A crash between a rewrite and the next save makes this differ from the log's count.
    rewrites: u64,
    next_group: u64,
}

impl Checkpoint {
    fn start_of(log: &Survey) -> Self {
        Self {
            layout: LAYOUT,
            log_id: log.log_id,
            rewrites: log.rewrites(),
            next_group: 0,
        }
    }

    fn read(table: &dyn Table) -> Option<Self> {
        let key = Self::key();
        let bytes = table.get(key.as_str()).ok()??;
        key.parse(&bytes).ok()
    }

    fn key() -> Key<Self> {
        Key::new("~checkpoint".to_owned())
    }

    /// Whether replaying the rest of `log` gives a correct index.
    fn fits(&self, log: &Survey) -> bool {
        self.layout == LAYOUT
            && self.log_id == log.log_id
            && self.rewrites == log.rewrites()
            && self.next_group <= log.next_group
    }

    /// Whether the index has seen groups that `log` has lost.
    fn is_ahead_of(&self, log: &Survey) -> bool {
        // A log that is gone altogether has no id to compare.
        let same_log = self.log_id == log.log_id || log.headers.is_empty();
        // A torn last group is saved aside and reported, so it does not count as lost here.
        let torn_groups = u64::from(!log.torn.is_empty());
        same_log && self.next_group > log.next_group + torn_groups
    }
}

fn index_failed(cause: io::Error) -> Error {
    Code::Io
        .error(format!("the hub's index has failed: {cause}"))
        .hint("Check the hub's disk; then stop the hub, delete its index directory and start it.")
}
