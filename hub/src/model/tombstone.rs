//! What the hub remembers of a deleted topic.

use serde::{Deserialize, Serialize};
use termlink_protocol::{BatchId, Fingerprint};

/// It outlasts any later topic of the same name, until that one is deleted too.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Tombstone {
    /// The offset after the topic's last message.
    pub(crate) end: u64,
    /// Whether the topic was private. Its posters still trust the name, so the name stays private.
    pub(crate) private: bool,
    pub(crate) deleted_by: Fingerprint,
    /// The id of the request that deleted the topic, if it had one.
    pub(crate) deletion: Option<BatchId>,
}
