//! Moving new mail into its owner's queues, and expired mail out of them.
//!
//! The queues are built from the mail and its stamps, and only once there is a backlog. The mail
//! that they do not cover yet is read directly, so a hub that cannot write still answers rightly.

use std::collections::BTreeMap;

use termlink_protocol::limits::WAKE_HOPS;
use termlink_protocol::{Fingerprint, Result, Topic};

use super::Mail;
use crate::Hub;
use crate::model::mailbox::queue::{QueueEntry, QueueId, QueueKind};
use crate::model::mailbox::{Indexed, Mailbox};
use crate::model::schema;
use crate::service::transaction::Transaction;

impl Hub {
    /// Indexes a member's mail, if the store takes writes.
    pub(crate) async fn try_to_index_mail(&self, owner: Fingerprint) {
        if let Err(error) = self.index_mail(owner).await {
            tracing::debug!("the mail of {owner} is not indexed for now: {error}");
        }
    }

    /// Indexes a member's mail until little is left. Each step is stored, so none is done twice.
    pub(super) async fn index_mail(&self, owner: Fingerprint) -> Result<()> {
        loop {
            let mut tx = self.transaction();
            let mut mailbox = tx.get(&schema::mailbox(owner)).await?.unwrap_or_default();
            let indexed_below = mailbox.indexed_below(&self.epoch());
            let from = indexed_below.unwrap_or(0);
            if !self.has_backlog(owner, &mailbox, from).await? {
                return Ok(());
            }

            let below = if indexed_below.is_some() {
                let stretch = self.unread_stretch(owner, &mailbox, from).await?;
                tx.enqueue(owner, &stretch).await?;
                stretch.end
            } else {
                tx.clear(schema::mail_index(owner)).await?;
                0
            };
            mailbox.indexed = Some(Indexed {
                epoch: self.epoch(),
                below,
            });

            // Ranges are joined only where the queues have taken over from them.
            if mailbox.unread_from(below).len() < Mailbox::MAX_RANGES {
                mailbox.limit_ranges();
            }
            tx.put_mailbox(owner, mailbox);
            tx.commit().await?;
        }
    }

    /// Takes the mail below a topic's floor out of one member's queues.
    pub(crate) async fn dequeue_expired(
        &self,
        owner: Fingerprint,
        topic: &Topic,
        floor: u64,
    ) -> Result<()> {
        self.transact(async |tx| {
            let mailbox = tx.get(&schema::mailbox(owner)).await?.unwrap_or_default();

            let mut has_queues = false;
            let mut has_expired = false;
            for &kind in QueueKind::ALL {
                let id = QueueId { owner, kind, topic };
                let Some(queue) = self.get(&schema::queue(id)).await? else {
                    continue;
                };
                has_queues = true;

                let expired = self.expired_in_queue(id, &queue, floor).await?;
                if !expired.is_empty() {
                    has_expired = true;
                    tx.remove_from_queue(id, &expired).await?;
                }
            }

            if has_expired {
                tx.put_mailbox(owner, mailbox);
            } else if !has_queues {
                tx.delete(schema::queue_owners(topic).at(owner));
            }
            Ok(())
        })
        .await
    }

    /// The next stretch of unread mail from the serial number `from` on, without the queues.
    pub(super) async fn unread_stretch(
        &self,
        owner: Fingerprint,
        mailbox: &Mailbox,
        from: u64,
    ) -> Result<Stretch> {
        let mut candidates = Vec::new();
        let mut end = from;

        for range in mailbox.unread_from(from) {
            end = range.start;
            let room = STRETCH_MESSAGES - candidates.len();
            let listing = schema::mail(owner).numbered(range).first(room);
            for (serial, message) in self.numbered_entries(listing).await? {
                candidates.push(Mail { serial, message });
                end = serial + 1;
            }
            if candidates.len() == STRETCH_MESSAGES {
                break;
            }
        }

        Ok(Stretch {
            is_last: candidates.len() < STRETCH_MESSAGES,
            mail: self.sort_by_stamps(owner, candidates).await?,
            end,
        })
    }

    /// Whether so much mail has come from the serial number `from` on that it is worth indexing.
    async fn has_backlog(&self, owner: Fingerprint, mailbox: &Mailbox, from: u64) -> Result<bool> {
        let start = mailbox
            .unread_from(from)
            .first()
            .map_or(from, |range| range.start);
        let listing = schema::mail(owner).numbered(start..u64::MAX);
        let mail = self.list(listing.first(BACKLOG_MESSAGES)).await?;
        Ok(mail.len() == BACKLOG_MESSAGES)
    }

    /// Says in which kinds of queue each message belongs. Read mail belongs in none.
    async fn sort_by_stamps(
        &self,
        owner: Fingerprint,
        mail: Vec<Mail>,
    ) -> Result<BTreeMap<QueueKind, Vec<Mail>>> {
        let keys = mail
            .iter()
            .map(|mail| schema::stamps(mail.message.id()).at(owner));
        let stamps = self.get_each(keys).await?;

        let mut unread = Vec::new();
        let mut untold = Vec::new();
        for (mail, stamps) in mail.into_iter().zip(stamps) {
            if stamps.is_none() {
                untold.push(mail.clone());
            }
            if stamps.is_none_or(|stamps| stamps.read.is_none()) {
                unread.push(mail);
            }
        }

        let keys = untold.iter().map(|Mail { message, .. }| {
            schema::hops(&message.topic, message.author, message.batch)
        });
        let hops = self.get_each(keys).await?;

        let mut sorted = BTreeMap::from([(QueueKind::Unread, unread)]);
        for (mail, hops) in untold.into_iter().zip(hops) {
            let kind = if hops.is_some_and(|hops| hops > WAKE_HOPS) {
                QueueKind::Held
            } else {
                QueueKind::Fresh
            };
            sorted.entry(kind).or_default().push(mail);
        }
        Ok(sorted)
    }
}

impl Transaction<'_> {
    /// Stores a mailbox as a new revision.
    pub(super) fn put_mailbox(&mut self, owner: Fingerprint, mut mailbox: Mailbox) {
        mailbox.revision += 1;
        self.put(schema::mailbox(owner), &mailbox);
    }

    /// The mail that has not expired. The commit fails if more expires meanwhile, because nothing
    /// would delete what it stored about that mail.
    pub(super) async fn keep_unexpired(&mut self, mail: &[Mail]) -> Result<Vec<Mail>> {
        let mut floors = BTreeMap::new();
        let mut kept = Vec::new();

        for mail in mail {
            let topic = &mail.message.topic;
            if !floors.contains_key(topic) {
                let floor = self.get(&schema::floor(topic)).await?.unwrap_or_default();
                floors.insert(topic, floor.offset);
            }
            if mail.message.offset >= floors[topic] {
                kept.push(mail.clone());
            }
        }
        Ok(kept)
    }

    async fn enqueue(&mut self, owner: Fingerprint, stretch: &Stretch) -> Result<()> {
        for (&kind, mail) in &stretch.mail {
            let mut by_topic = BTreeMap::<_, Vec<_>>::new();
            for Mail { serial, message } in self.keep_unexpired(mail).await? {
                let offset = message.offset;
                let entry = QueueEntry { serial, offset };
                by_topic.entry(message.topic).or_default().push(entry);
            }

            for (topic, entries) in &by_topic {
                let id = QueueId { owner, kind, topic };
                self.append_to_queue(id, entries).await?;
            }
        }
        Ok(())
    }
}

/// The unread mail among some consecutive serial numbers, whether or not it may be read.
pub(super) struct Stretch {
    /// The mail by the kind of queue in which it belongs, oldest first.
    pub(super) mail: BTreeMap<QueueKind, Vec<Mail>>,
    /// The serial number at which the next stretch starts.
    pub(super) end: u64,
    pub(super) is_last: bool,
}

/// Less mail than this is read directly, so a member who keeps up has no queues.
const BACKLOG_MESSAGES: usize = 32;
/// The most mail that is looked at, and indexed, in one step.
const STRETCH_MESSAGES: usize = 1024;
