//! How a caller hears of what happens on the way to a result.

use termlink_protocol::api::Delivered;
use termlink_protocol::{Error, Result};

use crate::Queued;

/// Hears of events that do not change a call's result, but that a user may want to see.
///
/// Every method does nothing by default. Pass `&()` to ignore them all.
pub trait Observer: Sync {
    /// `done` of the `total` bytes of a file have been uploaded or downloaded.
    fn file_progress(&self, _name: &str, _done: u64, _total: u64) {}

    /// A message's file is gone, or cannot be stored here. The message comes without its path.
    fn file_lost(&self, _error: &Error) {}

    /// An answer's files could not be fetched this time, so the answer stays unread.
    fn files_postponed(&self, _error: &Error) {}

    /// The hub has stored or refused an earlier message from the outbox.
    fn outbox_entry_sent(&self, _entry: &Queued, _outcome: Result<Delivered>) {}
}

impl Observer for () {}
