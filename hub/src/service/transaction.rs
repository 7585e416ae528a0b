//! Typed access to the store's values, and optimistic transactions over them.

use std::fmt::Display;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use termlink_protocol::api::Delivered;
use termlink_protocol::{Batch, BatchId, Draft, Error, Identity, Result, Topic, Verified};

use crate::Hub;
use crate::model::schema::{Folder, Key};
use crate::store::{Commit, Outcome};
use crate::util::now;

impl Hub {
    pub(crate) async fn get<T: DeserializeOwned>(&self, key: &Key<T>) -> Result<Option<T>> {
        match self.store.get(key.as_str()).await? {
            Some(value) => key.parse(&value).map(Some),
            None => Ok(None),
        }
    }

    /// The values in a folder, in the order of their keys.
    pub(crate) async fn list<T: DeserializeOwned>(&self, folder: Folder<T>) -> Result<Vec<T>> {
        let mut values = Vec::new();
        for (key, value) in self.store.scan(folder.scan).await? {
            values.push(Key::new(key).parse(&value)?);
        }
        Ok(values)
    }

    /// The values in a folder, each with its name there.
    pub(crate) async fn entries<T: DeserializeOwned>(
        &self,
        folder: Folder<T>,
    ) -> Result<Vec<(String, T)>> {
        let mut entries = Vec::new();
        for (key, value) in self.store.scan(folder.scan.clone()).await? {
            let name = &key[folder.as_str().len()..];
            entries.push((name.to_owned(), folder.at(name).parse(&value)?));
        }
        Ok(entries)
    }

    /// The values in a folder of [numbered](Folder::number) keys, each with its number.
    pub(crate) async fn numbered_entries<T: DeserializeOwned>(
        &self,
        folder: Folder<T>,
    ) -> Result<Vec<(u64, T)>> {
        let mut numbered = Vec::new();
        for (name, value) in self.entries(folder).await? {
            if let Ok(number) = u64::from_str_radix(&name, 16) {
                numbered.push((number, value));
            }
        }
        Ok(numbered)
    }

    /// Runs `attempt` in a transaction, and commits what it has written. If a value that it read
    /// has changed by then, it runs again. An attempt that fails or writes nothing commits nothing.
    // With `AsyncFn`, the compiler cannot tell that the future is `Send`.
    pub(crate) async fn transact<T>(
        &self,
        attempt: impl AsyncFnOnce(&mut Transaction<'_>) -> Result<T> + Clone,
    ) -> Result<T> {
        loop {
            let mut tx = self.transaction();
            let outcome = attempt.clone()(&mut tx).await?;
            if tx.is_empty() || tx.commit().await? {
                return Ok(outcome);
            }
        }
    }

    /// A transaction for one attempt. Use [`transact`](Self::transact) for one that is retried.
    pub(crate) fn transaction(&self) -> Transaction<'_> {
        Transaction {
            hub: self,
            commit: Commit::default(),
        }
    }
}

/// Writes that take effect only if all that was read through the transaction is still the same.
pub(crate) struct Transaction<'a> {
    pub(crate) hub: &'a Hub,
    commit: Commit,
}

impl Transaction<'_> {
    /// Reads a value. The commit fails if the value has changed by then.
    pub(crate) async fn get<T: DeserializeOwned>(&mut self, key: &Key<T>) -> Result<Option<T>> {
        match self.get_encoded(key.as_str()).await? {
            Some(value) => key.parse(&value).map(Some),
            None => Ok(None),
        }
    }

    async fn get_encoded(&mut self, key: &str) -> Result<Option<Bytes>> {
        let value = self.hub.store.get(key).await?;
        self.commit.expect.push((key.to_owned(), value.clone()));
        Ok(value)
    }

    pub(crate) fn put<T: Serialize>(&mut self, key: Key<T>, value: &T) {
        self.commit.writes.push(key.set(value));
    }

    pub(crate) fn delete<T>(&mut self, key: Key<T>) {
        self.commit.writes.push(key.unset());
    }

    /// Deletes all that a folder holds now.
    pub(crate) async fn clear<T: DeserializeOwned>(&mut self, folder: Folder<T>) -> Result<()> {
        for (key, _) in self.hub.store.scan(folder.scan).await? {
            self.commit.writes.push((key, None));
        }
        Ok(())
    }

    /// Records on the audit topic that `by` did `action`, as part of this transaction.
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

    /// Posts in the hub's own name, as part of this transaction.
    pub(crate) fn announce(&mut self, topic: Topic, draft: Draft) -> Result<()> {
        let hub = self.hub;
        let now = now();
        let id = BatchId::new(now, rand::random());

        let batch = Batch::sign(
            &hub.secret,
            &hub.key,
            topic,
            (id, now),
            vec![draft],
            rand::random,
        )?;
        self.commit.batch = Some(Verified::new(batch, &hub.key)?);
        Ok(())
    }

    /// Forgets all that was written so far.
    pub(crate) fn roll_back(&mut self) {
        self.commit.writes.clear();
        self.commit.batch = None;
    }

    fn is_empty(&self) -> bool {
        self.commit.writes.is_empty() && self.commit.batch.is_none()
    }

    /// Whether another commit could make this one fail.
    pub(crate) fn may_go_stale(&self) -> bool {
        !self.commit.expect.is_empty()
    }

    /// Commits together with a member's batch. The outcome is `None` if it must be tried again.
    ///
    /// The call itself queues the commit, which fixes the batch's place in the order. A `refusal`
    /// is left to the store, because a retry of a batch that is already stored must succeed.
    pub(crate) fn commit_with_batch(
        self,
        batch: Verified,
        refusal: Option<Error>,
    ) -> impl Future<Output = Result<Option<Delivered>>> + use<> {
        let commit = Commit {
            batch: Some(batch),
            refusal,
            ..self.commit
        };
        let outcome = self.hub.store.commit(commit);

        async {
            match outcome.await? {
                Outcome::Stale => Ok(None),
                stored => stored.delivered().map(Some),
            }
        }
    }

    /// Stores the writes. Returns false, and stores nothing, if a value that was read has changed.
    pub(crate) async fn commit(self) -> Result<bool> {
        let outcome = self.hub.store.commit(self.commit).await?;
        Ok(outcome != Outcome::Stale)
    }
}
