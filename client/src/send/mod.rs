//! Sending messages. This file sends one batch: it finds the topic, signs once, and posts until
//! the hub has answered. `batching`, `outbox` and `sender` build on that.

mod advice;
pub(crate) mod batching;
mod binding;
mod error;
pub(crate) mod groups;
pub(crate) mod observer;
pub(crate) mod outbox;
mod queued;
pub(crate) mod sender;
mod vetting;

use std::fmt;

use termlink_protocol::api::{AwaitReturn, Delivered, Op, Post, Stage, TopicSettings};
use termlink_protocol::{
    Address, Batch, BatchId, Code, Detail, Draft, Error, Fingerprint, Message, MessageId, Result,
    Target, Topic, meta,
};

pub use self::error::{Retry, SendError};
use self::sender::Delivery;
use crate::request::Wait;
use crate::transport::failure::refusal_after_resend;
use crate::{Client, Shown, lock, now};

impl Client {
    /// Sends `outgoing` at once, whatever waits in the outbox. `Ok` means that it is on the hub's
    /// disk. After [`Code::OutcomeUnknown`], sending the same `outgoing` again is safe.
    ///
    /// For a peer, it fails with [`Code::UnknownPeer`] or [`Code::PeerOffline`], and for a topic
    /// with [`Code::UnknownTopic`]. If the future is dropped, the message may or may not be stored,
    /// and sending it again is safe too.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Code, Destination, Draft, Outgoing, Result};
    /// # async fn example(client: Client) -> Result<()> {
    /// let to = Destination::Topic { name: "builds".parse()?, create: true };
    /// let outgoing = Outgoing::new(to, vec![Draft::note("green")]);
    ///
    /// let delivered = match client.send(&outgoing).await {
    ///     Err(error) if error.code == Code::OutcomeUnknown => client.send(&outgoing).await?,
    ///     outcome => outcome?,
    /// };
    /// # Ok(()) }
    /// ```
    pub async fn send(&self, outgoing: &Outgoing) -> Result<Delivered> {
        self.sign_and_deliver(outgoing)
            .await
            .map_err(SendError::into_error)
    }

    /// Says whom a message has reached, and when they will see it.
    async fn delivery(&self, to: &Destination, mut delivered: Delivered) -> Delivery {
        if let Some(recipient) = delivered.recipient.take() {
            return Delivery {
                delivered,
                to: Some(recipient.address),
                waits_for_prompt: recipient.waits_for_prompt,
                waits_for_person: recipient.waits_for_person,
            };
        }

        let to = match (
            delivered.topic.other_side(self.identity().fingerprint()),
            to,
        ) {
            (Some(peer), _) => self.address_of(peer).await.ok(),
            // An owner answers in its host's conversation, of which it is neither side.
            (None, Destination::Reply(id)) if delivered.topic.sides().is_some() => {
                let parent = self.messages().get(*id).await;
                parent.ok().map(|parent| parent.sender)
            }
            (None, _) => None,
        };
        Delivery {
            delivered,
            to,
            waits_for_prompt: false,
            waits_for_person: false,
        }
    }

    pub(crate) async fn sign_and_deliver(
        &self,
        outgoing: &Outgoing,
    ) -> Result<Delivered, SendError> {
        let to = &outgoing.to;
        let Destination::Peer {
            target,
            allow_offline,
        } = to
        else {
            return self.deliver(&self.sign(outgoing).await?, to).await;
        };
        let hub = self.membership();

        // A retry may go to the key of its first try. If that was a guess, it is still unchecked.
        if let Target::Fingerprint(peer) = *target
            && let Some(name) = hub.guessed_name(outgoing.id, peer).await
        {
            let to = Destination::Peer {
                target: name,
                allow_offline: *allow_offline,
            };
            let batch = self.sign_for(outgoing, Some(peer)).await?;
            return self.deliver(&batch, &to).await;
        }

        // The hub checks the name within the post, so the key that it last had is tried first.
        if let Some(peer) = hub.last_key_of(target).await {
            let batch = self.sign_for(outgoing, Some(peer)).await?;
            match self.deliver(&batch, to).await {
                Err(SendError::Failed(error)) if shows_stale_key(&error) => {}
                Err(unknown @ SendError::OutcomeUnknown { .. }) => {
                    hub.note_guess(outgoing.id, peer, target).await;
                    return Err(unknown);
                }
                outcome => return outcome,
            }
        }

        let peer = self.members().resolve(target.clone()).await?.fingerprint();
        hub.note_key_of(target, peer).await;
        self.deliver(&self.sign_for(outgoing, Some(peer)).await?, to)
            .await
    }

    /// Resolves the destination and the mentions, and signs the drafts as one batch.
    pub(crate) async fn sign(&self, outgoing: &Outgoing) -> Result<Batch> {
        self.sign_for(outgoing, None).await
    }

    /// Like [`sign`](Self::sign). A private message is for `peer`, if that is given.
    async fn sign_for(&self, outgoing: &Outgoing, peer: Option<Fingerprint>) -> Result<Batch> {
        let mut drafts = self.bind_to_shown(outgoing.clone()).await?.drafts;
        let topic = match &outgoing.to {
            Destination::Topic { name, .. } => name.clone(),
            Destination::Peer { target, .. } => {
                let peer = match peer {
                    Some(peer) => peer,
                    None => self.members().resolve(target.clone()).await?.fingerprint(),
                };
                Topic::direct(self.identity().fingerprint(), peer)
            }
            Destination::Reply(id) => {
                let parent = self.messages().get(*id).await?;
                lock(&self.inner.recipients).insert(parent.sender_id, parent.sender.clone());
                let me = self.identity().fingerprint();
                let replies = drafts.into_iter().map(|draft| as_reply(draft, &parent, me));
                drafts = replies.collect();
                parent.topic
            }
        };

        for target in &outgoing.mentions {
            let peer = self.members().resolve(target.clone()).await?.fingerprint();
            let mentioning = drafts.into_iter().map(|draft| draft.mention(peer));
            drafts = mentioning.collect();
        }

        Batch::sign(
            &self.inner.key,
            &self.hub_key(),
            topic,
            (outgoing.id, now()),
            drafts,
            rand::random,
        )
    }

    /// Posts a signed batch. A reply also marks the message that it answers as read.
    pub(crate) async fn deliver(
        &self,
        batch: &Batch,
        to: &Destination,
    ) -> Result<Delivered, SendError> {
        let mut was_resent = false;
        let delivered = match self.post_with_retry(batch, to, &mut was_resent).await {
            Ok(delivered) => delivered,
            Err(error) if was_resent => {
                return Err(self.send_error(batch, refusal_after_resend(error)));
            }
            Err(error) => return Err(self.send_error(batch, error)),
        };

        // Its author may later redact it by its offset. A duplicate may have another signature.
        if !delivered.duplicate {
            let own = Shown {
                id: delivered.id(),
                hash: batch.message_hash(batch.parts.len() - 1),
                is_whole: true,
            };
            self.shown().note([own]).await;
        }
        if let Destination::Reply(parent) = to {
            // If this fails, the message only shows once more in the inbox.
            let _ = self.mail().mark(&[*parent], Stage::Read).await;
        }
        Ok(delivered)
    }

    /// Posts, and posts once more if the cause of a refusal could be removed.
    ///
    /// `was_resent` is set if a broken connection made any post go out twice.
    async fn post_with_retry(
        &self,
        batch: &Batch,
        to: &Destination,
        was_resent: &mut bool,
    ) -> Result<Delivered> {
        let bytes = batch.to_bytes()?;
        let request = Op::from(match to {
            Destination::Peer {
                target,
                allow_offline,
            } => Post {
                if_online: !allow_offline,
                to: Some(target.clone()),
            },
            _ => Post::default(),
        });
        let post = async || {
            let pending = self.enqueue(&request, &bytes, Wait::ForAnswer).await?;
            pending.await
        };

        let first = post().await?;
        *was_resent |= first.was_resent;
        let refusal = match first.reply.outcome() {
            Ok(delivered) => return Ok(delivered),
            Err(refusal) => refusal,
        };
        if !self.remove_obstacle(refusal.code, batch, to).await? {
            return Err(refusal);
        }

        let second = post().await?;
        *was_resent |= second.was_resent;
        second.reply.outcome()
    }

    /// Waits for a peer that has just left, or makes a missing topic. Returns whether that worked.
    async fn remove_obstacle(&self, code: Code, batch: &Batch, to: &Destination) -> Result<bool> {
        if code == Code::PeerOffline
            && let Some(peer) = self.peer_of(batch)
        {
            return Ok(self.call(AwaitReturn { peer }).await == Ok(true));
        }

        // A reply cannot be a topic's first message, so it must not leave an empty topic behind.
        if code == Code::UnknownTopic
            && let Destination::Topic { name, create: true } = to
            && batch.parts[0].meta(meta::IN_REPLY_TO).is_none()
        {
            self.topics()
                .create(name.clone(), TopicSettings::default())
                .await?;
            return Ok(true);
        }

        Ok(false)
    }

    fn send_error(&self, batch: &Batch, error: Error) -> SendError {
        if error.code != Code::OutcomeUnknown {
            return SendError::Failed(error);
        }

        let retry = Box::new(Retry {
            client_msg_id: batch.id,
            sender: self.identity().address.clone(),
            peer: self.peer_of(batch),
        });
        let error = error.hint(format!(
            "Send it again as {} with the id {}: it is then stored exactly once.",
            retry.sender, retry.client_msg_id
        ));
        SendError::OutcomeUnknown { error, retry }
    }

    /// The other side, if the batch goes to a private topic.
    fn peer_of(&self, batch: &Batch) -> Option<Fingerprint> {
        batch.topic.other_side(self.identity().fingerprint())
    }
}

/// Messages to be stored together, whole or not at all.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Outgoing {
    /// Where the messages go.
    pub to: Destination,
    /// What they say.
    pub drafts: Vec<Draft>,
    /// Whom each of them mentions.
    pub mentions: Vec<Target>,
    /// Sending again under the same id stores nothing more, and returns the first result.
    pub id: BatchId,
    /// Whether the drafts share a batch only for speed. The outbox then sends them in
    /// [halves](Self::halves) if the hub finds the batch too large.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub divisible: bool,
}

impl Outgoing {
    /// Messages with a new id and no mentions.
    pub fn new(to: Destination, drafts: Vec<Draft>) -> Self {
        Self {
            to,
            drafts,
            mentions: Vec::new(),
            id: BatchId::new(now(), rand::random()),
            divisible: false,
        }
    }

    /// A private message to a peer that is online.
    pub fn contact(target: Target, draft: Draft) -> Self {
        Self::new(
            Destination::Peer {
                target,
                allow_offline: false,
            },
            vec![draft],
        )
    }

    /// An answer in a message's own topic and thread, whether or not its sender is online.
    pub fn reply(to: MessageId, draft: Draft) -> Self {
        Self::new(Destination::Reply(to), vec![draft])
    }

    /// The first and the second half of the drafts; none if there is only one.
    ///
    /// The halves' ids follow from this one's. The first keeps it, so that the whole cannot be
    /// stored as well.
    pub fn halves(&self) -> Option<[Self; 2]> {
        let middle = self.drafts.len() / 2;
        if middle == 0 {
            return None;
        }

        let mut first = self.clone();
        let mut second = self.clone();
        second.drafts = first.drafts.split_off(middle);
        second.id = BatchId::named(&format!("{}+{middle}", self.id));
        Some([first, second])
    }
}

/// Where a message goes.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// A topic.
    Topic {
        /// The topic's name.
        name: Topic,
        /// Whether to make the topic if it does not exist.
        create: bool,
    },
    /// The private topic of the sender and a peer.
    Peer {
        /// The peer.
        target: Target,
        /// Whether to store the message even if the peer has no session.
        allow_offline: bool,
    },
    /// The topic and thread of a message, as the answer to it.
    Reply(MessageId),
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Topic { name, .. } => name.fmt(f),
            Self::Peer { target, .. } => target.fmt(f),
            Self::Reply(id) => write!(f, "the sender of {id}"),
        }
    }
}

/// Whether a private message was refused for its key. After a restore, the hub may not know that.
fn shows_stale_key(refusal: &Error) -> bool {
    refusal.cause() == Some(&Detail::StaleName)
        || matches!(refusal.code, Code::UnknownPeer | Code::UnknownTopic)
}

/// Links `draft` to `parent`, in the same thread.
fn as_reply(mut draft: Draft, parent: &Message, author: Fingerprint) -> Draft {
    if let Some(thread) = parent.thread() {
        draft = draft.with(meta::THREAD, thread);
    }

    // Only a mention brings the reply to the sender's inbox, unless it is between a topic's two sides.
    let needs_mention = parent.topic.other_side(author).is_none();
    if needs_mention && parent.sender != Address::hub() {
        draft = draft.mention(parent.sender_id);
    }

    draft.reply_to(parent.offset)
}
