//! Counts the bytes of expired records in each segment, to tell which are worth a rewrite.
//!
//! The first count covers all topics. Later ones cover only what has expired since.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Mutex;

use termlink_protocol::{Result, Topic};

use super::index::{Index, Slot};
use crate::model::schema;
use crate::store::Lookup;
use crate::util::lock;

#[derive(Default)]
pub(super) struct ExpiredBytes {
    /// The keys of the floors that have changed since the last count.
    changed_floors: Mutex<BTreeSet<String>>,
    /// This is `None` before the first count, and after one that failed.
    counts: Mutex<Option<Counts>>,
}

impl ExpiredBytes {
    /// Notes the keys of a group that readers can now see.
    pub(super) fn note_changes(&self, keys: &[String]) {
        let floors = schema::floors();
        for key in keys {
            if key.starts_with(floors.as_str()) {
                lock(&self.changed_floors).insert(key.clone());
            }
        }
    }

    /// Notes that a rewrite has taken all that was counted out of these segments.
    pub(super) fn note_rewrite(&self, segments: &Range<u32>) {
        if let Some(counts) = &mut *lock(&self.counts) {
            counts.bytes.retain(|number, _| !segments.contains(number));
        }
    }

    /// Returns the expired bytes of each segment that has some. No rewrite may be under way.
    pub(super) fn by_segment(&self, index: &Index) -> Result<BTreeMap<u32, u64>> {
        let floors = schema::floors();
        let mut keys = std::mem::take(&mut *lock(&self.changed_floors));
        let earlier = lock(&self.counts).take();
        if earlier.is_none() {
            keys.extend(index.scan(&floors.scan)?.into_iter().map(|(key, _)| key));
        }

        let mut counts = earlier.unwrap_or_default();
        for key in keys {
            let topic = key[floors.as_str().len()..].parse()?;
            counts.catch_up(index, topic)?;
        }

        let bytes = counts.bytes.clone();
        *lock(&self.counts) = Some(counts);
        Ok(bytes)
    }
}

#[derive(Default)]
struct Counts {
    /// The expired bytes, by segment.
    bytes: BTreeMap<u32, u64>,
    /// For each topic, the offset below which its records have been counted.
    counted_until: HashMap<Topic, u64>,
}

impl Counts {
    fn catch_up(&mut self, index: &Index, topic: Topic) -> Result<()> {
        let floor = index.value(&schema::floor(&topic))?.unwrap_or_default();
        let counted_until = self.counted_until.get(&topic).copied().unwrap_or(0);
        let offsets = counted_until..floor.base.next;

        for (key, block) in index.scan(&Slot::blocks(&topic, &offsets))? {
            for slot in Slot::decode_block(&key, block)? {
                if offsets.contains(&slot.last) && !slot.is_trace {
                    let segment = slot.extent.start.segment;
                    *self.bytes.entry(segment).or_default() += u64::from(slot.extent.size);
                }
            }
        }

        self.counted_until.insert(topic, offsets.end);
        Ok(())
    }
}
