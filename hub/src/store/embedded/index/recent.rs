//! The part of the index that is only in memory.

use std::sync::Arc;

use bytes::Bytes;

use super::Changes;
use super::checkpoint::Checkpoint;
use crate::store::Scan;

/// The changes that are not in the table yet.
pub(super) struct Recent {
    pub(super) unsaved: Changes,
    /// How many bytes of the log the unsaved changes come from.
    pub(super) unsaved_bytes: usize,
    /// The changes of the save that is under way, or that failed. They are older than `unsaved`.
    pub(super) saving: Arc<Changes>,
    pub(super) checkpoint: Checkpoint,
}

impl Recent {
    /// Copies the changes that can bear on the result of `scan`.
    ///
    /// Once either set has given `limit` values, no key beyond those can be in the result.
    pub(super) fn changes_in(&self, scan: &Scan) -> Changes {
        let older =
            in_order(&self.saving, scan).filter(|(key, _)| !self.unsaved.contains_key(*key));
        let newer = in_order(&self.unsaved, scan);

        let mut changes = copy_up_to(scan.limit, older);
        changes.extend(copy_up_to(scan.limit, newer));
        changes
    }

    /// Moves the unsaved changes and the checkpoint to `saving`, and returns them.
    pub(super) fn begin_save(&mut self) -> Arc<Changes> {
        let mut changes = std::mem::take(&mut self.unsaved);
        let (key, value) = Checkpoint::key().set(&self.checkpoint);
        changes.insert(key, value);

        // A failed save has left its changes in `saving`, and they are tried again.
        for (key, value) in self.saving.iter() {
            changes.entry(key.clone()).or_insert_with(|| value.clone());
        }

        self.saving = Arc::new(changes);
        self.unsaved_bytes = 0;
        self.saving.clone()
    }
}

/// One entry of [`Changes`].
type Change<'a> = (&'a String, &'a Option<Bytes>);

/// The changes in the scan's range, in the scan's direction.
fn in_order<'a>(changes: &'a Changes, scan: &Scan) -> Box<dyn Iterator<Item = Change<'a>> + 'a> {
    let range = changes.range(scan.keys.clone());
    if scan.reverse {
        Box::new(range.rev())
    } else {
        Box::new(range)
    }
}

/// Copies changes until `limit` of them have set a value.
fn copy_up_to<'a>(limit: usize, changes: impl Iterator<Item = Change<'a>>) -> Changes {
    let mut copy = Changes::new();
    let mut values = 0;
    for (key, value) in changes {
        if values == limit {
            break;
        }
        values += usize::from(value.is_some());
        copy.insert(key.clone(), value.clone());
    }
    copy
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_copies_no_more_values_than_its_limit() {
        let mut changes = Changes::new();
        for number in 0..1000 {
            changes.insert(format!("k/{number:03}"), Some(Bytes::new()));
        }
        let scan = Scan {
            limit: 2,
            reverse: true,
            ..Scan::prefix("k/")
        };

        let copied = copy_up_to(scan.limit, in_order(&changes, &scan));
        assert_eq!(Vec::from_iter(copied.into_keys()), ["k/998", "k/999"]);
    }
}
