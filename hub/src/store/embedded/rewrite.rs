//! Rewrites a sealed segment without what has expired, been replaced or been redacted. Several
//! neighbors can be rewritten into one, which is a merge.
//!
//! The new file is made while the writer goes on. Only the swap runs on the writer's thread.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};

use bytes::Bytes;
use termlink_protocol::{Millis, Record, Result, Topic};

use super::format::{Entry, Group, Header};
use super::index::{Changes, Index, Slot};
use super::log::Log;
use super::position::{Extent, Position};
use super::segments::{REWRITTEN, Segments};
use super::shared::Shared;
use crate::model::schema;
use crate::store::{Lookup, Tally, Trace, pointers, totals};

/// What a rewrite removes, besides what has expired or been replaced.
pub(super) enum Removal {
    Nothing,
    /// The bodies at these offsets.
    Bodies(Topic, BTreeSet<u64>),
    /// The deletions of keys with these prefixes. No earlier segment may hold a value that they deleted.
    Deletions(Vec<String>),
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
    /// Writes one replacement for the sealed segments `numbers`.
    pub(super) fn prepare(
        shared: &Shared,
        numbers: RangeInclusive<u32>,
        removal: &Removal,
        now: Millis,
    ) -> Result<Self> {
        let segments = &shared.segments;
        let number = *numbers.start();
        let (sources, header) = sources_and_header(segments, numbers)?;
        let end_group = segments.header(number + header.span)?.first_group;

        let mut builder = Builder {
            index: &shared.index,
            removal,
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
        for source in sources {
            for (start, group) in segments.load_sealed(source)?.groups {
                for (extent, entry) in segments.entries(start, &group)? {
                    builder.carry_over(extent, entry)?;
                }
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

        let replaced = self.number..self.number + self.header.span;
        let mut changes = self.removed;
        for (key, new_slots) in self.slots {
            let block = merge_block(index, &key, &replaced, new_slots)?;
            changes.insert(key, block);
        }

        let _no_readers = shared.swap_lock.write();
        let installed = segments.install(REWRITTEN, &Segments::name(self.number));
        // If only the sync after the rename failed, the records have moved all the same.
        if installed.is_ok() || segments.header(self.number) == Ok(self.header) {
            index.publish_rewrite(changes);
            shared.expired.note_rewrite(&replaced);
        }
        installed
    }
}

/// Returns the segments that there are among `numbers`, and the header of their replacement.
fn sources_and_header(
    segments: &Segments,
    numbers: RangeInclusive<u32>,
) -> Result<(Vec<u32>, Header)> {
    let first = *numbers.start();
    let mut sources = Vec::new();
    let mut header = Header {
        rewrites: 1,
        traces_until: 0,
        span: 0,
        ..segments.header(first)?
    };

    while numbers.contains(&(first + header.span)) {
        let number = first + header.span;
        let source = segments.header(number)?;
        sources.push(number);
        header.rewrites += source.rewrites;
        header.span += source.span;
    }
    Ok((sources, header))
}

/// Returns the block under `key` with `slots` in place of those in `replaced`, unless it is then empty.
fn merge_block(
    index: &Index,
    key: &str,
    replaced: &Range<u32>,
    mut slots: Vec<Slot>,
) -> Result<Option<Bytes>> {
    let old_block = index.get(key)?.unwrap_or_default();
    for slot in Slot::decode_block(key, old_block)? {
        if !replaced.contains(&slot.extent.start.segment) {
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
    removal: &'a Removal,
    now: Millis,
    /// Each topic's floor. It is read once, so that it cannot move during the rewrite.
    first_kept: HashMap<Topic, u64>,
    /// The encoded entries of the new segment.
    entries: Vec<u8>,
    rewrite: Rewrite,
}

impl Builder<'_> {
    fn carry_over(&mut self, extent: Extent, mut entry: Entry) -> Result<()> {
        if let Entry::Value(key, None) = &entry
            && let Removal::Deletions(prefixes) = self.removal
            && prefixes.iter().any(|prefix| key.starts_with(prefix))
        {
            return Ok(());
        }

        let Some((slot, topic, id_key)) = Slot::of(&entry, extent) else {
            return self.keep_if_current(&entry);
        };
        // The block must be updated at the swap even if none of its slots is kept.
        self.rewrite.slots.entry(slot.block_key(topic)).or_default();
        let expired = slot.last < self.first_kept_offset(topic)?;

        if let Entry::Record(tally, record) = &mut entry {
            if let Removal::Bodies(topic, offsets) = self.removal
                && *topic == record.batch.topic
            {
                for &offset in offsets.range(record.offsets()) {
                    record.erase(offset);
                }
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
            byte: (self.rewrite.header.len() + Group::HEADER_BYTES) as u32,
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
