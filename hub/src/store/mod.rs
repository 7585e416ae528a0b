//! What a hub needs from storage: topics of records, and small values under ordered keys.
//!
//! A store decides nothing but offsets, time, chain and duplicates, by calling [`sequence`] under
//! its own lock. It also keeps the values that [`totals`] and [`pointers`] compute from each record. All other
//! rules live above it.

mod derived;
mod embedded;
mod postgres;
mod sequence;
mod signals;
mod stage;
#[cfg(test)]
mod suite;

use std::ops::Range;

use async_trait::async_trait;
use bytes::Bytes;
pub use derived::{Tally, pointers, totals};
pub use embedded::Embedded;
#[cfg(fuzzing)]
pub use embedded::exercise;
pub(crate) use embedded::{Found, salvage, walk};
use futures_util::future::BoxFuture;
pub use postgres::{Database, Postgres, migrate};
pub use sequence::{Original, Trace, sequence};
pub use signals::{Signals, Watch};
use termlink_protocol::api::Delivered;
use termlink_protocol::{Error, Millis, Record, Result, Topic, Verified};

pub use crate::model::scan::Scan;

/// Durable storage. Nothing is readable, signalled or confirmed before it is on disk.
///
/// Keys under `live/` need not be durable, and share a commit with no others. A store that is out
/// of reach fails with `HubUnreachable`, whereupon the hub has its clients connect again.
#[async_trait]
pub trait Store: Send + Sync {
    /// Applies all of `commit` or none of it.
    ///
    /// The commit is queued by the call, not by the future: commits take effect in the order of
    /// the calls, even if a future is dropped.
    fn commit(&self, commit: Commit) -> BoxFuture<'static, Result<Outcome>>;

    /// The records that hold `offsets`, in order, up to about a page's bytes or the first that
    /// is missing.
    async fn read(&self, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>>;

    /// Removes one message's body and salt from storage for good.
    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()>;

    /// Frees the room of records that lie below their topic's floor, where that is worth the work,
    /// or with `thorough` everywhere. Each leaves a [`Trace`] for as long as that is due.
    async fn reclaim(&self, thorough: bool, now: Millis) -> Result<()>;

    /// Keeps up to a chunk's bytes durably, outside the log. `name` is a plain file name.
    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()>;

    /// What [`put_blob`](Self::put_blob) kept.
    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>>;

    /// Removes a blob, if it is there.
    async fn delete_blob(&self, name: &str) -> Result<()>;

    /// The value under `key`.
    async fn get(&self, key: &str) -> Result<Option<Bytes>>;

    /// The keys in a range, with their values.
    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>>;

    /// Starts to watch keys, or folders such as `mail/x/`, for commits that touch them.
    fn watch(&self, keys: &[&str]) -> Watch;

    /// Fails if the store cannot take commits, as far as it knows.
    fn writable(&self) -> Result<()>;

    /// The bytes that it takes on disk.
    async fn size(&self) -> Result<u64>;

    /// Finishes the queued commits and refuses further ones.
    async fn close(&self);
}

/// One atomic change.
#[derive(Debug, Default)]
pub struct Commit {
    /// A batch to append. If it is a duplicate, the rest of the commit is skipped.
    pub batch: Option<Verified>,
    /// Why the batch is to be refused, unless it is a duplicate.
    pub refusal: Option<Error>,
    /// Values that must still be as they were read.
    pub expect: Vec<(String, Option<Bytes>)>,
    /// Values to set, or with `None` to delete.
    pub writes: Vec<(String, Option<Bytes>)>,
}

/// What became of a [`Commit`].
#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It is on disk; with a batch, there.
    Stored(Option<Delivered>),
    /// An expected value had changed, and nothing was stored.
    Stale,
}

impl Outcome {
    /// Where the batch is, for a commit that had one and expected nothing.
    pub(crate) fn delivered(self) -> Result<Delivered> {
        match self {
            Self::Stored(Some(delivered)) => Ok(delivered),
            other => Err(termlink_protocol::Code::Other
                .error(format!("the store answered a post with {other:?}"))),
        }
    }
}
