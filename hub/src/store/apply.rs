//! Applies a commit to the group of commits that will share one sync. Every store uses this code.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use termlink_protocol::api::Delivered;
use termlink_protocol::{Batch, Error, Record, Result, Verified};

use super::{Commit, Original, Outcome, Tally, sequence};
use crate::model::schema::{self, Key};

/// Anything in which values can be looked up by key.
pub(crate) trait Lookup {
    fn get(&self, key: &str) -> Result<Option<Bytes>>;

    /// Looks up a key and parses its value.
    fn value<T: DeserializeOwned>(&self, key: &Key<T>) -> Result<Option<T>> {
        match self.get(key.as_str())? {
            Some(bytes) => Ok(Some(key.parse(&bytes)?)),
            None => Ok(None),
        }
    }
}

/// A group of commits that is being filled, under the store's lock.
///
/// Its look-ups see what is stored, and also the earlier commits of the group.
pub(crate) trait OpenGroup: Lookup {
    /// Finds an earlier batch with the same topic, author and id.
    fn original(&self, batch: &Batch) -> Result<Option<Original>>;

    fn append(&mut self, tally: Tally, record: Record) -> Result<()>;

    /// Sets a value, or deletes it if `value` is `None`.
    fn set(&mut self, key: String, value: Option<Bytes>) -> Result<()>;
}

impl Commit {
    /// Adds this commit to `group`. The outcome holds only once the group is on disk.
    pub(super) fn apply(self, group: &mut impl OpenGroup) -> Result<Outcome> {
        let mut to_append = None;
        let mut delivered = None;
        if let Some(batch) = self.batch {
            let placement = place(group, batch, self.refusal)?;
            let Some(record) = placement.record else {
                // The batch is a duplicate, so the rest of the commit was applied the first time.
                return Ok(Outcome::Stored(Some(placement.delivered)));
            };
            to_append = Some((placement.tally, record));
            delivered = Some(placement.delivered);
        }

        for (key, expected) in &self.expect {
            if group.get(key)? != *expected {
                return Ok(Outcome::Stale);
            }
        }

        if let Some((tally, record)) = to_append {
            group.append(tally, record)?;
        }
        for (key, value) in self.writes {
            group.set(key, value)?;
        }
        Ok(Outcome::Stored(delivered))
    }

    /// The keys that [`apply`](Self::apply) reads, for a store that fetches them in advance.
    pub(super) fn keys_read(&self) -> Vec<String> {
        let mut keys = Vec::new();
        if let Some(batch) = &self.batch {
            keys.push(schema::head(&batch.topic).as_str().to_owned());
            keys.push(schema::next_serial().as_str().to_owned());
            keys.push(post_count_key(batch).as_str().to_owned());
        }
        for (key, _) in &self.expect {
            keys.push(key.clone());
        }
        keys
    }
}

/// Where a batch goes in its topic.
struct Placement {
    delivered: Delivered,
    tally: Tally,
    /// The record to append, or `None` for a duplicate.
    record: Option<Record>,
}

fn place(group: &impl OpenGroup, batch: Verified, refusal: Option<Error>) -> Result<Placement> {
    let head = group
        .value(&schema::head(&batch.topic))?
        .unwrap_or_default();
    let tally = Tally {
        serial: group.value(&schema::next_serial())?.unwrap_or(0),
        posts: group.value(&post_count_key(&batch))?.unwrap_or(0),
    };
    let original = group.original(&batch)?;

    let (delivered, record) = sequence(&head, original, batch, refusal, crate::util::now())?;
    Ok(Placement {
        delivered,
        tally,
        record,
    })
}

fn post_count_key(batch: &Batch) -> Key<u64> {
    schema::posts(&batch.topic).at(batch.author.fingerprint())
}
