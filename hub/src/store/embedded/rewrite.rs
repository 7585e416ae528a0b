//! Writing a sealed segment anew, without what has expired, been replaced or been redacted.
//!
//! The new file is made while the writer goes on; only the swap takes the writer's turn.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use termlink_protocol::{Floor, Millis, Result, Topic};

use super::Shared;
use super::disk::Mode;
use super::format::{Entry, Group, Header};
use super::index::Changes;
use super::log::Log;
use super::segments::{Position, REWRITTEN, Segments};
use super::staged::{Slot, Slots};
use crate::files::IoContext;
use crate::model::schema;
use crate::store::stage::View;
use crate::store::{Trace, pointers, totals};

/// Less than this is not worth sealing a segment for.
const WORTH_BYTES: u64 = 1 << 20;

/// The segments that hold expired data: those of which it is a quarter, or with `thorough` all.
pub(super) fn due(shared: &Shared, thorough: bool, now: Millis) -> Result<BTreeSet<u32>> {
    let Shared {
        segments, index, ..
    } = shared;
    let mut expired = BTreeMap::<u32, u64>::new();
    for (key, floor) in index.scan(&schema::floors().scan)? {
        let topic: Topic = key[schema::floors().as_str().len()..].parse()?;
        let below = schema::floor(&topic).parse(&floor)?.base.next;
        for (key, block) in index.scan(&Slot::blocks_before(&topic, below))? {
            for Slot {
                last,
                extent,
                is_trace,
            } in Slot::all_in(&key, block)?
            {
                if last < below && !is_trace {
                    *expired.entry(extent.start.segment).or_default() += u64::from(extent.size);
                }
            }
        }
    }
    let mut due = BTreeSet::new();
    for (number, bytes) in expired {
        let size = segments
            .open(number, Mode::Read)?
            .size()
            .at(&segments.path(number))?;
        let sealed = number < shared.last_segment();
        if thorough || (4 * bytes >= size && (sealed || bytes >= WORTH_BYTES)) {
            due.insert(number);
        }
    }
    for number in (0..shared.last_segment()).filter(|_| thorough) {
        due.extend(
            (1..=now)
                .contains(&segments.header(number)?.traces_until)
                .then_some(number),
        );
    }
    Ok(due)
}

/// The segment that has the body at `offset`, unless that is gone.
pub(super) fn holding(shared: &Shared, topic: &Topic, offset: u64) -> Result<Option<u32>> {
    if !shared
        .read(topic, &(offset..offset + 1))?
        .iter_mut()
        .any(|record| record.erase(offset))
    {
        // An earlier try may have failed just before this.
        return shared.segments.sync().map(|()| None);
    }
    Ok(shared
        .index
        .slots(topic, offset)?
        .first()
        .map(|slot| slot.extent.start.segment))
}

/// A segment's replacement, which is on the disk but not yet in its place.
pub(super) struct Rewrite {
    number: u32,
    header: Header,
    /// By block, the slots that the new segment has.
    slots: BTreeMap<String, Vec<Slot>>,
    removed: Changes,
}

impl Rewrite {
    /// Prepares segment `number`, which is sealed, also erasing the body at `erase`.
    pub(super) fn prepare(
        shared: &Shared,
        number: u32,
        erase: Option<&(Topic, u64)>,
        now: Millis,
    ) -> Result<Self> {
        let Shared {
            segments, index, ..
        } = shared;
        let (old, end) = (
            segments.header(number)?,
            segments.header(number + 1)?.first_group,
        );
        let header = Header {
            rewrites: old.rewrites + 1,
            traces_until: 0,
            ..old
        };
        let mut rewrite = Self {
            number,
            header,
            slots: BTreeMap::new(),
            removed: Changes::new(),
        };
        let (mut bytes, mut floors) = (Vec::new(), HashMap::<Topic, Floor>::new());
        for (start, group) in segments.load_whole(number, end)?.groups {
            for (extent, mut entry) in segments.entries(start, &group)? {
                let Some((slot, topic, id)) = Slot::of(&entry, extent) else {
                    rewrite.keep_if_live(shared, &entry, &mut bytes)?;
                    continue;
                };
                rewrite.slots.entry(slot.block_key(topic)).or_default();
                if !floors.contains_key(topic) {
                    floors.insert(
                        topic.clone(),
                        index.value(&schema::floor(topic))?.unwrap_or_default(),
                    );
                }
                let expired = slot.last < floors[topic].base.next;
                if let Entry::Record(tally, record) = &mut entry {
                    if let Some((_, offset)) =
                        erase.filter(|(topic, _)| *topic == record.batch.topic)
                    {
                        record.erase(*offset);
                    }
                    if expired {
                        for (key, value) in totals(record, *tally) {
                            rewrite.keep_if_live(
                                shared,
                                &Entry::Value(key, Some(value)),
                                &mut bytes,
                            )?;
                        }
                        rewrite.removed.extend(
                            pointers(record, *tally)
                                .into_iter()
                                .map(|(key, _)| (key, None)),
                        );
                        entry = Entry::Trace(Trace::of(record));
                    }
                }
                match &entry {
                    Entry::Trace(trace) if trace.until() <= now => {
                        rewrite.removed.extend([id.unset()])
                    }
                    _ => rewrite.keep(&entry, &mut bytes),
                }
            }
        }
        let mut file = rewrite.header.encode();
        file.extend(Group::encode(old.log_id, end - 1, &bytes));
        segments.draft(REWRITTEN, &file).map(|()| rewrite)
    }

    /// Puts the new segment in the old one's place. Only the writer may.
    pub(super) fn swap(self, shared: &Shared, log: &mut Log) -> Result<()> {
        let Shared {
            segments, index, ..
        } = shared;
        // Damage may cost the last group, so that must not be one on which the rewrite rests.
        log.begin()?;
        let group = log.append(&[])?;
        index.publish(Changes::new(), 0, |checkpoint| {
            checkpoint.next_group = group + 1
        });

        let mut changes = self.removed;
        for (key, mut slots) in self.slots {
            let known = Slot::all_in(&key, index.get(&key)?.unwrap_or_default())?;
            slots.extend(
                known
                    .iter()
                    .filter(|slot| slot.extent.start.segment != self.number),
            );
            slots.sort_by_key(|slot| slot.last);
            let mut block = Vec::new();
            slots.iter().for_each(|slot| slot.encode(&mut block));
            changes.insert(key, (!block.is_empty()).then(|| block.into()));
        }
        let _moving = shared.layout.write();
        let installed = segments.install(REWRITTEN, &Segments::name(self.number));
        // A failure after the rename still moves the records.
        if installed.is_ok() || segments.header(self.number) == Ok(self.header) {
            index.publish(changes, 0, |checkpoint| checkpoint.rewrites += 1);
        }
        installed
    }

    /// A value that differs from the index's has been replaced by a later entry.
    fn keep_if_live(&mut self, shared: &Shared, entry: &Entry, bytes: &mut Vec<u8>) -> Result<()> {
        if let Entry::Value(key, value) = entry
            && shared.index.get(key)? == *value
        {
            self.keep(entry, bytes);
        }
        Ok(())
    }

    fn keep(&mut self, entry: &Entry, bytes: &mut Vec<u8>) {
        let first = Position {
            segment: self.number,
            byte: 0,
        }
        .plus(Header::BYTES + Group::HEADER_BYTES);
        let before = bytes.len();
        entry.encode(bytes);
        if let Some((slot, topic, _)) = Slot::of(entry, first.extent(before..bytes.len())) {
            self.slots
                .entry(slot.block_key(topic))
                .or_default()
                .push(slot);
        }
        if let Entry::Trace(trace) = entry {
            self.header.traces_until = self.header.traces_until.max(trace.until());
        }
    }
}
