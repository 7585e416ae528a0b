//! What an entry of the log means for the index, and the keys under which records are found.

use bytes::Bytes;
use data_encoding::BASE32HEX_NOPAD;
use termlink_protocol::codec::{Put, Reader};
use termlink_protocol::limits::BATCH_MESSAGES;
use termlink_protocol::{BatchId, Fingerprint, Hash, Result, Topic};

use super::format::Entry;
use super::index::{Changes, Index};
use super::segments::{Extent, Position};
use crate::model::schema::Key;
use crate::store::stage::View;
use crate::store::{Scan, pointers, totals};

/// Slots share a key in blocks of this many offsets, so that a page takes few look-ups.
const BLOCK_OFFSETS: u64 = BATCH_MESSAGES as u64;

/// Where the record that ends at offset `last` is, or its trace.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub(super) last: u64,
    pub(super) extent: Extent,
    pub(super) is_trace: bool,
}

impl Slot {
    const BYTES: usize = 14;

    /// The slot that `entry` fills, with its topic and the key of its id.
    pub(super) fn of(entry: &Entry, extent: Extent) -> Option<(Self, &Topic, Key<u64>)> {
        let (topic, author, id, last) = match entry {
            Entry::Record(_, record) => {
                let batch = &record.batch;
                (
                    &batch.topic,
                    batch.author.fingerprint(),
                    batch.id,
                    record.offsets().end - 1,
                )
            }
            Entry::Trace(trace) => (&trace.topic, trace.author, trace.id, trace.last),
            Entry::Value(..) => return None,
        };
        let slot = Self {
            last,
            extent,
            is_trace: matches!(entry, Entry::Trace(_)),
        };
        Some((slot, topic, id_key(topic, author, id)))
    }

    pub(super) fn block_key(&self, topic: &Topic) -> String {
        block_key(topic, self.last / BLOCK_OFFSETS)
    }

    pub(super) fn encode(&self, block: &mut Vec<u8>) {
        let Extent { start, size } = self.extent;
        block
            .u8((self.last % BLOCK_OFFSETS) as u8)
            .u8(self.is_trace.into());
        block.u32(start.segment).u32(start.byte).u32(size);
    }

    /// The slots in the block under `key`, in order.
    pub(super) fn all_in(key: &str, block: Bytes) -> Result<Vec<Self>> {
        let number = key
            .rsplit('/')
            .next()
            .and_then(|hex| u64::from_str_radix(hex, 16).ok());
        let (first, mut from) = (number.unwrap_or(0) * BLOCK_OFFSETS, Reader::new(block));
        let mut slots = Vec::with_capacity(from.remaining() / Self::BYTES);
        while from.remaining() > 0 {
            let (last, is_trace) = (first + u64::from(from.u8()?), from.u8()? == 1);
            let start = Position {
                segment: from.u32()?,
                byte: from.u32()?,
            };
            slots.push(Self {
                last,
                extent: Extent {
                    start,
                    size: from.u32()?,
                },
                is_trace,
            });
        }
        Ok(slots)
    }

    /// The blocks that hold the slots of `topic` before `offset`.
    pub(super) fn blocks_before(topic: &Topic, offset: u64) -> Scan {
        let keys = block_key(topic, 0)..block_key(topic, offset.div_ceil(BLOCK_OFFSETS));
        Scan {
            keys,
            limit: usize::MAX,
            reverse: false,
        }
    }
}

/// The index plus a group that is not yet synced, which only the writer may see.
pub(super) struct Staged<'a> {
    index: &'a Index,
    changes: Changes,
}

impl<'a> Staged<'a> {
    pub(super) fn new(index: &'a Index) -> Self {
        Self {
            index,
            changes: Changes::new(),
        }
    }

    /// Takes in one entry. Live commits and replay both come through here.
    pub(super) fn apply(&mut self, extent: Extent, entry: &Entry) -> Result<()> {
        if let Some((slot, topic, id)) = Slot::of(entry, extent) {
            self.place(topic, slot)?;
            self.changes.extend([id.set(&slot.last)]);
        }
        match entry {
            Entry::Value(key, value) => _ = self.changes.insert(key.clone(), value.clone()),
            Entry::Record(tally, record) => {
                let values = totals(record, *tally)
                    .into_iter()
                    .chain(pointers(record, *tally));
                self.changes
                    .extend(values.map(|(key, value)| (key, Some(value))));
            }
            Entry::Trace(_) => {}
        }
        Ok(())
    }

    pub(super) fn finish(self) -> Changes {
        self.changes
    }

    fn place(&mut self, topic: &Topic, slot: Slot) -> Result<()> {
        let key = slot.block_key(topic);
        let mut block = match self.changes.remove(&key) {
            Some(staged) => Vec::from(staged.unwrap_or_default()),
            None => self.index.get(&key)?.unwrap_or_default().to_vec(),
        };
        slot.encode(&mut block);
        self.changes.insert(key, Some(block.into()));
        Ok(())
    }
}

impl View for Staged<'_> {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.changes
            .get(key)
            .map_or_else(|| self.index.get(key), |value| Ok(value.clone()))
    }
}

impl<T: View> Slots for T {}

/// Look-ups that work the same with and without the staged group.
pub(super) trait Slots: View {
    /// The first slot that ends at or after `offset`, and some that follow it.
    fn slots(&self, topic: &Topic, offset: u64) -> Result<Vec<Slot>> {
        // No batch is longer than a block, so it ends in this block or the next.
        for number in [offset / BLOCK_OFFSETS, offset / BLOCK_OFFSETS + 1] {
            let key = block_key(topic, number);
            let mut slots = Slot::all_in(&key, self.get(&key)?.unwrap_or_default())?;
            slots.retain(|slot| slot.last >= offset);
            if !slots.is_empty() {
                return Ok(slots);
            }
        }
        Ok(Vec::new())
    }
}

/// The last offset of the batch with this id. The time in an id comes first, so that new keys
/// fall together, and a hash stands for the rest, so that they are short.
pub(super) fn id_key(topic: &Topic, author: Fingerprint, id: BatchId) -> Key<u64> {
    let mut short = Hash::of(&[&author.0, &id.0, topic.as_str().as_bytes()]).0;
    short[..6].copy_from_slice(&id.0[..6]);
    Key::new(format!("~id/{}", BASE32HEX_NOPAD.encode(&short[..20])))
}

fn block_key(topic: &Topic, number: u64) -> String {
    format!("~at/{topic}/{number:014x}")
}
