//! Expiring messages.
//!
//! A message expires when its topic's floor rises past it, and raising the floor is a trim. A
//! sweep trims topics, and then has the store free the room. The retention task decides when.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Mutex;

use termlink_protocol::api::Retention;
use termlink_protocol::limits::ID_MEMORY;
use termlink_protocol::{Attachment, Code, Fingerprint, Floor, Head, Millis, Part, Result, Topic};
use tokio::sync::Notify;

use crate::Hub;
use crate::model::schema;
use crate::service::transaction::Transaction;
use crate::store::Reclaim;
use crate::util::{DAY_MILLIS, lock, now};

/// The work of one sweep.
#[derive(Default)]
pub(crate) struct Sweep {
    /// The topics that have been posted to since the last sweep.
    pub(crate) topics: BTreeSet<Topic>,
    /// The members who have got mail since the last sweep.
    pub(crate) recipients: BTreeSet<Fingerprint>,
    /// Whether to trim all the other topics that have a retention too.
    pub(crate) all_topics: bool,
    /// Whether to take all that has expired off the disk, however little it is.
    pub(crate) thorough: bool,
}

/// Collects what requests want of the next sweep.
#[derive(Default)]
pub(crate) struct SweepQueue {
    next: Mutex<Sweep>,
    requested: Notify,
}

impl SweepQueue {
    /// Takes all that has been requested so far.
    pub(crate) fn take(&self) -> Sweep {
        std::mem::take(&mut *lock(&self.next))
    }

    /// Returns once a sweep has been requested.
    pub(crate) async fn requested(&self) {
        self.requested.notified().await;
    }

    pub(crate) fn request_trim(&self, topic: &Topic) {
        let is_new = lock(&self.next).topics.insert(topic.clone());
        if is_new {
            self.requested.notify_one();
        }
    }

    pub(crate) fn request_indexing(&self, recipient: Fingerprint) {
        let is_new = lock(&self.next).recipients.insert(recipient);
        if is_new {
            self.requested.notify_one();
        }
    }

    pub(crate) fn request_thorough(&self) {
        lock(&self.next).thorough = true;
        self.requested.notify_one();
    }
}

impl Hub {
    pub(crate) async fn sweep(&self, sweep: Sweep) -> Result<()> {
        let mut topics = sweep.topics.clone();
        if sweep.all_topics {
            topics.extend(self.list(schema::expiring()).await?);
        }

        let mut any_trimmed = self.expire_jobs().await?;
        self.expire_notes(&sweep).await?;
        let mut outcome = Ok(());
        for topic in topics {
            match self.trim_with_uploads(&topic).await {
                Ok(trimmed) => any_trimmed |= trimmed,
                // One damaged topic must not keep all others from expiring.
                Err(error) => outcome = Err(error.context(topic)),
            }
        }

        self.forget_expired_mail(&sweep).await?;

        if sweep.thorough {
            outcome = outcome.and(self.delete_unused_uploads().await);
        }
        if any_trimmed || sweep.thorough {
            // The store drops the traces that are `ID_MEMORY` old by the time that it is given.
            let memory = ID_MEMORY.as_millis() as Millis;
            let safe_now = self.older_than(memory).await? + memory;
            let effort = if sweep.thorough {
                Reclaim::Thorough
            } else {
                Reclaim::Worthwhile
            };
            self.store.reclaim(effort, safe_now).await?;
        }
        outcome
    }

    /// Deletes the files of the expired or redacted messages at `offsets`, unless a message that is
    /// kept attaches them too. A thorough sweep finds those of records that are already gone.
    pub(crate) async fn delete_uploads_of(&self, topic: &Topic, offsets: Range<u64>) -> Result<()> {
        if self.list(schema::uploads().first(1)).await?.is_empty() {
            return Ok(());
        }

        for name in self.uploads_named_in(topic, offsets).await? {
            self.discard_if_unused(&name).await?;
        }
        self.delete_discarded_uploads().await
    }

    /// The names, as `UPLOADER/HASH`, of the files that the records at `offsets` attach.
    async fn uploads_named_in(
        &self,
        topic: &Topic,
        mut offsets: Range<u64>,
    ) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        while !offsets.is_empty() {
            let records = self.store.read(topic, offsets.clone()).await?;
            offsets.start = records
                .last()
                .map_or(offsets.end, |last| last.offsets().end);

            for record in records {
                let uploader = record.batch.author.fingerprint();
                for file in record.batch.parts.iter().flat_map(attachments) {
                    names.insert(format!("{uploader}/{}", file.sha256));
                }
            }
        }
        Ok(names)
    }

    /// Trims a topic, and deletes the files that only its expired messages attached.
    async fn trim_with_uploads(&self, topic: &Topic) -> Result<bool> {
        let Some(expired) = self.raise_floor(topic).await? else {
            return Ok(false);
        };
        self.delete_uploads_of(topic, expired).await?;
        Ok(true)
    }

    /// Where a topic starts.
    pub(crate) async fn floor(&self, topic: &Topic) -> Result<Floor> {
        Ok(self.get(&schema::floor(topic)).await?.unwrap_or_default())
    }

    /// Raises a topic's floor as its retention asks. Returns whether the floor rose.
    pub(crate) async fn trim(&self, topic: &Topic) -> Result<bool> {
        Ok(self.raise_floor(topic).await?.is_some())
    }

    /// Returns the offsets that have just expired, if any have.
    async fn raise_floor(&self, topic: &Topic) -> Result<Option<Range<u64>>> {
        self.transact(async |tx| {
            let stored = tx.get(&schema::topic(topic)).await?;
            let floor = tx.get(&schema::floor(topic)).await?.unwrap_or_default();
            let head = self.head(topic).await?;

            let offset = match &stored {
                Some(stored) => {
                    self.first_to_keep(topic, stored.settings.retention, head)
                        .await?
                }
                // The topic is deleted, but a post may have been under way at the time.
                None => head.next,
            };
            if offset <= floor.offset {
                // After a day, no such post can still come.
                if stored.is_none() && now().saturating_sub(head.ts) > DAY_MILLIS {
                    tx.delete(schema::expiring().at(topic));
                }
                return Ok(None);
            }

            let base = match self.chain_before(topic, offset, floor.base, head).await {
                Ok(base) => base,
                // The chain is not known at a gap that a salvage left. A later trim passes the gap.
                Err(error) if error.code == Code::NotFound => floor.base,
                Err(error) => return Err(error),
            };
            tx.put(schema::floor(topic), &Floor { offset, base });
            Ok(Some(floor.offset..offset))
        })
        .await
    }

    async fn first_to_keep(&self, topic: &Topic, retention: Retention, head: Head) -> Result<u64> {
        match retention {
            Retention::Forever => Ok(0),
            Retention::Days(days) => {
                let since = self.older_than(Millis::from(days) * DAY_MILLIS).await?;
                self.first_since(topic, since).await
            }
            Retention::Messages(count) => Ok(head.next.saturating_sub(count)),
            Retention::Latest => Ok(head.next.saturating_sub(1)),
        }
    }

    /// The hash chain as it stood before the record that holds `offset`, which lies between
    /// `old_base` and `head`. A check of the trimmed topic starts from there.
    async fn chain_before(
        &self,
        topic: &Topic,
        offset: u64,
        old_base: Head,
        head: Head,
    ) -> Result<Head> {
        if offset == head.next {
            return Ok(head);
        }

        let start = self.record(topic, offset).await?.offset;
        if start == old_base.next {
            return Ok(old_base);
        }
        Ok(self.record(topic, start - 1).await?.head())
    }
}

impl Transaction<'_> {
    /// Lets all that a topic holds expire.
    pub(crate) async fn expire_all(&mut self, topic: &Topic) -> Result<()> {
        // Reading the floor makes this commit fail if a trim comes between, so it never sinks.
        self.get(&schema::floor(topic)).await?;

        let head = self.hub.head(topic).await?;
        if head.next > 0 {
            let floor = Floor {
                offset: head.next,
                base: head,
            };
            self.put(schema::floor(topic), &floor);
        }
        Ok(())
    }

    /// Puts a topic on the list of those to trim, or takes it off.
    pub(crate) fn schedule_trims(&mut self, topic: &Topic, retention: Retention) {
        let key = schema::expiring().at(topic);
        if retention == Retention::Forever {
            self.delete(key);
        } else {
            self.put(key, topic);
        }
    }
}

fn attachments(part: &Part) -> Vec<Attachment> {
    match part {
        Part::Shown { metadata, .. } => Attachment::all_in(metadata).unwrap_or_default(),
        _ => Vec::new(),
    }
}
