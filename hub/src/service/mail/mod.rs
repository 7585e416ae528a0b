//! The recipient's side of mail: fetching it, counting it, and marking it as notified or read.

mod index;
mod marks;
mod owned;
mod queues;
mod receipts;
#[cfg(test)]
pub(super) mod tests;
mod unread;

use std::collections::BTreeMap;

use futures_util::future::try_join_all;
use serde::de::DeserializeOwned;
use termlink_protocol::api::{Arrivals, CheckIn, Inbox, Listed, Member, News};
use termlink_protocol::limits::LISTED_MESSAGES;
use termlink_protocol::limits::{self, TEXT_BYTES};
use termlink_protocol::{Code, Fingerprint, Identity, MessageId, Millis, Result, Topic};

use self::unread::Selection;
use super::search::page_length;
use super::{Principal, WithRecords};
use crate::Hub;
use crate::model::access::Need;
use crate::model::mailbox::queue::QueueKind;
use crate::model::mailbox::{Mailbox, MessageRef};
use crate::model::schema::{self, Key};
use crate::util::now;

impl Principal {
    /// Waits for the next mail from a serial number on. The response is the number to go on from.
    /// A request without a number gets just the present end of the mail.
    pub(crate) async fn arrivals(&self, request: Arrivals) -> Result<WithRecords<u64>> {
        let hub = &self.hub;
        let Some(mut from) = request.from else {
            let mut end = 0;
            for owner in self.mailbox_owners().await? {
                let last = schema::mail(owner.fingerprint()).last(1);
                if let Some((serial, _)) = hub.numbered_entries(last).await?.pop() {
                    end = end.max(serial + 1);
                }
            }
            return Ok(WithRecords::new(end, Vec::new()));
        };

        let all = Inbox {
            all: true,
            ..Inbox::default()
        };
        loop {
            let (owners, mut watch) = self.watch_mail().await?;
            let Some((serial, message)) = self.next_mail(&owners, &all, from, 1).await?.pop_first()
            else {
                self.memory.wait_for(&mut watch).await;
                continue;
            };
            from = serial + 1;

            let readable = hub
                .keep_readable(&self.identity, Vec::from_iter(message))
                .await?;
            let loaded = self.load_messages(&readable, None).await?;
            if !loaded.records.is_empty() {
                return Ok(WithRecords::new(from, loaded.records));
            }
        }
    }

    /// A page of this member's mail, oldest first. Fetching it does not mark it as read.
    pub(crate) async fn inbox(&self, request: Inbox) -> Result<WithRecords<Listed>> {
        let from = match request.after {
            Some(id) => self.serial_in_inbox(id).await? + 1,
            None => 0,
        };
        let since = request.since.map_or(0, |age| now().saturating_sub(age));

        // One more than a page is looked for, to learn whether there are more.
        let wanted = page_length(request.limit) + 1;

        loop {
            let (owners, mut watch) = self.watch_mail().await?;
            let found = self
                .collect_mail(&owners, &request, from, since, wanted)
                .await?;
            // The page can be empty although mail was found, if that has just expired.
            let page = self.load_messages(&found, request.limit).await?;
            if !page.records.is_empty() || page.response.more || !request.wait {
                return Ok(page);
            }
            self.memory.wait_for(&mut watch).await;
        }
    }

    /// Records what an agent is doing, and returns the mail that it has not been told of.
    pub(crate) async fn check_in(&self, request: CheckIn) -> Result<News> {
        let hub = &self.hub;
        let me = self.identity.fingerprint();
        if let Some(activity) = request.activity {
            let details = request.details.as_deref();
            let bytes = serde_json::json!(details).to_string().len();
            limits::check("bytes in the session's details", bytes, 2 * TEXT_BYTES)?;
            hub.set_activity(me, activity, details).await?;
        }
        if request.prompted {
            hub.end_wake_chain(me).await?;
        }

        // Mail at the end of too long a chain is held until a person prompts the agent.
        let kinds = if request.prompted {
            QueueKind::UNTOLD
        } else {
            &[QueueKind::Fresh]
        };
        let untold = Selection {
            kinds,
            ..Selection::unread(LISTED_MESSAGES)
        };

        let fresh = hub.oldest_unread(&self.identity, untold).await?;
        let unread = hub.count_unread(&self.identity).await?;

        let mut held = BTreeMap::new();
        if unread > fresh.len() as u64 {
            let selection = Selection {
                kinds: &[QueueKind::Held],
                ..Selection::unread(LISTED_MESSAGES)
            };
            held = hub.oldest_unread(&self.identity, selection).await?;
        }
        // Mail is also held if its sender wants it to wake no one. That needs no person.
        let mut is_chain_cut = false;
        if let Some(&serial) = held.keys().next_back()
            && let Some(newest) = hub.get(&schema::mail(me).number(serial)).await?
        {
            is_chain_cut = hub.hops(&newest).await? != NO_WAKE_HOPS;
        }

        Ok(News {
            fresh: fresh.into_values().collect(),
            unread,
            held: held.len() as u64,
            is_chain_cut,
            activity: hub.activity(me).await?.unwrap_or_default(),
        })
    }

    pub(crate) async fn count_unread(&self, mut besides: Vec<MessageId>) -> Result<u64> {
        besides.sort();
        besides.dedup();

        let mut count = 0;
        for owner in self.mailbox_owners().await? {
            count += self.hub.count_unread(&owner).await?;
            if owner.key != self.identity.key {
                count = count.saturating_sub(self.count_own_mail_to(&owner).await?);
            }
            for ids in besides.chunks(LISTED_MESSAGES) {
                count =
                    count.saturating_sub(self.count_unread_among(owner.fingerprint(), ids).await?);
            }
        }
        Ok(count)
    }

    /// How much unread mail this member has, with its agents and the hosts that it owns. An admin
    /// gets the counts of all.
    pub(crate) async fn list_unread(&self) -> Result<BTreeMap<Fingerprint, u64>> {
        let me = &self.identity;

        let hosts = self.hub.self_and_owned(me).await?;
        let mut counts = BTreeMap::new();
        for Member { identity, .. } in self.hub.roster("").await? {
            if me.admin || hosts.contains(&identity.host()) || identity == *me {
                let unread = self.hub.count_unread(&identity).await?;
                counts.insert(identity.fingerprint(), unread);
                tokio::task::consume_budget().await;
            }
        }
        Ok(counts)
    }

    async fn count_unread_among(&self, me: Fingerprint, ids: &[MessageId]) -> Result<u64> {
        let mut mail = self.hub.find_mail(me, ids).await?;
        mail.retain(|mail| self.is_for_me(me, &mail.message));
        let messages = mail.into_iter().map(|mail| mail.message).collect();
        let readable = self.hub.keep_readable(&self.identity, messages).await?;

        let keys = readable
            .iter()
            .map(|message| schema::stamps(message.id()).at(me));
        let stamps = self.hub.get_each(keys).await?;
        let read = stamps.iter().flatten().filter(|stamp| stamp.read.is_some());
        Ok((readable.len() - read.count()) as u64)
    }

    async fn serial_in_inbox(&self, id: MessageId) -> Result<u64> {
        for owner in self.mailbox_owners().await? {
            if let Some(serial) = self
                .hub
                .get(&schema::recipients(id).at(owner.fingerprint()))
                .await?
            {
                return Ok(serial);
            }
        }
        let address = &self.identity.address;
        Err(Code::NotFound.error(format!("{id} is not in the inbox of {address}")))
    }

    /// Readable mail from the serial number `from` on, until `wanted` messages or more are found.
    async fn collect_mail(
        &self,
        owners: &[Identity],
        request: &Inbox,
        mut from: u64,
        since: Millis,
        wanted: usize,
    ) -> Result<Vec<MessageRef>> {
        let mut found = Vec::new();
        let mut stride = wanted;

        while found.len() < wanted {
            let mail = self.next_mail(owners, request, from, stride).await?;
            let Some(&last_serial) = mail.keys().next_back() else {
                break;
            };
            let is_last_stride = mail.len() < stride;

            let recent = mail
                .into_values()
                .flatten()
                .filter(|message| message.ts >= since)
                .collect();
            found.extend(self.hub.keep_readable(&self.identity, recent).await?);
            if is_last_stride {
                break;
            }

            from = last_serial + 1;
            stride = LISTED_MESSAGES;
            tokio::task::yield_now().await;
        }
        Ok(found)
    }
}

impl Hub {
    /// The next messages in one mailbox, by serial number. One that has expired just now may be `None`.
    async fn next_mail(
        &self,
        owner: &Identity,
        request: &Inbox,
        from: u64,
        count: usize,
    ) -> Result<BTreeMap<u64, Option<MessageRef>>> {
        let mail = schema::mail(owner.fingerprint());
        if request.all {
            let listing = mail.numbered(from..u64::MAX).first(count);
            let entries = self.numbered_entries(listing).await?.into_iter();
            return Ok(entries.map(|(serial, to)| (serial, Some(to))).collect());
        }

        let selection = Selection {
            from,
            ..Selection::unread(count)
        };
        let unread = self.oldest_unread(owner, selection).await?;
        let keys = unread.keys().map(|&serial| mail.number(serial));
        let messages = self.get_each(keys).await?;
        Ok(unread.into_keys().zip(messages).collect())
    }
    pub(super) async fn mailbox(&self, owner: Fingerprint) -> Result<Mailbox> {
        Ok(self.get(&schema::mailbox(owner)).await?.unwrap_or_default())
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

    /// Reads several values at once, which on PostgreSQL takes one query.
    pub(super) async fn get_each<T: DeserializeOwned>(
        &self,
        keys: impl IntoIterator<Item = Key<T>>,
    ) -> Result<Vec<Option<T>>> {
        let mut reads = Vec::new();
        for key in keys {
            reads.push(async move { self.get(&key).await });
        }
        try_join_all(reads).await
    }

    /// The first offset of a topic that `who` may read, or `u64::MAX` if it may read none.
    pub(super) async fn first_readable(&self, who: &Identity, topic: &Topic) -> Result<u64> {
        if let Some(stored) = self.get(&schema::topic(topic)).await?
            && self.allows(&stored, who, Need::Read).await?
        {
            return Ok(self.floor(topic).await?.offset);
        }
        Ok(u64::MAX)
    }

    /// Those of `ids` that are addressed to `owner`.
    async fn find_mail(&self, owner: Fingerprint, ids: &[MessageId]) -> Result<Vec<Mail>> {
        let keys = ids.iter().map(|&id| schema::recipients(id).at(owner));
        let serials: Vec<_> = self.get_each(keys).await?.into_iter().flatten().collect();

        let keys = serials
            .iter()
            .map(|&serial| schema::mail(owner).number(serial));
        let messages = self.get_each(keys).await?;

        let mut mail = Vec::new();
        for (serial, message) in serials.into_iter().zip(messages) {
            if let Some(message) = message {
                mail.push(Mail { serial, message });
            }
        }
        Ok(mail)
    }

    async fn end_wake_chain(&self, owner: Fingerprint) -> Result<()> {
        self.transact(async |tx| {
            let mut mailbox = tx.get(&schema::mailbox(owner)).await?.unwrap_or_default();
            if mailbox.woken.take().is_some() {
                tx.put(schema::mailbox(owner), &mailbox);
            }
            Ok(())
        })
        .await
    }
}

/// A message in someone's mail, with its serial number.
#[derive(Clone)]
struct Mail {
    serial: u64,
    message: MessageRef,
}

/// Mail that is to wake no one is held, like mail at the end of too long a chain.
pub(super) const NO_WAKE_HOPS: u32 = u32::MAX;
