//! The record of an attached file, whose content the store keeps as chunks.

use serde::{Deserialize, Serialize};
use termlink_protocol::Millis;

/// One member's upload of one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Upload {
    /// Names the chunks, so that deleting them cannot hit a later upload of the same file.
    pub(crate) id: u64,
    /// Set once the hub has checked the hash. The chunks then never change.
    pub(crate) size: Option<u64>,
    /// Since when the upload has been waiting for a message to attach it.
    pub(crate) awaited: Option<Millis>,
    /// How many messages have attached it. Each one changes the record, so a sweep that has
    /// missed such a message fails to commit.
    pub(crate) attached: u64,
}

impl Upload {
    pub(crate) fn new(id: u64, now: Millis) -> Self {
        Self {
            id,
            size: None,
            awaited: Some(now),
            attached: 0,
        }
    }

    /// The name of the blob that holds one chunk.
    pub(crate) fn chunk(&self, index: u64) -> String {
        format!("{:016x}-{index}", self.id)
    }
}
