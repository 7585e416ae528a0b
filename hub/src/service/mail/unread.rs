//! Finding and counting unread mail, in its owner's queues and in the newer mail that follows them.

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use termlink_protocol::limits::LISTED_MESSAGES;
use termlink_protocol::{Fingerprint, Identity, MessageId, Result, Topic};

use super::Mail;
use crate::Hub;
use crate::model::mailbox::Mailbox;
use crate::model::mailbox::queue::{Queue, QueueId, QueueKind};
use crate::model::schema;

/// Which unread mail to look for.
#[derive(Clone, Copy)]
pub(crate) struct Selection<'a> {
    pub(crate) kinds: &'a [QueueKind],
    /// The only topic to look in. With `None`, all count.
    pub(crate) topic: Option<&'a Topic>,
    /// The lowest serial number that counts.
    pub(crate) from: u64,
    pub(crate) limit: usize,
}

impl Selection<'_> {
    /// The first `limit` of all unread messages.
    pub(crate) fn unread(limit: usize) -> Self {
        Self {
            kinds: &[QueueKind::Unread],
            topic: None,
            from: 0,
            limit,
        }
    }
}

impl Hub {
    /// The oldest unread mail that its recipient may still read, by serial number.
    pub(crate) async fn oldest_unread(
        &self,
        recipient: &Identity,
        selection: Selection<'_>,
    ) -> Result<BTreeMap<u64, MessageId>> {
        let owner = recipient.fingerprint();
        let mailbox = self.indexed_mailbox(owner).await?;

        let mut found = BTreeMap::new();
        let mut from = selection.from;
        if let Some(indexed_below) = mailbox.indexed_below(&self.epoch()) {
            for &kind in selection.kinds {
                self.add_queued(recipient, kind, selection, &mut found)
                    .await?;
            }
            // Mail that was indexed after the mailbox was read is left to the loop below.
            found.split_off(&indexed_below);
            from = from.max(indexed_below);
        }

        while found.len() < selection.limit {
            let mut stretch = self.unread_stretch(owner, &mailbox, from).await?;
            for kind in selection.kinds {
                let mut mail = stretch.mail.remove(kind).unwrap_or_default();
                if let Some(topic) = selection.topic {
                    mail.retain(|mail| mail.message.topic == *topic);
                }
                found.extend(self.readable_ids(recipient, mail).await?);
            }

            if stretch.is_last {
                break;
            }
            from = stretch.end;
        }

        Ok(found.into_iter().take(selection.limit).collect())
    }

    /// How much mail is unread that its recipient may still read.
    pub(crate) async fn count_unread(&self, recipient: &Identity) -> Result<u64> {
        let owner = recipient.fingerprint();
        let mut mailbox = self.indexed_mailbox(owner).await?;

        // A count takes several reads, and is repeated if the queues have changed between them.
        for _ in 1..COUNT_ATTEMPTS {
            let count = self.count_in_mailbox(recipient, &mailbox).await?;
            let after = self.mailbox(owner).await?;
            if after.revision == mailbox.revision {
                return Ok(count);
            }
            mailbox = after;
        }
        self.count_in_mailbox(recipient, &mailbox).await
    }

    /// A member's mailbox, with its queues brought up to date if the store takes writes.
    async fn indexed_mailbox(&self, owner: Fingerprint) -> Result<Mailbox> {
        self.try_to_index_mail(owner).await;
        self.mailbox(owner).await
    }

    /// Merges the fronts of the queues of one kind into `found`, which keeps the oldest.
    async fn add_queued(
        &self,
        recipient: &Identity,
        kind: QueueKind,
        selection: Selection<'_>,
        found: &mut BTreeMap<u64, MessageId>,
    ) -> Result<()> {
        let owner = recipient.fingerprint();
        let mut queues = match selection.topic {
            Some(topic) => Vec::from_iter(self.get(&schema::queues(owner, kind).at(topic)).await?),
            None => self.list(schema::queues(owner, kind)).await?,
        };
        queues.retain(|queue| queue.last.serial >= selection.from);
        queues.sort_by_key(|queue| queue.first.serial);

        for queue in &queues {
            let from = queue.first.serial.max(selection.from);
            let is_full = found.len() == selection.limit;
            if is_full && found.range(from..).next().is_none() {
                break;
            }

            let topic = &queue.topic;
            let floor = self.first_readable(recipient, topic).await?;
            if floor > queue.last.offset {
                continue;
            }

            let id = QueueId { owner, kind, topic };
            for entry in self.queue_entries(id, from, floor, selection.limit).await? {
                found.insert(entry.serial, MessageId::new(topic, entry.offset));
                if found.len() > selection.limit {
                    found.pop_last();
                }
            }
        }
        Ok(())
    }

    async fn count_in_mailbox(&self, recipient: &Identity, mailbox: &Mailbox) -> Result<u64> {
        let owner = recipient.fingerprint();
        let mut count = 0;
        let mut from = 0;

        if let Some(indexed_below) = mailbox.indexed_below(&self.epoch()) {
            let queues = self.list(schema::queues(owner, QueueKind::Unread)).await?;
            for queues in queues.chunks(LISTED_MESSAGES) {
                let mut counts = Vec::new();
                for queue in queues {
                    counts.push(self.count_readable(recipient, queue));
                }
                count += try_join_all(counts).await?.iter().sum::<u64>();
            }
            from = indexed_below;
        }

        loop {
            let mut stretch = self.unread_stretch(owner, mailbox, from).await?;
            let unread = stretch.mail.remove(&QueueKind::Unread).unwrap_or_default();
            count += self.readable_ids(recipient, unread).await?.len() as u64;

            if stretch.is_last {
                return Ok(count);
            }
            from = stretch.end;
        }
    }

    async fn count_readable(&self, recipient: &Identity, queue: &Queue) -> Result<u64> {
        let floor = self.first_readable(recipient, &queue.topic).await?;
        if floor > queue.last.offset {
            return Ok(0);
        }

        let id = QueueId {
            owner: recipient.fingerprint(),
            kind: QueueKind::Unread,
            topic: &queue.topic,
        };
        let expired = self.expired_in_queue(id, queue, floor).await?;
        Ok(queue.len.saturating_sub(expired.len() as u64))
    }

    /// The ids of the mail that its recipient may read, each with its serial number.
    async fn readable_ids(
        &self,
        recipient: &Identity,
        mail: Vec<Mail>,
    ) -> Result<Vec<(u64, MessageId)>> {
        let mut serials = BTreeMap::new();
        let mut messages = Vec::new();
        for Mail { serial, message } in mail {
            serials.insert(message.id(), serial);
            messages.push(message);
        }

        let readable = self.keep_readable(recipient, messages).await?;
        let ids = readable.iter().map(|message| message.id());
        Ok(ids.map(|id| (serials[&id], id)).collect())
    }
}

/// How often a count is tried while its owner keeps marking mail.
const COUNT_ATTEMPTS: usize = 4;
