//! What a hub needs from storage: topics of records, and small values under ordered keys.
//!
//! A store decides only offsets, times, the hash chain and duplicates, by calling [`sequence`] under
//! its own lock. It also keeps the values that [`totals`] and [`pointers`] compute from each record.
//! All other rules live above it.

mod apply;
mod derived;
mod embedded;
mod postgres;
mod sequence;
mod signals;
#[cfg(test)]
pub(crate) mod suite;

use std::ops::Range;

pub(crate) use apply::{Lookup, OpenGroup};
use async_trait::async_trait;
use bytes::Bytes;
pub use derived::{Tally, log_pointer, pointers, totals};
#[cfg(fuzzing)]
pub use embedded::exercise;
pub use embedded::{Embedded, IndexEngine};
pub(crate) use embedded::{Found, salvage, walk};
use futures_util::future::BoxFuture;
pub use postgres::{Database, Postgres};
pub(crate) use postgres::{Import, Rows};
pub use sequence::{Original, Trace, sequence};
pub use signals::{Signals, Watch};
use termlink_protocol::api::Delivered;
use termlink_protocol::{Error, Millis, Record, Result, Topic, Verified};

pub use crate::model::scan::Scan;

/// Durable storage. Nothing is readable, signalled or confirmed before it is on disk.
///
/// Keys under `live/` need not be durable, and must not share a commit with other keys. A store
/// that cannot be reached fails with `HubUnreachable`; the hub then tells its clients to reconnect.
#[async_trait]
pub trait Store: Send + Sync {
    /// Applies all of `commit` or none of it.
    ///
    /// The commit is queued by the call, not by the future: commits take effect in the order of
    /// the calls, even if a future is dropped.
    fn commit(&self, commit: Commit) -> BoxFuture<'static, Result<Outcome>>;

    /// Reads the records that hold `offsets`, in order. The result ends after about a page of
    /// bytes, or before the first record that is missing.
    async fn read(&self, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>>;

    /// Removes one message's body and salt from storage for good.
    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()>;

    /// Like [`erase`](Self::erase) for several messages of one topic, which a store may do at once.
    async fn erase_many(&self, topic: &Topic, offsets: &[u64]) -> Result<()> {
        for &offset in offsets {
            self.erase(topic, offset).await?;
        }
        Ok(())
    }

    /// Removes from storage, for good, all that is replaced or deleted among the keys that start
    /// with one of `prefixes`: their earlier values, and the names of the deleted ones.
    ///
    /// No prefix may cover keys that [`totals`] or [`pointers`] compute. A purge may read all that
    /// is stored, so pass many prefixes at once. The default suits a store that keeps no history.
    async fn purge(&self, prefixes: &[String]) -> Result<()> {
        let _ = prefixes;
        Ok(())
    }

    /// Frees the space of expired records, which are those below their topic's floor. Each record
    /// leaves a [`Trace`], which is kept until [`Trace::until`].
    async fn reclaim(&self, effort: Reclaim, now: Millis) -> Result<()>;

    /// Waits until no other hub is migrating this store, and keeps them out until the result is
    /// dropped. The default suits a store that only one hub can open.
    async fn lock_for_migration(&self) -> Result<Box<dyn Send>> {
        Ok(Box::new(()))
    }

    /// Adds the [`log_pointer`] of each record that lacks one. The default suits a store that
    /// computes its pointers again by itself.
    async fn complete_log(&self) -> Result<()> {
        Ok(())
    }

    /// Stores one chunk of an attachment durably, outside the log. `name` is a plain file name.
    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()>;

    /// Reads a blob that [`put_blob`](Self::put_blob) stored.
    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>>;

    /// Removes a blob, if it is there.
    async fn delete_blob(&self, name: &str) -> Result<()>;

    /// Reads the value under `key`.
    async fn get(&self, key: &str) -> Result<Option<Bytes>>;

    /// Lists the keys in a range, with their values.
    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>>;

    /// Starts to watch keys, or folders such as `mail/x/`, for commits that touch them.
    fn watch(&self, keys: &[&str]) -> Watch;

    /// Does what makes the store faster, in a task that a serving hub gives it. The store must work
    /// the same before, during and after this.
    async fn assist(&self) {}

    /// Fails if the store cannot take commits, as far as it knows.
    fn writable(&self) -> Result<()>;

    /// Counts the failures of the upkeep that the store does by itself, which no call reports.
    fn failed_compactions(&self) -> u64 {
        0
    }

    /// Returns the number of bytes that the store takes on disk.
    async fn size(&self) -> Result<u64>;

    /// Finishes the queued commits and refuses further ones.
    async fn close(&self);
}

/// How hard [`Store::reclaim`] tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reclaim {
    /// The store may skip places where little would be freed.
    Worthwhile,
    /// No expired record stays.
    Thorough,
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
    /// The commit is on disk. If it had a batch, this holds the batch's receipt.
    Stored(Option<Delivered>),
    /// An expected value had changed, and nothing was stored.
    Stale,
}

impl Outcome {
    /// The batch's receipt, for a commit that had one and expected nothing.
    pub(crate) fn delivered(self) -> Result<Delivered> {
        match self {
            Self::Stored(Some(delivered)) => Ok(delivered),
            other => Err(termlink_protocol::Code::Other
                .error(format!("the store answered a post with {other:?}"))),
        }
    }
}
