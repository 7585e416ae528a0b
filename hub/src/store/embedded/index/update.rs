//! Turns the entries of one group into changes to the index.

use bytes::Bytes;
use termlink_protocol::{Result, Topic};

use super::super::format::Entry;
use super::super::position::Extent;
use super::{Changes, Index, Slot};
use crate::store::{Lookup, pointers, totals};

/// The changes of a group that readers cannot see yet. Look-ups see them on top of the index.
pub(crate) struct IndexUpdate<'a> {
    index: &'a Index,
    changes: Changes,
}

impl<'a> IndexUpdate<'a> {
    pub(crate) fn new(index: &'a Index) -> Self {
        Self {
            index,
            changes: Changes::new(),
        }
    }

    /// Adds the entry at `extent`. New commits and the replay both come through here, so they agree.
    pub(crate) fn add(&mut self, extent: Extent, entry: &Entry) -> Result<()> {
        if let Some((slot, topic, id_key)) = Slot::of(entry, extent) {
            self.add_slot(topic, slot)?;
            let (key, value) = id_key.set(&slot.last);
            self.changes.insert(key, value);
        }

        match entry {
            Entry::Value(key, value) => {
                self.changes.insert(key.clone(), value.clone());
            }
            Entry::Record(tally, record) => {
                let totals = totals(record, *tally);
                let pointers = pointers(record, *tally);
                for (key, value) in totals.into_iter().chain(pointers) {
                    self.changes.insert(key, Some(value));
                }
            }
            Entry::Trace(_) => {}
        }
        Ok(())
    }

    pub(crate) fn into_changes(self) -> Changes {
        self.changes
    }

    fn add_slot(&mut self, topic: &Topic, slot: Slot) -> Result<()> {
        let key = slot.block_key(topic);
        let mut block = match self.changes.remove(&key) {
            Some(changed) => Vec::from(changed.unwrap_or_default()),
            None => self.index.get(&key)?.unwrap_or_default().to_vec(),
        };

        slot.encode(&mut block);
        self.changes.insert(key, Some(block.into()));
        Ok(())
    }
}

impl Lookup for IndexUpdate<'_> {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match self.changes.get(key) {
            Some(value) => Ok(value.clone()),
            None => self.index.get(key),
        }
    }
}
