//! Deleting what the hub has noted about mail that has expired: stamps, hops and queue entries.
//!
//! Each topic remembers the floor up to which this is done, so a sweep pays for what has expired
//! since. A topic that remembers none is cleaned from its start.

use std::collections::BTreeSet;
use std::ops::Range;

use termlink_protocol::{Floor, Record, Result, Topic};

use super::retention::Sweep;
use crate::Hub;
use crate::model::schema::{self, Key};

impl Hub {
    /// Cleans up after the topics whose floors have risen, and indexes new mail so that no hook
    /// has to.
    pub(crate) async fn forget_expired_mail(&self, sweep: &Sweep) -> Result<()> {
        let mut topics = sweep.topics.clone();
        if sweep.all_topics {
            topics.extend(self.list(schema::expiring()).await?);
        }
        for topic in &topics {
            self.try_to_clean(topic).await;
        }

        for &recipient in &sweep.recipients {
            self.try_to_index_mail(recipient).await;
        }

        if sweep.thorough {
            self.clean_all_topics().await?;
        }
        Ok(())
    }

    async fn clean_all_topics(&self) -> Result<()> {
        let mut listing = schema::floors();
        loop {
            let floors = self.entries(listing.first(KEYS_AT_ONCE)).await?;
            let Some((last, _)) = floors.last() else {
                return Ok(());
            };
            listing = schema::floors().after(last);

            let mut topics = Vec::<Topic>::new();
            for (name, _) in &floors {
                topics.push(name.parse()?);
            }
            let cleaned = self
                .get_each(topics.iter().map(schema::cleaned_floor))
                .await?;

            for ((topic, (_, floor)), cleaned) in topics.iter().zip(&floors).zip(cleaned) {
                if cleaned != Some(*floor) {
                    self.try_to_clean(topic).await;
                }
            }
            tokio::task::yield_now().await;
        }
    }

    /// A failure must not keep the sweep from freeing room, which is what a full disk needs.
    async fn try_to_clean(&self, topic: &Topic) {
        if let Err(error) = self.clean(topic).await {
            tracing::warn!("the receipts of expired mail in {topic} stay for now: {error}");
        }
    }

    async fn clean(&self, topic: &Topic) -> Result<()> {
        let key = schema::cleaned_floor(topic);
        let cleaned = self.get(&key).await?.unwrap_or_default();
        let floor = self.floor(topic).await?;
        if floor.offset <= cleaned.offset {
            return Ok(());
        }

        for owner in self.list(schema::queue_owners(topic)).await? {
            self.dequeue_expired(owner, topic, floor.offset).await?;
        }
        for offsets in by_digit_count(cleaned.offset..floor.offset) {
            self.delete_stamps(topic, offsets).await?;
        }
        self.delete_hops(topic, cleaned, floor).await?;

        let mut tx = self.transaction();
        tx.put(key, &floor);
        tx.commit().await?;
        Ok(())
    }

    /// Deletes the stamps of `offsets`, which all have the same number of digits.
    ///
    /// These keys sort as text, so longer offsets lie between them. Each stamp is therefore passed
    /// over once for each shorter length before its own turn comes.
    async fn delete_stamps(&self, topic: &Topic, offsets: Range<u64>) -> Result<()> {
        let stamps = schema::stamps_in(topic);
        let last = schema::stamps_in(topic).starting(format_args!("{}/", offsets.end - 1));
        let mut listing = schema::stamps_in(topic).after(&offsets.start.to_string());

        loop {
            listing.scan.keys.end.clone_from(&last.scan.keys.end);
            let entries = self.entries(listing.first(KEYS_AT_ONCE)).await?;

            let mut expired = Vec::new();
            for (name, _) in &entries {
                let offset = name.split('/').next().and_then(|text| text.parse().ok());
                if offset.is_some_and(|offset| offsets.contains(&offset)) {
                    expired.push(stamps.at(name));
                }
            }
            self.delete_keys(expired).await?;

            let Some((name, _)) = entries.get(KEYS_AT_ONCE - 1) else {
                return Ok(());
            };
            listing = schema::stamps_in(topic).after(name);
            tokio::task::yield_now().await;
        }
    }

    /// Deletes the hops of the batches that have expired between two floors. Hops are stored by
    /// batch id, which only the records know.
    async fn delete_hops(&self, topic: &Topic, cleaned: Floor, floor: Floor) -> Result<()> {
        if self.list(schema::hops_in(topic).first(1)).await?.is_empty() {
            return Ok(());
        }

        let end = floor.base.next;
        let mut next = cleaned.base.next;
        while next < end {
            let records = self.store.read(topic, next..end).await?;
            let Some(last) = records.last() else {
                return self.delete_orphaned_hops(topic).await;
            };
            next = last.offsets().end;

            let stored = self.get_each(records.iter().map(hops_key)).await?;
            let mut expired = Vec::new();
            for (record, hops) in records.iter().zip(stored) {
                if hops.is_some() {
                    expired.push(hops_key(record));
                }
            }
            self.delete_keys(expired).await?;
        }
        Ok(())
    }

    /// Deletes the hops that belong to no kept record, for when the expired records are gone.
    async fn delete_orphaned_hops(&self, topic: &Topic) -> Result<()> {
        let mut listing = schema::hops_in(topic);
        loop {
            // A key is stored with its record, so the topic's end is read after the keys.
            let entries = self.entries(listing.first(ORPHANS_AT_ONCE)).await?;
            let Some((last, _)) = entries.last() else {
                return Ok(());
            };
            listing = schema::hops_in(topic).after(last);

            let mut orphans: BTreeSet<_> = entries.into_iter().map(|(name, _)| name).collect();
            let end = self.head(topic).await?.next;
            let mut next = 0;
            while next < end && !orphans.is_empty() {
                let page = self.page(topic, None, next..end, u64::MAX).await?;
                for Record { batch, .. } in &page.records {
                    orphans.remove(&format!("{}/{}", batch.author.fingerprint(), batch.id));
                }
                next = page.response.next;
                tokio::task::yield_now().await;
            }

            let keys = orphans.iter().map(|name| schema::hops_in(topic).at(name));
            self.delete_keys(keys.collect()).await?;
        }
    }

    async fn delete_keys<T>(&self, keys: Vec<Key<T>>) -> Result<()> {
        if keys.is_empty() {
            return Ok(());
        }

        let mut tx = self.transaction();
        for key in keys {
            tx.delete(key);
        }
        tx.commit().await?;
        Ok(())
    }
}

fn hops_key(record: &Record) -> Key<u32> {
    let batch = &record.batch;
    schema::hops(&batch.topic, batch.author.fingerprint(), batch.id)
}

/// Splits a range where its numbers gain a decimal digit.
fn by_digit_count(mut numbers: Range<u64>) -> Vec<Range<u64>> {
    let mut parts = Vec::new();
    while !numbers.is_empty() {
        let digits = numbers.start.max(1).ilog10() + 1;
        let end = 10u64.saturating_pow(digits).min(numbers.end);
        parts.push(numbers.start..end);
        numbers.start = end;
    }
    parts
}

/// How many keys are listed, and deleted, at a time.
const KEYS_AT_ONCE: usize = 1024;
/// How many hops are held in memory during one pass over a topic's records.
const ORPHANS_AT_ONCE: usize = 16_384;
