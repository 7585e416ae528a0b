//! Typed access to the store's values, and optimistic transactions over them.

use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use termlink_protocol::api::Delivered;
use termlink_protocol::{Batch, BatchId, Draft, Error, Identity, Result, Topic, Verified};

use crate::Hub;
use crate::model::schema::{Folder, Key};
use crate::store::{Commit, Outcome};

impl Hub {
    pub(crate) async fn get<T: DeserializeOwned>(&self, key: &Key<T>) -> Result<Option<T>> {
        self.store
            .get(key.as_str())
            .await?
            .map(|value| key.parse(&value))
            .transpose()
    }

    /// The values in a folder, each with its name there.
    pub(crate) async fn entries<T: DeserializeOwned>(
        &self,
        folder: Folder<T>,
    ) -> Result<Vec<(String, T)>> {
        let found = self.store.scan(folder.scan.clone()).await?;
        let parsed = found.into_iter().map(|(key, value)| {
            let name = &key[folder.as_str().len()..];
            Ok((name.to_owned(), folder.at(name).parse(&value)?))
        });
        parsed.collect()
    }

    /// The values in a folder of [numbered](Folder::number) keys, each with its number.
    pub(crate) async fn numbered<T: DeserializeOwned>(
        &self,
        folder: Folder<T>,
    ) -> Result<Vec<(u64, T)>> {
        let entries = self.entries(folder).await?.into_iter();
        Ok(entries
            .filter_map(|(name, value)| Some((u64::from_str_radix(&name, 16).ok()?, value)))
            .collect())
    }

    pub(crate) async fn list<T: DeserializeOwned>(&self, folder: Folder<T>) -> Result<Vec<T>> {
        Ok(self
            .entries(folder)
            .await?
            .into_iter()
            .map(|(_, value)| value)
            .collect())
    }

    pub(crate) fn transaction(&self) -> Transaction<'_> {
        Transaction {
            hub: self,
            commit: Commit::default(),
        }
    }
}

/// Writes that take effect only if all that was read through it is still the same.
/// Callers loop until [`commit`](Self::commit) says so.
pub(crate) struct Transaction<'a> {
    pub(crate) hub: &'a Hub,
    commit: Commit,
}

impl Transaction<'_> {
    pub(crate) async fn get<T: DeserializeOwned>(&mut self, key: &Key<T>) -> Result<Option<T>> {
        let value = self.hub.store.get(key.as_str()).await?;
        self.commit
            .expect
            .push((key.as_str().to_owned(), value.clone()));
        value.map(|value| key.parse(&value)).transpose()
    }

    pub(crate) fn put<T: Serialize>(&mut self, key: Key<T>, value: &T) {
        self.commit.writes.push(key.set(value));
    }

    pub(crate) fn delete<T>(&mut self, key: Key<T>) {
        self.commit.writes.push(key.unset());
    }

    /// Deletes all that a folder holds now.
    pub(crate) async fn clear<T: DeserializeOwned>(&mut self, folder: Folder<T>) -> Result<()> {
        let found = self.hub.store.scan(folder.scan).await?;
        self.commit
            .writes
            .extend(found.into_iter().map(|(key, _)| (key, None)));
        Ok(())
    }

    /// Records on the audit topic that `by` did `action`, as part of this change.
    pub(crate) fn audit(
        &mut self,
        by: &Identity,
        action: &str,
        details: impl Display,
    ) -> Result<()> {
        let text = format!("{} ({}) {details}", by.address, by.fingerprint());
        let draft = Draft::new("admin", text)
            .with("action", action)
            .with("by", by.fingerprint());
        self.announce(Topic::audit(), draft)
    }

    /// Posts in the hub's own name, as part of this change.
    pub(crate) fn announce(&mut self, topic: Topic, draft: Draft) -> Result<()> {
        let (hub, now) = (self.hub, crate::now());
        let stamp = (BatchId::new(now, rand::random()), now);
        let batch = Batch::sign(
            &hub.secret,
            &hub.key,
            topic,
            stamp,
            vec![draft],
            rand::random,
        )?;
        self.commit.batch = Some(Verified::new(batch, &hub.key)?);
        Ok(())
    }

    /// Queues the commit with a member's batch; the outcome is none if it must be tried again.
    pub(crate) fn append(
        self,
        batch: Verified,
        refusal: Option<Error>,
    ) -> impl Future<Output = Result<Option<Delivered>>> + use<> {
        let outcome = self.hub.store.commit(Commit {
            batch: Some(batch),
            refusal,
            ..self.commit
        });
        async {
            match outcome.await? {
                Outcome::Stale => Ok(None),
                stored => stored.delivered().map(Some),
            }
        }
    }

    /// Whether another commit could make it fail.
    pub(crate) fn may_go_stale(&self) -> bool {
        !self.commit.expect.is_empty()
    }

    /// Whether it was stored.
    pub(crate) async fn commit(self) -> Result<bool> {
        Ok(self.hub.store.commit(self.commit).await? != Outcome::Stale)
    }
}
