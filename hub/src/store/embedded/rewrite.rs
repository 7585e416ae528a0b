//! Rewrites a sealed segment without what has expired, been replaced or been redacted.
//!
//! The new file is made while the writer goes on. Only the swap runs on the writer's thread.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use termlink_protocol::{Millis, Record, Result, Topic};

use super::disk::Mode;
use super::format::{Entry, Group, Header};
use super::index::{Changes, Index, Slot, SlotLookup};
use super::log::Log;
use super::segments::{Extent, Position, REWRITTEN, Segments};
use super::shared::Shared;
use crate::model::schema;
use crate::store::{Lookup, Tally, Trace, pointers, totals};
use crate::util::files::IoContext;

/// The last segment is not sealed early to reclaim less than this.
const MIN_BYTES_TO_SEAL_FOR: u64 = 1 << 20;

/// Returns the segments of which a quarter or more has expired.
///
/// With `thorough`, it returns all that hold an expired record, or whose traces may all be deleted.
pub(super) fn segments_to_reclaim(
    shared: &Shared,
    thorough: bool,
    now: Millis,
) -> Result<Vec<u32>> {
    let segments = &shared.segments;
    let mut due = BTreeSet::new();

    for (number, expired_bytes) in expired_bytes_by_segment(&shared.index)? {
        let file = segments.open(number, Mode::Read)?;
        let size = file.size().at(&segments.path(number))?;
        let sealed = number < shared.last_segment();

        let worthwhile =
            4 * expired_bytes >= size && (sealed || expired_bytes >= MIN_BYTES_TO_SEAL_FOR);
        if thorough || worthwhile {
            due.insert(number);
        }
    }

    if thorough {
        for number in 0..shared.last_segment() {
            let traces_until = segments.header(number)?.traces_until;
            if traces_until != 0 && traces_until <= now {
                due.insert(number);
            }
        }
    }
    Ok(due.into_iter().collect())
}

fn expired_bytes_by_segment(index: &Index) -> Result<BTreeMap<u32, u64>> {
    let floors = schema::floors();
    let mut expired = BTreeMap::new();

    for (key, floor) in index.scan(&floors.scan)? {
        let topic: Topic = key[floors.as_str().len()..].parse()?;
        let first_kept = schema::floor(&topic).parse(&floor)?.base.next;

        for (key, block) in index.scan(&Slot::blocks_before(&topic, first_kept))? {
            for slot in Slot::decode_block(&key, block)? {
                if slot.last < first_kept && !slot.is_trace {
                    let segment = slot.extent.start.segment;
                    *expired.entry(segment).or_default() += u64::from(slot.extent.size);
                }
            }
        }
    }
    Ok(expired)
}

/// Returns the one segment that holds the body at `offset`, or none if the body is already gone.
pub(super) fn segments_with_body(shared: &Shared, topic: &Topic, offset: u64) -> Result<Vec<u32>> {
    // Erasing the body from a copy in memory tells whether it is still there.
    let mut copies = shared.read(topic, &(offset..offset + 1))?;
    let has_body = copies.iter_mut().any(|record| record.erase(offset));
    if !has_body {
        // An earlier try may have renamed the new segment and then failed to sync the folder.
        shared.segments.sync_folder()?;
        return Ok(Vec::new());
    }

    match shared.index.slots(topic, offset)?.first() {
        Some(slot) => Ok(vec![slot.extent.start.segment]),
        None => Ok(Vec::new()),
    }
}

/// A segment's replacement, which is on the disk but not yet in its place.
pub(super) struct Rewrite {
    number: u32,
    header: Header,
    /// For each block that had a slot in the old segment, its slots in the new one.
    slots: BTreeMap<String, Vec<Slot>>,
    /// The keys that are deleted from the index at the swap.
    removed: Changes,
}

impl Rewrite {
    /// Writes the replacement of the sealed segment `number`. It also erases the body at `erase`.
    pub(super) fn prepare(
        shared: &Shared,
        number: u32,
        erase: Option<&(Topic, u64)>,
        now: Millis,
    ) -> Result<Self> {
        let segments = &shared.segments;
        let old_header = segments.header(number)?;
        let end_group = segments.header(number + 1)?.first_group;

        let header = Header {
            rewrites: old_header.rewrites + 1,
            traces_until: 0,
            ..old_header
        };
        let mut builder = Builder {
            index: &shared.index,
            erase,
            now,
            first_kept: HashMap::new(),
            entries: Vec::new(),
            rewrite: Self {
                number,
                header,
                slots: BTreeMap::new(),
                removed: Changes::new(),
            },
        };
        for (start, group) in segments.load_whole(number, end_group)?.groups {
            for (extent, entry) in segments.entries(start, &group)? {
                builder.carry_over(extent, entry)?;
            }
        }

        let mut file = builder.rewrite.header.encode();
        file.extend(Group::encode(
            header.log_id,
            end_group - 1,
            &builder.entries,
        ));
        segments.write_temporary(REWRITTEN, &file)?;
        Ok(builder.rewrite)
    }

    /// Puts the new segment in the old one's place. This must run on the writer's thread.
    pub(super) fn swap(self, shared: &Shared, log: &mut Log) -> Result<()> {
        let Shared {
            segments, index, ..
        } = shared;

        // Recovery may drop a damaged last group. An empty group goes last, so that it cannot drop
        // one on which this rewrite depends.
        log.begin_group()?;
        let empty_group = log.append(&[])?;
        index.publish_group(empty_group, Changes::new(), 0);

        let mut changes = self.removed;
        for (key, new_slots) in self.slots {
            let block = merge_block(index, &key, self.number, new_slots)?;
            changes.insert(key, block);
        }

        let _no_readers = shared.swap_lock.write();
        let installed = segments.install(REWRITTEN, &Segments::name(self.number));
        // If only the sync after the rename failed, the records have moved all the same.
        if installed.is_ok() || segments.header(self.number) == Ok(self.header) {
            index.publish_rewrite(changes);
        }
        installed
    }
}

/// Returns the block under `key` with `slots` in place of its slots in `segment`, unless it is then empty.
fn merge_block(
    index: &Index,
    key: &str,
    segment: u32,
    mut slots: Vec<Slot>,
) -> Result<Option<Bytes>> {
    let old_block = index.get(key)?.unwrap_or_default();
    for slot in Slot::decode_block(key, old_block)? {
        if slot.extent.start.segment != segment {
            slots.push(slot);
        }
    }
    if slots.is_empty() {
        return Ok(None);
    }

    slots.sort_by_key(|slot| slot.last);
    let mut block = Vec::new();
    for slot in slots {
        slot.encode(&mut block);
    }
    Ok(Some(block.into()))
}

/// Decides, entry by entry, what goes into the new segment.
struct Builder<'a> {
    index: &'a Index,
    erase: Option<&'a (Topic, u64)>,
    now: Millis,
    /// Each topic's floor. It is read once, so that it cannot move during the rewrite.
    first_kept: HashMap<Topic, u64>,
    /// The encoded entries of the new segment.
    entries: Vec<u8>,
    rewrite: Rewrite,
}

impl Builder<'_> {
    fn carry_over(&mut self, extent: Extent, mut entry: Entry) -> Result<()> {
        let Some((slot, topic, id_key)) = Slot::of(&entry, extent) else {
            return self.keep_if_current(&entry);
        };
        // The block must be updated at the swap even if none of its slots is kept.
        self.rewrite.slots.entry(slot.block_key(topic)).or_default();
        let expired = slot.last < self.first_kept_offset(topic)?;

        if let Entry::Record(tally, record) = &mut entry {
            if let Some((topic, offset)) = self.erase
                && *topic == record.batch.topic
            {
                record.erase(*offset);
            }
            if expired {
                entry = Entry::Trace(self.expire(record, *tally)?);
            }
        }

        if let Entry::Trace(trace) = &entry
            && trace.until() <= self.now
        {
            self.rewrite
                .removed
                .insert(id_key.as_str().to_owned(), None);
        } else {
            self.keep(&entry);
        }
        Ok(())
    }

    fn first_kept_offset(&mut self, topic: &Topic) -> Result<u64> {
        if let Some(&offset) = self.first_kept.get(topic) {
            return Ok(offset);
        }

        let floor = self.index.value(&schema::floor(topic))?.unwrap_or_default();
        self.first_kept.insert(topic.clone(), floor.base.next);
        Ok(floor.base.next)
    }

    /// Keeps the counters of an expired record, drops its pointers, and returns its trace.
    fn expire(&mut self, record: &Record, tally: Tally) -> Result<Trace> {
        for (key, value) in totals(record, tally) {
            self.keep_if_current(&Entry::Value(key, Some(value)))?;
        }
        for (key, _) in pointers(record, tally) {
            self.rewrite.removed.insert(key, None);
        }
        Ok(Trace::of(record))
    }

    /// Keeps a value unless it differs from the index's, which means that a later entry replaced it.
    fn keep_if_current(&mut self, entry: &Entry) -> Result<()> {
        if let Entry::Value(key, value) = entry
            && self.index.get(key)? == *value
        {
            self.keep(entry);
        }
        Ok(())
    }

    fn keep(&mut self, entry: &Entry) {
        let first_entry = Position {
            segment: self.rewrite.number,
            byte: (Header::BYTES + Group::HEADER_BYTES) as u32,
        };
        let before = self.entries.len();
        entry.encode(&mut self.entries);
        let extent = first_entry.extent(before..self.entries.len());

        if let Some((slot, topic, _)) = Slot::of(entry, extent) {
            let block = self.rewrite.slots.entry(slot.block_key(topic)).or_default();
            block.push(slot);
        }
        if let Entry::Trace(trace) = entry {
            let header = &mut self.rewrite.header;
            header.traces_until = header.traces_until.max(trace.until());
        }
    }
}
