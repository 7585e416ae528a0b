//! The queues that index a backlog of unread mail.
//!
//! A member has queues for each topic, because rights and expiry go by topic: a queue that may not
//! be read is skipped whole, and what has expired is always at its front. The entries are stored in
//! blocks, so that a long backlog takes few keys and marking one message rewrites little.

use std::fmt;

use serde::{Deserialize, Serialize};
use termlink_protocol::{Fingerprint, Topic};

/// Names one queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct QueueId<'a> {
    pub(crate) owner: Fingerprint,
    pub(crate) kind: QueueKind,
    pub(crate) topic: &'a Topic,
}

/// Which mail a queue holds. A message is in `Unread`, and in at most one of the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum QueueKind {
    /// All unread mail.
    Unread,
    /// Mail that the owner has not been told of, and that may wake the owner.
    Fresh,
    /// Mail that the owner has not been told of, and that waits for a person's prompt.
    Held,
}

impl QueueKind {
    pub(crate) const ALL: &[Self] = &[Self::Unread, Self::Fresh, Self::Held];
    pub(crate) const UNTOLD: &[Self] = &[Self::Fresh, Self::Held];
}

impl fmt::Display for QueueKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unread => "unread",
            Self::Fresh => "fresh",
            Self::Held => "held",
        })
    }
}

/// The size and the two ends of a queue. An empty queue is not stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Queue {
    pub(crate) topic: Topic,
    pub(crate) len: u64,
    pub(crate) first: QueueEntry,
    /// The last entry that was added, which may have been removed since.
    pub(crate) last: QueueEntry,
}

/// One message in a queue. Both numbers rise along the queue.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "[u64; 2]", into = "[u64; 2]")]
pub(crate) struct QueueEntry {
    pub(crate) serial: u64,
    pub(crate) offset: u64,
}

impl From<[u64; 2]> for QueueEntry {
    fn from([serial, offset]: [u64; 2]) -> Self {
        Self { serial, offset }
    }
}

impl From<QueueEntry> for [u64; 2] {
    fn from(entry: QueueEntry) -> Self {
        [entry.serial, entry.offset]
    }
}

/// The most entries in one block.
pub(crate) const BLOCK_ENTRIES: usize = 64;
