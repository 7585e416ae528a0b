//! Tells whether a saved index belongs to a log, and how much of that log it holds.

use std::io;

use serde::{Deserialize, Serialize};
use termlink_protocol::{Code, Result};

use super::super::segments::{Segments, Survey};
use super::Table;
use crate::model::schema::Key;

/// Raise this whenever keys or derived values change. Every hub then rebuilds its index.
const LAYOUT: u32 = 4;

/// An index as a start finds it on disk.
pub(super) struct SavedIndex {
    pub(super) table: Box<dyn Table>,
    pub(super) checkpoint: Checkpoint,
}

impl SavedIndex {
    /// Returns `None` if the index is missing or unreadable. Fails if it is ahead of the log.
    pub(super) fn find(segments: &Segments, log: &Survey) -> Result<Option<Self>> {
        let table = match segments.disk.open_table() {
            Ok(table) => table,
            // An index that is in use is not damaged, and must not be replaced.
            Err(error) if error.kind() == io::ErrorKind::ResourceBusy => {
                return Err(Code::Conflict.error(format!("cannot open the hub's index: {error}")));
            }
            Err(_) => return Ok(None),
        };
        let Some(checkpoint) = Checkpoint::read(&*table) else {
            return Ok(None);
        };

        if checkpoint.is_ahead_of(log) {
            return Err(Code::Damaged
                .error(format!(
                    "the log has lost acknowledged data: it holds {} groups, and held {}",
                    log.next_group, checkpoint.next_group
                ))
                .hint(format!(
                    "Put the missing segments back. To accept the loss, delete {}.",
                    segments.disk.table_path().display()
                )));
        }
        Ok(Some(Self { table, checkpoint }))
    }
}

/// Says which log an index belongs to, and how much of it the index holds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    layout: u32,
    log_id: u64,
    /// A crash between a rewrite and the next save makes this differ from the log's count.
    pub(super) rewrites: u64,
    pub(super) next_group: u64,
}

impl Checkpoint {
    pub(super) fn start_of(log: &Survey) -> Self {
        Self {
            layout: LAYOUT,
            log_id: log.log_id,
            rewrites: log.rewrites(),
            next_group: 0,
        }
    }

    fn read(table: &dyn Table) -> Option<Self> {
        let key = Self::key();
        let bytes = table.get(key.as_str()).ok()??;
        key.parse(&bytes).ok()
    }

    pub(super) fn key() -> Key<Self> {
        Key::new("~checkpoint".to_owned())
    }

    /// Whether replaying the rest of `log` gives a correct index.
    pub(super) fn fits(&self, log: &Survey) -> bool {
        self.layout == LAYOUT
            && self.log_id == log.log_id
            && self.rewrites == log.rewrites()
            && self.next_group <= log.next_group
    }

    /// Whether the index has seen groups that `log` has lost.
    fn is_ahead_of(&self, log: &Survey) -> bool {
        // A log that is gone altogether has no id to compare.
        let same_log = self.log_id == log.log_id || log.headers.is_empty();
        // A torn last group is saved aside and reported, so it does not count as lost here.
        let torn_groups = u64::from(!log.torn.is_empty());
        same_log && self.next_group > log.next_group + torn_groups
    }
}
