//! Comparing what the store holds with what it has promised.

use std::collections::BTreeMap;

use termlink_protocol::{Code, Result};

use super::batches::{BATCHES, StoredBatch, body, companion_key, floor, read_all};
use super::{Run, Shared};
use crate::model::schema;
use crate::store::Lookup;

/// The description of a promise that the store has broken.
pub(super) type Violation = String;

/// What came of the bit that is flipped at the end of a run.
pub(super) enum Flip {
    NamedAsDamage,
    /// The store opened, and lost at most a last group that it saved aside.
    Survived,
}

impl Run {
    /// Compares what the store holds with what it has promised.
    pub(super) fn check(&mut self, shared: &Shared) -> Result<(), Violation> {
        let found = read_all(shared).map_err(|error| format!("it cannot be read: {error}"))?;

        self.check_nothing_is_lost(shared, &found)?;
        for batch in 0..BATCHES.len() {
            let is_stored = found.contains_key(&batch) || self.promised.contains_key(&batch);
            let has_companion = shared.index.get(&companion_key(batch)).unwrap().is_some();
            if has_companion != is_stored {
                return Err(format!("the commit of batch {batch} is stored in part"));
            }

            if self.erased.contains(&batch) && self.disk.state().holds(".seg", &body(batch)) {
                return Err(format!("the body of batch {batch} is still on the disk"));
            }
        }
        self.check_nothing_is_unexpected(found)
    }

    fn check_nothing_is_lost(
        &self,
        shared: &Shared,
        found: &BTreeMap<usize, StoredBatch>,
    ) -> Result<(), Violation> {
        for (batch, &offset) in &self.promised {
            let topic = &BATCHES[*batch].topic;
            let head = shared.index.value(&schema::head(topic)).unwrap();

            let is_before_head = offset < head.unwrap_or_default().next;
            let is_found_or_expired = found.contains_key(batch) || offset < floor(shared, topic);
            if !is_before_head || !is_found_or_expired {
                return Err(format!("batch {batch} is not at offset {offset}"));
            }
        }
        Ok(())
    }

    fn check_nothing_is_unexpected(
        &mut self,
        found: BTreeMap<usize, StoredBatch>,
    ) -> Result<(), Violation> {
        for (batch, StoredBatch { offset, has_body }) in found {
            // What has been read counts as promised from now on.
            self.promise(batch, offset)?;

            let body_is_right = if has_body {
                !self.erased.contains(&batch)
            } else {
                self.erasure_asked.contains(&batch)
            };
            if !body_is_right || !self.maybe_stored.contains(&batch) {
                return Err(format!(
                    "batch {batch} is not as the store said (its body is kept: {has_body})"
                ));
            }
        }
        Ok(())
    }

    /// Damages a segment. The store must name the damage, or else lose nothing silently.
    pub(super) fn flip_a_bit(&mut self) -> Result<Flip, Violation> {
        self.disk.state().flip_a_bit();
        let files_before = self.disk.state().file_count();

        let found = match self.open().and_then(|(shared, _)| read_all(&shared)) {
            Ok(found) => found,
            Err(error) if error.message.contains(".seg") && error.code != Code::Io => {
                return Ok(Flip::NamedAsDamage);
            }
            Err(error) => return Err(format!("damage is not named: {error}")),
        };

        let mut lost = Vec::new();
        for &batch in self.promised.keys() {
            if !found.contains_key(&batch) && !self.expired.contains(&batch) {
                lost.push(batch);
            }
        }
        let moved = found
            .iter()
            .any(|(batch, stored)| self.promised.get(batch) != Some(&stored.offset));

        // Only the last group may be lost, and then it is saved aside. The flip may have hit one
        // of its bodies, which is then not recognized there.
        let state = self.disk.state();
        let not_saved = lost
            .iter()
            .filter(|&&batch| !state.holds(".torn", &body(batch)))
            .count();
        let no_torn_file = state.file_count() == files_before;
        if moved || not_saved > 1 || (!lost.is_empty() && no_torn_file) {
            return Err(format!(
                "a flipped bit silently lost or moved batches: {lost:?}"
            ));
        }
        Ok(Flip::Survived)
    }

    /// Notes that the store has shown `batch` at `offset`. It must never show it anywhere else.
    pub(super) fn promise(&mut self, batch: usize, offset: u64) -> Result<(), Violation> {
        let promised = *self.promised.entry(batch).or_insert(offset);
        if promised != offset {
            return Err(format!(
                "batch {batch} is not at offset {promised}, but at {offset}"
            ));
        }
        Ok(())
    }
}
