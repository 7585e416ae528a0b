//! Marking mail as notified or read.

use std::collections::{BTreeMap, BTreeSet};

use termlink_protocol::api::{Mark, Stage};
use termlink_protocol::limits::{self, LISTED_MESSAGES, WAKE_HOPS};
use termlink_protocol::{Code, Fingerprint, Result};

use super::Mail;
use crate::Hub;
use crate::model::mailbox::queue::{QueueId, QueueKind};
use crate::model::mailbox::{Mailbox, Wake};
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    /// Marks mail as notified or read. An id that is not this member's mail is ignored.
    pub(crate) async fn mark(&self, request: Mark) -> Result<()> {
        limits::check("messages to mark", request.ids.len(), LISTED_MESSAGES)?;
        if !matches!(request.stage, Stage::Notified | Stage::Read) {
            return Err(Code::Invalid.error("mail can be marked only as notified or read"));
        }

        for owner in self.mailbox_owners().await? {
            self.mark_in_mailbox(owner.fingerprint(), &request).await?;
        }
        Ok(())
    }

    async fn mark_in_mailbox(&self, me: Fingerprint, request: &Mark) -> Result<()> {
        let mut mail = self.hub.find_mail(me, &request.ids).await?;
        mail.retain(|mail| self.is_for_me(me, &mail.message));
        if mail.is_empty() {
            return Ok(());
        }

        // Mail is indexed before its ranges are joined, while they still spare it the read mail.
        if self.hub.mailbox(me).await?.unread.len() >= Mailbox::MAX_RANGES {
            self.hub.index_mail(me).await?;
        }

        self.hub
            .transact(async |tx| {
                let mut mailbox = tx.get(&schema::mailbox(me)).await?.unwrap_or_default();
                let mail = tx.keep_unexpired(&mail).await?;

                if request.stage == Stage::Read {
                    tx.mark_read(me, &mail).await?;
                    self.hub.shrink_ranges(me, &mail, &mut mailbox).await?;
                    tx.dequeue(me, QueueKind::ALL, &mail, &mut mailbox).await?;
                } else {
                    tx.mark_notified(me, &mail, &mut mailbox).await?;
                    tx.dequeue(me, QueueKind::UNTOLD, &mail, &mut mailbox)
                        .await?;
                }

                mailbox.limit_ranges();
                tx.put_mailbox(me, mailbox);
                Ok(())
            })
            .await
    }
}

impl Hub {
    /// Takes read mail out of the unread ranges. Serial numbers count all messages on the hub, so
    /// most of the ranges that this leaves hold nothing for this owner, and are dropped too.
    async fn shrink_ranges(
        &self,
        owner: Fingerprint,
        read: &[Mail],
        mailbox: &mut Mailbox,
    ) -> Result<()> {
        let before = mailbox.unread.clone();
        for mail in read {
            mailbox.mark_read(mail.serial);
        }

        for range in std::mem::take(&mut mailbox.unread) {
            let needs_no_check = range.end == u64::MAX || before.contains(&range);
            let first_mail = schema::mail(owner).numbered(range.clone()).first(1);
            if needs_no_check || !self.list(first_mail).await?.is_empty() {
                mailbox.unread.push(range);
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Takes mail out of the owner's queues of these kinds.
    async fn dequeue(
        &mut self,
        owner: Fingerprint,
        kinds: &[QueueKind],
        mail: &[Mail],
        mailbox: &mut Mailbox,
    ) -> Result<()> {
        let indexed_below = mailbox.indexed_below(&self.hub.epoch()).unwrap_or(0);
        let mut by_topic = BTreeMap::<_, BTreeSet<u64>>::new();
        for Mail { serial, message } in mail {
            if *serial < indexed_below {
                by_topic.entry(&message.topic).or_default().insert(*serial);
            }
        }

        let mut finished_topics = 0;
        for (topic, serials) in by_topic {
            for &kind in kinds {
                let id = QueueId { owner, kind, topic };
                let was_emptied = self.remove_from_queue(id, &serials).await?;
                if was_emptied && kind == QueueKind::Unread {
                    finished_topics += 1;
                }
            }
        }

        // Once the whole backlog is read, the ranges that were joined over it can go.
        if finished_topics > 0 {
            let queues = schema::queues(owner, QueueKind::Unread).first(finished_topics + 1);
            if self.hub.list(queues).await?.len() == finished_topics {
                mailbox.unread = mailbox.unread_from(indexed_below);
            }
        }
        Ok(())
    }

    async fn mark_read(&mut self, owner: Fingerprint, mail: &[Mail]) -> Result<()> {
        let now = now();
        let mut furthest_in_direct_topics = BTreeMap::new();

        for Mail { message, .. } in mail {
            let key = schema::stamps(message.id()).at(owner);
            let mut stamps = self.get(&key).await?.unwrap_or_default();
            stamps.read.get_or_insert(now);
            self.put(key, &stamps);

            if message.topic.sides().is_some() {
                let furthest = furthest_in_direct_topics.entry(&message.topic).or_insert(0);
                *furthest = message.offset.max(*furthest);
            }
        }

        for (topic, offset) in furthest_in_direct_topics {
            let key = schema::furthest_mail(topic).at(owner);
            let before = self.get(&key).await?.unwrap_or(0);
            self.put(key, &offset.max(before));
        }
        Ok(())
    }

    async fn mark_notified(
        &mut self,
        owner: Fingerprint,
        mail: &[Mail],
        mailbox: &mut Mailbox,
    ) -> Result<()> {
        let now = now();
        let mut most_hops = 0;

        for Mail { message, .. } in mail {
            let key = schema::stamps(message.id()).at(owner);
            let mut stamps = self.get(&key).await?.unwrap_or_default();
            if stamps.read.is_none() {
                stamps.notified.get_or_insert(now);
                // Held mail comes up only when a person prompts, so it continues no chain.
                let hops = self.hub.hops(message).await?;
                if hops <= WAKE_HOPS {
                    most_hops = most_hops.max(hops);
                }
            }
            self.put(key, &stamps);
        }

        if most_hops > 0 {
            mailbox.woken = Some(Wake {
                hops: most_hops,
                at: now,
            });
        }
        Ok(())
    }
}
