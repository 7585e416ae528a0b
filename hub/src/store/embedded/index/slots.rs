//! The index's own keys, which find a record by its offset or by its batch's id.
//!
//! They start with `~`, which no key of the hub's schema does.

use std::ops::Range;

use bytes::Bytes;
use data_encoding::BASE32HEX_NOPAD;
use termlink_protocol::codec::{Put, Reader};
use termlink_protocol::limits::BATCH_MESSAGES;
use termlink_protocol::{BatchId, Fingerprint, Hash, Result, Topic};

use super::super::format::Entry;
use super::super::position::{Extent, Position};
use crate::model::schema::Key;
use crate::store::{Lookup, Scan};

/// The slots of this many offsets share one key, as a block, so that a page takes few look-ups.
const BLOCK_OFFSETS: u64 = BATCH_MESSAGES as u64;

/// The place in the log of one record, or of its trace.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    /// The offset of the record's last message.
    pub(crate) last: u64,
    pub(crate) extent: Extent,
    pub(crate) is_trace: bool,
}

impl Slot {
    const BYTES: usize = 14;

    /// Returns the slot of a record or a trace, with its topic and the key of its batch's id.
    pub(crate) fn of(entry: &Entry, extent: Extent) -> Option<(Self, &Topic, Key<u64>)> {
        match entry {
            Entry::Record(_, record) => {
                let batch = &record.batch;
                let slot = Self {
                    last: record.offsets().end - 1,
                    extent,
                    is_trace: false,
                };
                let id_key = batch_id_key(&batch.topic, batch.author.fingerprint(), batch.id);
                Some((slot, &batch.topic, id_key))
            }
            Entry::Trace(trace) => {
                let slot = Self {
                    last: trace.last,
                    extent,
                    is_trace: true,
                };
                let id_key = batch_id_key(&trace.topic, trace.author, trace.id);
                Some((slot, &trace.topic, id_key))
            }
            Entry::Value(..) => None,
        }
    }

    pub(crate) fn block_key(&self, topic: &Topic) -> String {
        block_key(topic, self.last / BLOCK_OFFSETS)
    }

    /// Appends this slot to its block.
    pub(crate) fn encode(&self, block: &mut Vec<u8>) {
        block
            .u8((self.last % BLOCK_OFFSETS) as u8)
            .u8(self.is_trace.into())
            .u32(self.extent.start.segment)
            .u32(self.extent.start.byte)
            .u32(self.extent.size);
    }

    /// Returns the slots of the block that is stored under `key`, in order.
    pub(crate) fn decode_block(key: &str, block: Bytes) -> Result<Vec<Self>> {
        let first_offset = block_number(key).unwrap_or(0) * BLOCK_OFFSETS;
        let mut from = Reader::new(block);
        let mut slots = Vec::with_capacity(from.remaining() / Self::BYTES);

        while from.remaining() > 0 {
            let last = first_offset + u64::from(from.u8()?);
            let is_trace = from.u8()? == 1;
            let start = Position {
                segment: from.u32()?,
                byte: from.u32()?,
            };
            let extent = Extent {
                start,
                size: from.u32()?,
            };
            slots.push(Self {
                last,
                extent,
                is_trace,
            });
        }
        Ok(slots)
    }

    /// The scan for the blocks that hold the slots of `topic` that end in `offsets`.
    pub(crate) fn blocks(topic: &Topic, offsets: &Range<u64>) -> Scan {
        let first = offsets.start / BLOCK_OFFSETS;
        let end = offsets.end.div_ceil(BLOCK_OFFSETS);
        let keys = block_key(topic, first)..block_key(topic, end);
        Scan {
            keys,
            limit: usize::MAX,
            reverse: false,
        }
    }
}

/// Finds slots, in the index alone or with an unsynced group on top.
pub(crate) trait SlotLookup: Lookup {
    /// Returns the first slot that ends at or after `offset`, and the rest of its block.
    fn slots(&self, topic: &Topic, offset: u64) -> Result<Vec<Slot>> {
        // No batch is longer than a block, so it ends in this block or the next.
        let first_block = offset / BLOCK_OFFSETS;
        for number in [first_block, first_block + 1] {
            let key = block_key(topic, number);
            let block = self.get(&key)?.unwrap_or_default();

            let mut slots = Slot::decode_block(&key, block)?;
            slots.retain(|slot| slot.last >= offset);
            if !slots.is_empty() {
                return Ok(slots);
            }
        }
        Ok(Vec::new())
    }
}

impl<T: Lookup> SlotLookup for T {}

/// The key that holds the last offset of the batch with this id.
///
/// The key starts with the id's timestamp, so that new keys sort close together. A hash stands for
/// the rest, so that the key is short.
pub(crate) fn batch_id_key(topic: &Topic, author: Fingerprint, id: BatchId) -> Key<u64> {
    let mut short = Hash::of(&[&author.0, &id.0, topic.as_str().as_bytes()]).0;
    short[..6].copy_from_slice(&id.0[..6]);
    Key::new(format!("~id/{}", BASE32HEX_NOPAD.encode(&short[..20])))
}

fn block_key(topic: &Topic, number: u64) -> String {
    format!("~at/{topic}/{number:014x}")
}

fn block_number(key: &str) -> Option<u64> {
    let (_, hex) = key.rsplit_once('/')?;
    u64::from_str_radix(hex, 16).ok()
}
