//! The index: the latest values, and where each record is. The log can always rebuild it.
//!
//! Changes gather in memory and reach sled in bulk, together with a checkpoint. A start replays
//! the log from that checkpoint, so sled never needs a sync.

use std::collections::BTreeMap;
use std::sync::{PoisonError, RwLock, RwLockReadGuard};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use termlink_protocol::codec::{Put, Reader};
use termlink_protocol::{Batch, Code, Error, Record, Result, Topic};

use super::disk::Table;
use super::format::Entry;
use super::segments::{Position, Segments, Survey};
use crate::keys::{self, Key};
use crate::store::{Scan, derived};

/// Changed keys with their new values.
pub(super) type Changes = BTreeMap<String, Option<Bytes>>;

/// The index as of the last synced group.
pub(super) struct Index {
    saved: Box<dyn Table>,
    unsaved: RwLock<Changes>,
}

/// How much of which log an index holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Checkpoint {
    layout: u32,
    log_id: u64,
    rewrites: u64,
    next_group: u64,
}

impl Index {
    /// Opens the index and brings it up to date; rebuilds it if it does not fit the log.
    pub(super) fn open(segments: &Segments, log: &Survey) -> Result<Self> {
        let empty = Checkpoint {
            layout: LAYOUT,
            log_id: log.log_id,
            rewrites: log.rewrites(),
            next_group: 0,
        };
        let found = Self::of(segments, false)
            .ok()
            .and_then(|index| Some((index.checkpoint().ok()?, index)));
        if let Some((saved, _)) = &found
            && (saved.log_id == log.log_id || log.headers.is_empty())
            && saved.next_group > log.next_group + u64::from(!log.torn.is_empty())
        {
            return Err(Code::Damaged
                .error(format!(
                    "the log has lost acknowledged data: it holds {} groups, and held {}",
                    log.next_group, saved.next_group
                ))
                .hint(format!(
                    "Put the missing segments back. To accept the loss, delete {}.",
                    segments.dir.with_file_name("index").display()
                )));
        }
        let fits = |saved: &Checkpoint| {
            Checkpoint { next_group: 0, ..*saved } == empty && saved.next_group <= log.next_group
        };
        let (saved, index) = match found.filter(|(saved, _)| fits(saved)) {
            Some(usable) => usable,
            None => {
                if log.next_group > 0 {
                    tracing::info!("rebuilding the index from the log");
                }
                let index = Self::of(segments, true)?;
                index.publish(Changes::from([checkpoint_key().set(&empty)]));
                index.save()?;
                (empty, index)
            }
        };
        segments.replay(log, saved.next_group, |number, entries| {
            let mut staged = Staged::next_group(&index)?;
            entries.iter().try_for_each(|(position, entry)| staged.apply(*position, entry))?;
            staged.publish();
            index.save_if_due(number)
        })?;
        Ok(index)
    }

    pub(super) fn scan(&self, scan: &Scan) -> Result<Vec<(String, Bytes)>> {
        if scan.keys.is_empty() {
            return Ok(Vec::new());
        }
        let unsaved = self.unsaved();
        let newer = unsaved.range(scan.keys.clone());
        let mut older = self.saved.range(scan);
        // The first `limit` of each source hold the first `limit` of both.
        let mut found = BTreeMap::new();
        while found.len() < scan.limit {
            let Some((key, value)) = older.next().transpose().map_err(unreadable)? else { break };
            if !unsaved.contains_key(&key) {
                found.insert(key, value);
            }
        }
        let live = newer.filter_map(|(key, value)| Some((key.clone(), value.clone()?)));
        Ok(if scan.reverse {
            found.extend(live.rev().take(scan.limit));
            found.into_iter().rev().take(scan.limit).collect()
        } else {
            found.extend(live.take(scan.limit));
            found.into_iter().take(scan.limit).collect()
        })
    }

    /// Saves when memory, or the replay after a crash, would otherwise grow large.
    pub(super) fn save_if_due(&self, group: u64) -> Result<()> {
        let due = self.unsaved().len() >= UNSAVED_KEYS || group.is_multiple_of(UNSAVED_GROUPS);
        if due { self.save() } else { Ok(()) }
    }

    /// Moves the unsaved changes into sled. Only the writer calls this, so none can arrive meanwhile.
    pub(super) fn save(&self) -> Result<()> {
        self.saved.apply(&self.unsaved()).map_err(unreadable)?;
        self.unsaved.write().unwrap_or_else(PoisonError::into_inner).clear();
        Ok(())
    }

    fn of(segments: &Segments, anew: bool) -> Result<Self> {
        Ok(Self {
            saved: segments.disk.table(anew).map_err(unreadable)?,
            unsaved: RwLock::default(),
        })
    }

    fn checkpoint(&self) -> Result<Checkpoint> {
        self.value(&checkpoint_key())?.ok_or_else(|| unreadable("it has no checkpoint"))
    }

    fn publish(&self, changes: Changes) {
        self.unsaved.write().unwrap_or_else(PoisonError::into_inner).extend(changes);
    }

    fn unsaved(&self) -> RwLockReadGuard<'_, Changes> {
        self.unsaved.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl View for Index {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match self.unsaved().get(key) {
            Some(value) => Ok(value.clone()),
            None => self.saved.get(key).map_err(unreadable),
        }
    }
}

/// The index plus a group that is not yet synced, which only the writer may see.
pub(super) struct Staged<'a> {
    index: &'a Index,
    changes: Changes,
}

impl<'a> Staged<'a> {
    /// Starts on the group that follows those in `index`.
    pub(super) fn next_group(index: &'a Index) -> Result<Self> {
        Self::new(index, |checkpoint| checkpoint.next_group += 1)
    }

    /// Starts on the new positions in a segment that is being replaced. If a crash comes between
    /// the two, the counts of rewrites differ, and the index is rebuilt.
    pub(super) fn rewrite(index: &'a Index) -> Result<Self> {
        Self::new(index, |checkpoint| checkpoint.rewrites += 1)
    }

    fn new(index: &'a Index, advance: impl FnOnce(&mut Checkpoint)) -> Result<Self> {
        let mut checkpoint = index.checkpoint()?;
        advance(&mut checkpoint);
        Ok(Self { index, changes: Changes::from([checkpoint_key().set(&checkpoint)]) })
    }

    /// Takes in one entry. Live commits and replay both come through here.
    pub(super) fn apply(&mut self, position: Position, entry: &Entry) -> Result<()> {
        match entry {
            Entry::Value(key, value) => _ = self.changes.insert(key.clone(), value.clone()),
            Entry::Record(serial, record) => {
                let batch = &record.batch;
                let posts = keys::posts(&batch.topic).at(batch.author.fingerprint());
                let values = derived(record, *serial, self.value(&posts)?.unwrap_or(0));
                self.place(record, position)?;
                self.changes.extend(values.into_iter().map(|(key, value)| (key, Some(value))));
                self.changes.extend([batch_key(batch).set(&record.offset)]);
            }
        }
        Ok(())
    }

    /// Makes the changes visible, and returns their keys. It follows a sync, so it cannot fail.
    pub(super) fn publish(self) -> Vec<String> {
        let keys = self.changes.keys().cloned().collect();
        self.index.publish(self.changes);
        keys
    }

    /// Notes a record's position in the block of its last offset.
    pub(super) fn place(&mut self, record: &Record, position: Position) -> Result<()> {
        let last = record.offsets().end - 1;
        let key = block_key(&record.batch.topic, last / BLOCK_OFFSETS);
        let mut block = self.get(&key)?.unwrap_or_default().to_vec();
        let mut slot = Vec::new();
        slot.u8((last % BLOCK_OFFSETS) as u8).u32(position.segment).u32(position.byte);
        match block.chunks_exact_mut(slot.len()).find(|known| known[0] == slot[0]) {
            Some(moved) => moved.copy_from_slice(&slot),
            None => block.extend(slot),
        }
        self.changes.insert(key, Some(block.into()));
        Ok(())
    }
}

impl View for Staged<'_> {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.changes.get(key).map_or_else(|| self.index.get(key), |value| Ok(value.clone()))
    }
}

/// Look-ups that work the same with and without the staged group.
pub(super) trait View {
    fn get(&self, key: &str) -> Result<Option<Bytes>>;

    fn value<T: serde::de::DeserializeOwned>(&self, key: &Key<T>) -> Result<Option<T>> {
        self.get(key.as_str())?.map(|bytes| key.parse(&bytes)).transpose()
    }

    /// The offset of the record that has the same topic, author and id as `batch`.
    fn original(&self, batch: &Batch) -> Result<Option<u64>> {
        self.value(&batch_key(batch))
    }

    /// The position of the record that holds `offset`, and of some that follow it.
    fn positions(&self, topic: &Topic, offset: u64) -> Result<Vec<Position>> {
        let mut positions = Vec::new();
        // No batch is longer than a block, so it ends in this block or the next.
        for number in [offset / BLOCK_OFFSETS, offset / BLOCK_OFFSETS + 1] {
            let mut block = Reader::new(self.get(&block_key(topic, number))?.unwrap_or_default());
            while block.remaining() > 0 {
                let last = number * BLOCK_OFFSETS + u64::from(block.u8()?);
                let position = Position { segment: block.u32()?, byte: block.u32()? };
                positions.extend((last >= offset).then_some(position));
            }
            if !positions.is_empty() {
                break;
            }
        }
        Ok(positions)
    }
}

fn checkpoint_key() -> Key<Checkpoint> {
    Key::new("~checkpoint".to_owned())
}

fn batch_key(batch: &Batch) -> Key<u64> {
    Key::new(format!("~id/{}/{}/{}", batch.topic, batch.author.fingerprint(), batch.id))
}

fn block_key(topic: &Topic, number: u64) -> String {
    format!("~at/{topic}/{number:014x}")
}

fn unreadable(cause: impl std::fmt::Display) -> Error {
    Code::Io
        .error(format!("the hub's index has failed: {cause}"))
        .hint("Check the hub's disk; then stop the hub, delete its index directory and start it.")
}

/// Raised whenever keys or derived values change, which makes every hub rebuild its index.
const LAYOUT: u32 = 2;
/// Positions share a key in blocks of this many offsets, since sled's cost goes by keys.
const BLOCK_OFFSETS: u64 = termlink_protocol::limits::BATCH_MESSAGES as u64;
const UNSAVED_KEYS: usize = 1024;
const UNSAVED_GROUPS: u64 = 4096;
