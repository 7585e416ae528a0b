//! Applying a commit to a group that is being filled, the same in every store.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use termlink_protocol::{Batch, Record, Result};

use super::{Commit, Original, Outcome, Tally, sequence};
use crate::model::schema::{self, Key};

/// Values under keys.
pub(super) trait View {
    fn get(&self, key: &str) -> Result<Option<Bytes>>;

    fn value<T: DeserializeOwned>(&self, key: &Key<T>) -> Result<Option<T>> {
        self.get(key.as_str())?
            .map(|bytes| key.parse(&bytes))
            .transpose()
    }
}

/// What is stored, with the earlier commits of the group, under the store's lock.
pub(super) trait Stage: View {
    fn original(&self, batch: &Batch) -> Result<Option<Original>>;
    fn append(&mut self, tally: Tally, record: Record) -> Result<()>;
    fn set(&mut self, key: String, value: Option<Bytes>) -> Result<()>;
}

impl Commit {
    /// The keys that [`apply`](Self::apply) reads.
    pub(super) fn reads(&self) -> impl Iterator<Item = String> {
        let totals = self.batch.iter().flat_map(|batch| {
            let posts = schema::posts(&batch.topic).at(batch.author.fingerprint());
            [
                schema::head(&batch.topic).as_str(),
                schema::next_serial().as_str(),
                posts.as_str(),
            ]
            .map(String::from)
        });
        totals.chain(self.expect.iter().map(|(key, _)| key.clone()))
    }

    pub(super) fn apply(self, stage: &mut impl Stage) -> Result<Outcome> {
        let (mut record, mut delivered) = (None, None);
        if let Some(batch) = self.batch {
            let head = stage
                .value(&schema::head(&batch.topic))?
                .unwrap_or_default();
            let tally = Tally {
                serial: stage.value(&schema::next_serial())?.unwrap_or(0),
                posts: stage
                    .value(&schema::posts(&batch.topic).at(batch.author.fingerprint()))?
                    .unwrap_or(0),
            };
            let (told, new) = sequence(
                &head,
                stage.original(&batch)?,
                batch,
                self.refusal,
                crate::now(),
            )?;
            let Some(new) = new else {
                return Ok(Outcome::Stored(Some(told)));
            };
            (record, delivered) = (Some((tally, new)), Some(told));
        }
        for (key, value) in &self.expect {
            if stage.get(key)? != *value {
                return Ok(Outcome::Stale);
            }
        }
        record
            .into_iter()
            .try_for_each(|(tally, record)| stage.append(tally, record))?;
        self.writes
            .into_iter()
            .try_for_each(|(key, value)| stage.set(key, value))?;
        Ok(Outcome::Stored(delivered))
    }
}
