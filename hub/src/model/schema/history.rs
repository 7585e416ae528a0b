//! The keys that say which history this is, and which earlier ones it comes from.

use termlink_protocol::Millis;

use super::{Folder, Key};
use crate::model::history::{Gap, Lineage};

/// The id of this history. It changes with a restore or a rollback.
pub(crate) fn epoch() -> Key<String> {
    Key::new("epoch".to_owned())
}

/// This history as a hub last left it. If [`epoch`] differs from its own, an operator has set that.
pub(crate) fn lineage() -> Key<Lineage> {
    Key::new("lineage".to_owned())
}

/// By their end: the ranges of serial numbers that this history has skipped.
pub(crate) fn gaps() -> Folder<Gap> {
    Folder::new("gap/".to_owned())
}

/// The epoch in which termlink 0.1.0 last opened this store. A migration makes it the [`lineage`].
pub(crate) fn opened_epoch() -> Key<String> {
    Key::new("opened-epoch".to_owned())
}

/// By epoch: the earlier epochs of this history, each with the time of its last message.
pub(crate) fn ended_epochs() -> Folder<Millis> {
    Folder::new("ended-epoch/".to_owned())
}

/// By topic id: where each topic stood when `epoch` ended. Like a topic's head, this outlives it.
pub(crate) fn kept_offsets(epoch: &str) -> Folder<u64> {
    Folder::new(format!("kept/{epoch}/"))
}

/// Set in a log that a salvage has made.
pub(crate) fn salvaged() -> Key<bool> {
    Key::new("salvaged".to_owned())
}
