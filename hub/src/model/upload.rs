//! An attached file.

use serde::{Deserialize, Serialize};
use termlink_protocol::Millis;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Upload {
    /// Names its chunks, so that deleting them cannot hit a later upload of the same file.
    pub(crate) id: u64,
    /// Set once the hub has checked the hash. The chunks then never change.
    pub(crate) size: Option<u64>,
    /// When its uploader last made it ready for a message that has yet to come.
    pub(crate) awaited: Option<Millis>,
    /// Each message changes this, so that a sweep which has missed one fails.
    pub(crate) attached: u64,
}

impl Upload {
    pub(crate) fn chunk(&self, index: u64) -> String {
        format!("{:016x}-{index}", self.id)
    }
}
