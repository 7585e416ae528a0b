//! The recipient's side of mail: fetching it, and marking it as notified or read.

use std::collections::BTreeMap;
use std::ops::Range;

use termlink_protocol::api::{Arrivals, CheckIn, Inbox, Listed, Mark, Member, News, Stage};
use termlink_protocol::limits::{self, LISTED_MESSAGES, WAKE_HOPS};
use termlink_protocol::{Code, Fingerprint, Identity, MessageId, Millis, Result, Topic};

use super::transaction::Transaction;
use super::{Principal, WithRecords};
use crate::Hub;
use crate::model::access::Need;
use crate::model::mailbox::{Mailbox, MessageRef, Wake};
use crate::model::schema;
use crate::util::now;

impl Principal {
    /// Waits for the next mail from a serial number on. The response is the number to go on from.
    /// A request without a number gets just the present end of the mail.
    pub(crate) async fn arrivals(&self, request: Arrivals) -> Result<WithRecords<u64>> {
        let hub = &self.hub;
        let me = self.identity.fingerprint();
        let Some(mut from) = request.from else {
            let last = hub.numbered_entries(schema::mail(me).last(1)).await?.pop();
            let end = last.map_or(0, |(serial, _)| serial + 1);
            return Ok(WithRecords::new(end, Vec::new()));
        };

        let mut watch = hub.store.watch(&[schema::mail(me).as_str()]);
        loop {
            let next = schema::mail(me).numbered(from..u64::MAX).first(1);
            let Some((serial, message)) = hub.numbered_entries(next).await?.pop() else {
                watch.changed().await;
                continue;
            };
            from = serial + 1;

            let readable = hub.keep_readable(&self.identity, vec![message]).await?;
            if !readable.is_empty() {
                let loaded = self.load_messages(&readable, None).await?;
                return Ok(WithRecords::new(from, loaded.records));
            }
        }
    }

    /// A page of this member's mail, oldest first. Fetching it does not mark it as read.
    pub(crate) async fn inbox(&self, request: Inbox) -> Result<WithRecords<Listed>> {
        let me = self.identity.fingerprint();
        let from = match request.after {
            Some(id) => self.serial_in_inbox(id).await? + 1,
            None => 0,
        };
        let since = request.since.map_or(0, |age| now().saturating_sub(age));
        let mut watch = self.hub.store.watch(&[schema::mail(me).as_str()]);

        loop {
            // In a new mailbox, all mail counts as unread.
            let mailbox = if request.all {
                Mailbox::default()
            } else {
                self.hub.mailbox(me).await?
            };

            let mut found = Vec::new();
            for range in mailbox.unread {
                let serials = range.start.max(from)..range.end;
                self.collect_mail(serials, since, &mut found).await?;
            }

            if !found.is_empty() || !request.wait {
                return self.load_messages(&found, request.limit).await;
            }
            watch.changed().await;
        }
    }

    /// Records what an agent is doing, and returns the mail that it has not been told of.
    pub(crate) async fn check_in(&self, request: CheckIn) -> Result<News> {
        let hub = &self.hub;
        let me = self.identity.fingerprint();
        if let Some(activity) = request.activity {
            hub.set_activity(me, activity).await?;
        }
        if request.prompted {
            hub.end_wake_chain(me).await?;
        }

        let unread = hub.unread(&self.identity).await?;
        let mut fresh = Vec::new();
        for message in &unread {
            if fresh.len() == LISTED_MESSAGES {
                break;
            }
            let stamps = hub.get(&schema::stamps(message.id()).at(me)).await?;
            if stamps.is_some() {
                continue;
            }
            // Mail at the end of too long a chain is held until a person prompts the agent.
            if request.prompted || hub.hops(message).await? <= WAKE_HOPS {
                fresh.push(message.id());
            }
        }

        Ok(News {
            fresh,
            unread: unread.len() as u64,
            activity: hub.activity(me).await?.unwrap_or_default(),
        })
    }

    /// Marks mail as notified or read. An id that is not this member's mail is ignored.
    pub(crate) async fn mark(&self, request: Mark) -> Result<()> {
        limits::check("messages to mark", request.ids.len(), LISTED_MESSAGES)?;
        if !matches!(request.stage, Stage::Notified | Stage::Read) {
            return Err(Code::Invalid.error("mail can be marked only as notified or read"));
        }

        let me = self.identity.fingerprint();
        let mail = self.hub.find_mail(me, &request.ids).await?;
        if mail.is_empty() {
            return Ok(());
        }

        loop {
            let mut tx = self.hub.transaction();
            let mut mailbox = tx.get(&schema::mailbox(me)).await?.unwrap_or_default();
            if request.stage == Stage::Read {
                tx.mark_read(me, &mail, &mut mailbox).await?;
            } else {
                tx.mark_notified(me, &mail, &mut mailbox).await?;
            }

            self.hub.drop_empty_ranges(me, &mut mailbox).await?;
            tx.put(schema::mailbox(me), &mailbox);
            if tx.commit().await? {
                return Ok(());
            }
        }
    }

    pub(crate) async fn count_unread(&self, mut besides: Vec<MessageId>) -> Result<usize> {
        besides.sort();

        let mut unread = self.hub.unread(&self.identity).await?;
        unread.retain(|message| besides.binary_search(&message.id()).is_err());
        Ok(unread.len())
    }

    /// How much unread mail this member and its agents have. An admin gets the counts of all.
    pub(crate) async fn list_unread(&self) -> Result<BTreeMap<Fingerprint, usize>> {
        let me = &self.identity;

        let mut counts = BTreeMap::new();
        for Member { identity, .. } in self.hub.roster("").await? {
            if me.admin || identity.host() == me.fingerprint() || identity == *me {
                let unread = self.hub.unread(&identity).await?;
                counts.insert(identity.fingerprint(), unread.len());
            }
        }
        Ok(counts)
    }

    async fn serial_in_inbox(&self, id: MessageId) -> Result<u64> {
        let key = schema::recipients(id).at(self.identity.fingerprint());
        let address = &self.identity.address;

        let serial = self.hub.get(&key).await?;
        serial.ok_or_else(|| Code::NotFound.error(format!("{id} is not in the inbox of {address}")))
    }

    /// Adds readable mail to `found` until that holds more than a page. It lists a page at a
    /// time, so that a long history is never loaded whole.
    async fn collect_mail(
        &self,
        mut serials: Range<u64>,
        since: Millis,
        found: &mut Vec<MessageRef>,
    ) -> Result<()> {
        while found.len() <= LISTED_MESSAGES {
            let listing = schema::mail(self.identity.fingerprint())
                .numbered(serials.clone())
                .first(LISTED_MESSAGES + 1);
            let entries = self.hub.numbered_entries(listing).await?;
            let Some(&(last_serial, _)) = entries.last() else {
                break;
            };
            serials.start = last_serial + 1;

            let recent = entries
                .into_iter()
                .map(|(_, message)| message)
                .filter(|message| message.ts >= since)
                .collect();
            found.extend(self.hub.keep_readable(&self.identity, recent).await?);
        }
        Ok(())
    }
}

impl Hub {
    pub(super) async fn mailbox(&self, owner: Fingerprint) -> Result<Mailbox> {
        Ok(self.get(&schema::mailbox(owner)).await?.unwrap_or_default())
    }

    /// The unread mail that its recipient may still read, oldest first.
    pub(super) async fn unread(&self, recipient: &Identity) -> Result<Vec<MessageRef>> {
        let id = recipient.fingerprint();

        let mut messages = Vec::new();
        for range in self.mailbox(id).await?.unread {
            messages.extend(self.list(schema::mail(id).numbered(range)).await?);
        }
        self.keep_readable(recipient, messages).await
    }

    /// Keeps the messages that have not expired, in topics that `who` may read.
    pub(super) async fn keep_readable(
        &self,
        who: &Identity,
        mut messages: Vec<MessageRef>,
    ) -> Result<Vec<MessageRef>> {
        let mut first_readable = BTreeMap::new();
        for MessageRef { topic, .. } in &messages {
            if !first_readable.contains_key(topic) {
                first_readable.insert(topic.clone(), self.first_readable(who, topic).await?);
            }
        }

        messages.retain(|message| message.offset >= first_readable[&message.topic]);
        Ok(messages)
    }

    /// How many wake-ups in a row a message would make, if it woke its recipient.
    pub(super) async fn hops(&self, message: &MessageRef) -> Result<u32> {
        let key = schema::hops(&message.topic, message.author, message.batch);
        Ok(self.get(&key).await?.unwrap_or(1))
    }

    /// The first offset of a topic that `who` may read, or `u64::MAX` if it may read none.
    async fn first_readable(&self, who: &Identity, topic: &Topic) -> Result<u64> {
        match self.get(&schema::topic(topic)).await? {
            Some(stored) if stored.allows(who, Need::Read) => Ok(self.floor(topic).await?.offset),
            _ => Ok(u64::MAX),
        }
    }

    /// Those of `ids` that are addressed to `owner`.
    async fn find_mail(&self, owner: Fingerprint, ids: &[MessageId]) -> Result<Vec<Mail>> {
        let mut mail = Vec::new();
        for &id in ids {
            if let Some(serial) = self.get(&schema::recipients(id).at(owner)).await?
                && let Some(message) = self.get(&schema::mail(owner).number(serial)).await?
            {
                mail.push(Mail { serial, message });
            }
        }
        Ok(mail)
    }

    async fn end_wake_chain(&self, owner: Fingerprint) -> Result<()> {
        while self.mailbox(owner).await?.woken.is_some() {
            let mut tx = self.transaction();
            let mut mailbox = tx.get(&schema::mailbox(owner)).await?.unwrap_or_default();
            mailbox.woken = None;
            tx.put(schema::mailbox(owner), &mailbox);
            tx.commit().await?;
        }
        Ok(())
    }

    /// Keeps the mailbox small. Serial numbers count all messages on the hub, so most ranges
    /// between two pieces of read mail hold nothing for this owner.
    async fn drop_empty_ranges(&self, owner: Fingerprint, mailbox: &mut Mailbox) -> Result<()> {
        for range in std::mem::take(&mut mailbox.unread) {
            let is_open_ended = range.end == u64::MAX;
            let first_mail = schema::mail(owner).numbered(range.clone()).first(1);
            if is_open_ended || !self.list(first_mail).await?.is_empty() {
                mailbox.unread.push(range);
            }
        }
        Ok(())
    }
}

impl Transaction<'_> {
    async fn mark_read(
        &mut self,
        owner: Fingerprint,
        mail: &[Mail],
        mailbox: &mut Mailbox,
    ) -> Result<()> {
        let now = now();
        let mut furthest_in_direct_topics = BTreeMap::new();

        for Mail { serial, message } in mail {
            let key = schema::stamps(message.id()).at(owner);
            let mut stamps = self.get(&key).await?.unwrap_or_default();
            stamps.read.get_or_insert(now);
            self.put(key, &stamps);
            mailbox.mark_read(*serial);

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

/// A message in someone's mail, with its serial number.
struct Mail {
    serial: u64,
    message: MessageRef,
}
