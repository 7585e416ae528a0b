//! The sender's side of mail, and how far each reader has come in a topic.

use std::collections::BTreeMap;

use termlink_protocol::api::{Advance, Mark, ReadMark, Receipt, Stage, Track};
use termlink_protocol::limits::{LISTED_MESSAGES, WAKE_HOPS};
use termlink_protocol::{Code, Detail, Fingerprint, MessageId, Result, Topic};

use super::Selection;
use crate::Hub;
use crate::model::access::Need;
use crate::model::mailbox::{MessageRef, Stamps};
use crate::model::schema;
use crate::service::Principal;

impl Principal {
    /// A message's receipts. If the request names a stage, waits until all recipients reach it.
    pub(crate) async fn track(&self, request: Track) -> Result<Vec<Receipt>> {
        let id = request.message;
        let message = self.message_ref(id).await?;
        let mut watch = self
            .hub
            .store
            .watch(&[schema::stamps(id).as_str(), schema::answers(id).as_str()]);

        loop {
            let receipts = self.hub.receipts(&message).await?;
            let Some(wanted) = request.until else {
                return Ok(receipts);
            };

            if receipts.is_empty() {
                return Err(Code::Invalid
                    .error(format!(
                        "{id} is addressed to no one, so it gets no receipt"
                    ))
                    .detail(Detail::NoRecipient));
            }
            if receipts.iter().all(|receipt| receipt.state >= wanted) {
                return Ok(receipts);
            }
            self.memory.wait_for(&mut watch).await;
        }
    }

    /// The mail that this member has sent, newest first.
    pub(crate) async fn list_sent(&self, limit: u64) -> Result<Vec<MessageId>> {
        let limit = LISTED_MESSAGES.min(limit as usize);
        let latest = schema::sent(self.identity.fingerprint()).last(limit);

        let sent = self.hub.list(latest).await?;
        let readable = self.hub.keep_readable(&self.identity, sent).await?;
        Ok(readable.iter().map(MessageRef::id).collect())
    }

    /// Moves this member's cursor forward, and marks the mail that it passes as read.
    pub(crate) async fn advance_cursor(&self, request: Advance) -> Result<()> {
        let Advance { topic, up_to } = request;
        self.require_topic(&topic, Need::Read).await?;
        if up_to >= self.hub.head(&topic).await?.next {
            return Err(Code::NotFound.error(format!("{topic} has no message at offset {up_to}")));
        }

        self.mark_passed_mail(&topic, up_to).await?;

        self.hub
            .transact(async |tx| {
                let key = schema::cursors(&topic).at(self.identity.fingerprint());
                if tx.get(&key).await?.is_some_and(|cursor| cursor >= up_to) {
                    return Ok(());
                }
                tx.put(key, &up_to);
                Ok(())
            })
            .await
    }

    /// Marks this member's mail in a topic as read, up to an offset.
    async fn mark_passed_mail(&self, topic: &Topic, up_to: u64) -> Result<()> {
        let mut selection = Selection {
            topic: Some(topic),
            ..Selection::unread(LISTED_MESSAGES)
        };

        loop {
            let mut passed = self.hub.oldest_unread(&self.identity, selection).await?;
            passed.retain(|_, id| id.offset <= up_to);
            let Some(&last_serial) = passed.keys().next_back() else {
                return Ok(());
            };
            selection.from = last_serial + 1;

            let mark = Mark {
                ids: passed.into_values().collect(),
                stage: Stage::Read,
            };
            self.mark(mark).await?;
        }
    }
}

impl Hub {
    /// How far each reader has come: to its cursor, or further if it read a direct topic as mail.
    pub(crate) async fn read_marks(&self, topic: &Topic) -> Result<Vec<ReadMark>> {
        let mut reached = BTreeMap::<Fingerprint, u64>::new();
        for (reader, furthest) in self.entries(schema::furthest_mail(topic)).await? {
            let reader = reader.parse()?;
            if let Some(offset) = self.read_without_gap(reader, topic, furthest).await? {
                reached.insert(reader, offset);
            }
        }

        for (reader, cursor) in self.entries(schema::cursors(topic)).await? {
            let offset = reached.entry(reader.parse()?).or_default();
            *offset = cursor.max(*offset);
        }

        let mut marks = Vec::new();
        for (sender_id, up_to) in reached {
            let sender = self.member(sender_id).await?.identity.address;
            marks.push(ReadMark {
                sender_id,
                sender,
                up_to,
            });
        }
        Ok(marks)
    }

    /// The offset up to which `reader` has read all its mail in a topic. Mail can be read out of
    /// order, so this may be below `furthest`.
    async fn read_without_gap(
        &self,
        reader: Fingerprint,
        topic: &Topic,
        furthest: u64,
    ) -> Result<Option<u64>> {
        let reader = self.member(reader).await?.identity;
        let first_unread = Selection {
            topic: Some(topic),
            ..Selection::unread(1)
        };

        match self.oldest_unread(&reader, first_unread).await?.pop_first() {
            Some((_, unread)) if unread.offset < furthest => Ok(unread.offset.checked_sub(1)),
            _ => Ok(Some(furthest)),
        }
    }

    async fn receipts(&self, message: &MessageRef) -> Result<Vec<Receipt>> {
        let id = message.id();
        let answers = self.list(schema::answers(id)).await?;
        let held = self.hops(message).await? > WAKE_HOPS;

        let mut receipts = Vec::new();
        for (recipient_id, _) in self.entries(schema::recipients(id)).await? {
            let recipient_id = recipient_id.parse()?;
            let stamps = self
                .get(&schema::stamps(id).at(recipient_id))
                .await?
                .unwrap_or_default();
            // A host's owner answers its mail too.
            let owners = self.owners_of(recipient_id).await?;
            let answer = answers.iter().find(|answer| {
                answer.author == recipient_id
                    || (owners.contains(&answer.author) && answer.author != message.author)
            });
            let answered_at = answer.map(|answer| answer.ts);
            // An answer shows that the message was read, even if it was never marked.
            let read_at = [stamps.read, answered_at].into_iter().flatten().min();

            receipts.push(Receipt {
                recipient: self.member(recipient_id).await?.identity.address,
                recipient_id,
                state: stage_reached(stamps, answer),
                notified_at: stamps.notified,
                read_at,
                answered_at,
                answer_id: answer.map(MessageRef::id),
                held,
            });
        }
        Ok(receipts)
    }
}

fn stage_reached(stamps: Stamps, answer: Option<&MessageRef>) -> Stage {
    if answer.is_some() {
        Stage::Answered
    } else if stamps.read.is_some() {
        Stage::Read
    } else if stamps.notified.is_some() {
        Stage::Notified
    } else {
        Stage::Stored
    }
}
