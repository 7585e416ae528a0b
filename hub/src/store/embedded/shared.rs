//! The state that the writer, the readers and a rewrite share, and the reading of records.

use std::ops::Range;
use std::sync::RwLock;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use termlink_protocol::limits::PAGE_BYTES;
use termlink_protocol::{Error, Record, Result, Topic};

use super::expired::ExpiredBytes;
use super::format::Entry;
use super::health::Health;
use super::index::{Index, Slot, SlotLookup};
use super::log::Log;
use super::replies::Replies;
use super::reserve::Reserve;
use super::segments::Segments;
use crate::model::schema;
use crate::store::{Lookup, Signals};

pub(super) struct Shared {
    pub(super) segments: Segments,
    pub(super) index: Index,
    pub(super) signals: Signals,
    pub(super) replies: Replies,
    pub(super) health: Health,
    pub(super) reserve: Reserve,
    pub(super) expired: ExpiredBytes,
    /// How often a save of the index in the background has failed.
    pub(super) failed_saves: AtomicU64,
    /// Readers hold this lock. A rewrite holds it exclusively while it replaces a segment and that
    /// segment's slots in the index.
    pub(super) swap_lock: RwLock<()>,
    last_segment: AtomicU32,
}

impl Shared {
    pub(super) fn new(
        segments: Segments,
        index: Index,
        reserve: Reserve,
        last_segment: u32,
    ) -> Self {
        Self {
            segments,
            index,
            signals: Signals::default(),
            replies: Replies::default(),
            health: Health::default(),
            reserve,
            expired: ExpiredBytes::default(),
            failed_saves: AtomicU64::new(0),
            swap_lock: RwLock::default(),
            last_segment: AtomicU32::new(last_segment),
        }
    }

    /// Reads one page of the records that hold `offsets`. It may wait for the disk.
    pub(super) fn read(&self, topic: &Topic, offsets: &Range<u64>) -> Result<Vec<Record>> {
        let _no_swap = self.swap_lock.read();
        self.read_locked(topic, offsets)
    }

    /// Reads `offsets` if they lie in the topic's newest record, in the last segment. Such a record
    /// was just written, so it is in the system's cache and not worth a change of threads.
    pub(super) fn read_if_cached(
        &self,
        topic: &Topic,
        offsets: &Range<u64>,
    ) -> Result<Option<Vec<Record>>> {
        if let [slot] = self.index.slots(topic, offsets.start)?[..]
            && slot.extent.start.segment == self.last_segment()
            && slot.last + 1 >= offsets.end
            && let Ok(_no_swap) = self.swap_lock.try_read()
        {
            return Ok(Some(self.read_locked(topic, offsets)?));
        }
        Ok(None)
    }

    /// The caller holds `swap_lock`.
    fn read_locked(&self, topic: &Topic, offsets: &Range<u64>) -> Result<Vec<Record>> {
        let slots = self.page_of_slots(topic, offsets)?;
        let extents: Vec<_> = slots.iter().map(|slot| slot.extent).collect();
        let entries = self.segments.fetch(&extents)?;

        let mut records = Vec::with_capacity(slots.len());
        let mut next = offsets.start;
        for (slot, entry) in slots.iter().zip(entries) {
            let Entry::Record(_, record) = entry else {
                return Err(self.wrong_slot(topic, slot));
            };
            if record.batch.topic != *topic || record.offsets().end != slot.last + 1 {
                return Err(self.wrong_slot(topic, slot));
            }

            // A page ends where records are missing.
            if record.offset > next {
                break;
            }
            next = slot.last + 1;
            records.push(record);
        }
        Ok(records)
    }

    /// Returns the slots for `offsets`, up to a page of bytes or the first expired record.
    fn page_of_slots(&self, topic: &Topic, offsets: &Range<u64>) -> Result<Vec<Slot>> {
        let mut slots = Vec::new();
        let mut bytes = 0;
        let mut next = offsets.start;

        while next < offsets.end {
            let block = self.index.slots(topic, next)?;
            if block.is_empty() {
                break;
            }
            for slot in block {
                if slot.is_trace || next >= offsets.end || bytes >= PAGE_BYTES {
                    return Ok(slots);
                }
                next = slot.last + 1;
                bytes += slot.extent.size as usize;
                slots.push(slot);
            }
        }
        Ok(slots)
    }

    /// The error for a slot that points to something other than its record.
    fn wrong_slot(&self, topic: &Topic, slot: &Slot) -> Error {
        let at = slot.extent.start;
        let reason = format!("offset {} of {topic} is not there", slot.last);
        self.segments
            .damage(at.segment, at.byte, reason)
            .hint("Stop the hub, delete its index directory and start it again.")
    }

    pub(super) fn last_segment(&self) -> u32 {
        self.last_segment.load(Ordering::Relaxed)
    }

    pub(super) fn set_last_segment(&self, number: u32) {
        self.last_segment.store(number, Ordering::Relaxed);
    }

    /// Fails if posts would fail, as far as the store knows.
    pub(super) fn writable(&self) -> Result<()> {
        self.health.check()?;
        // Every post reads this value.
        self.index.value(&schema::next_serial())?;
        Ok(())
    }

    pub(super) fn record_failed_write(&self, log: &Log, error: &Error) {
        if log.has_stopped() {
            self.health.record_stop(error);
        } else {
            self.health.record_failed_write(error);
        }
    }

    /// Fits the reserve to the segments as they are now.
    pub(super) fn resize_reserve(&self) {
        if let Ok(bytes) = self.segments.largest_size() {
            self.reserve.set_largest_segment(bytes);
        }
        if let Err(error) = self.reserve.fill() {
            self.health.record_failed_write(&error);
        }
    }
}
