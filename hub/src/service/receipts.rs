//! The sender's side of mail, and how far each reader has come in a topic.

use std::collections::BTreeMap;

use termlink_protocol::api::{Advance, Mark, ReadMark, Receipt, Stage, Track};
use termlink_protocol::limits::{LISTED_MESSAGES, WAKE_HOPS};
use termlink_protocol::{Code, Fingerprint, MessageId, Result, Topic};

use super::Caller;
use crate::Hub;
use crate::model::access::Need;
use crate::model::mailbox::MessageRef;
use crate::model::schema;

impl Caller {
    pub(super) async fn track(&self, Track { message: id, until }: Track) -> Result<Vec<Receipt>> {
        let letter = self.letter(id).await?;
        let mut watch = self
            .hub
            .store
            .watch(&[schema::stamps(id).as_str(), schema::answers(id).as_str()]);
        loop {
            let receipts = self.hub.receipts(&letter).await?;
            match (until, receipts.iter().map(|receipt| receipt.state).min()) {
                (Some(_), None) => {
                    return Err(Code::Invalid
                        .error(format!(
                            "{id} is addressed to no one, so it gets no receipt"
                        ))
                        .hint("Use `agent contact`, or `channel post --mention AGENT`."));
                }
                (Some(wanted), Some(reached)) if reached < wanted => watch.changed().await,
                _ => return Ok(receipts),
            }
        }
    }

    pub(super) async fn list_sent(&self, limit: u64) -> Result<Vec<MessageId>> {
        let sent = self
            .hub
            .list(schema::sent(self.me.fingerprint()).last(LISTED_MESSAGES.min(limit as usize)))
            .await?;
        Ok(self
            .hub
            .readable(&self.me, sent)
            .await?
            .iter()
            .map(MessageRef::id)
            .collect())
    }

    pub(super) async fn advance(&self, Advance { topic, up_to }: Advance) -> Result<()> {
        self.topic(&topic, Need::Read).await?;
        if up_to >= self.hub.head(&topic).await?.next {
            return Err(Code::NotFound.error(format!("{topic} has no message at offset {up_to}")));
        }
        let mut mail = self.hub.unread(&self.me).await?;
        mail.retain(|letter| letter.topic == topic && letter.offset <= up_to);
        for some in mail.chunks(LISTED_MESSAGES) {
            self.mark(Mark {
                ids: some.iter().map(MessageRef::id).collect(),
                stage: Stage::Read,
            })
            .await?;
        }
        loop {
            let (mut change, slot) = (
                self.hub.transaction(),
                schema::cursors(&topic).at(self.me.fingerprint()),
            );
            if change.get(&slot).await? >= Some(up_to) {
                return Ok(());
            }
            change.put(slot, &up_to);
            change.commit().await?;
        }
    }
}

impl Hub {
    /// The furthest of each reader's cursor and, in a direct topic, its read mail.
    pub(super) async fn read_marks(&self, topic: &Topic) -> Result<Vec<ReadMark>> {
        let mut reached = BTreeMap::<Fingerprint, Option<u64>>::new();
        for (id, furthest) in self.entries(schema::furthest_mail(topic)).await? {
            let unread = self
                .unread(&self.known(id.parse()?).await?.identity)
                .await?;
            // Mail can be read out of order, and a receipt must not pass over what was not.
            let gap = unread
                .iter()
                .find(|letter| letter.topic == *topic && letter.offset < furthest);
            reached.insert(
                id.parse()?,
                gap.map_or(Some(furthest), |letter| letter.offset.checked_sub(1)),
            );
        }
        for (id, cursor) in self.entries(schema::cursors(topic)).await? {
            let up_to = reached.entry(id.parse()?).or_default();
            *up_to = Some(cursor).max(*up_to);
        }
        let mut marks = Vec::new();
        for (sender_id, up_to) in reached {
            let sender = self.known(sender_id).await?.identity.address;
            marks.extend(up_to.map(|up_to| ReadMark {
                sender_id,
                sender,
                up_to,
            }));
        }
        Ok(marks)
    }

    async fn receipts(&self, letter: &MessageRef) -> Result<Vec<Receipt>> {
        let (id, mut receipts) = (letter.id(), Vec::new());
        let (answers, held) = (
            self.list(schema::answers(id)).await?,
            self.hops(letter).await? > WAKE_HOPS,
        );
        for (recipient_id, _) in self.entries(schema::recipients(id)).await? {
            let recipient_id = recipient_id.parse()?;
            let stamps = self
                .get(&schema::stamps(id).at(recipient_id))
                .await?
                .unwrap_or_default();
            let answer = answers.iter().find(|answer| answer.author == recipient_id);
            let answered_at = answer.map(|answer| answer.ts);
            let stages = [
                (answered_at, Stage::Answered),
                (stamps.read, Stage::Read),
                (stamps.notified, Stage::Notified),
            ];
            receipts.push(Receipt {
                recipient: self.known(recipient_id).await?.identity.address,
                recipient_id,
                state: stages
                    .into_iter()
                    .find_map(|(at, stage)| at.and(Some(stage)))
                    .unwrap_or(Stage::Stored),
                notified_at: stamps.notified,
                read_at: stamps.read.into_iter().chain(answered_at).min(),
                answered_at,
                answer_id: answer.map(MessageRef::id),
                held,
            });
        }
        Ok(receipts)
    }
}
