//! Sending: finding the topic, signing once, and posting until the hub has answered.

use termlink_protocol::api::{
    AwaitReturn, Delivered, Discover, Post, Presence, Stage, TopicSettings,
};
use termlink_protocol::{
    Address, Batch, BatchId, Code, Draft, Message, MessageId, Result, Target, Topic,
};

use crate::client::in_doubt;
use crate::transport::driver::Answer;
use crate::{Client, now};

/// Messages to be stored together, whole or not at all.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub struct Outgoing {
    /// Where they go.
    pub to: Destination,
    /// What they say.
    pub drafts: Vec<Draft>,
    /// Whom each of them mentions.
    pub mentions: Vec<Target>,
    /// Sending again under the same id stores nothing more, and returns the first result.
    pub id: BatchId,
}

impl Outgoing {
    /// Messages with a new id and no mentions.
    pub fn new(to: Destination, drafts: Vec<Draft>) -> Self {
        Self {
            to,
            drafts,
            mentions: Vec::new(),
            id: BatchId::new(now(), rand::random()),
        }
    }
}

/// Where a message goes.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Destination {
    /// A topic.
    Topic {
        /// Its name.
        name: Topic,
        /// Whether to make it if it does not exist.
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

impl std::fmt::Display for Destination {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Topic { name, .. } => name.fmt(f),
            Self::Peer { target, .. } => target.fmt(f),
            Self::Reply(id) => write!(f, "the sender of {id}"),
        }
    }
}

impl Client {
    /// Sends a private message to a peer that is online.
    pub async fn contact(&self, target: Target, draft: Draft) -> Result<Delivered> {
        self.send(&Outgoing::new(
            Destination::Peer {
                target,
                allow_offline: false,
            },
            vec![draft],
        ))
        .await
    }

    /// Sends anything. `Ok` means that it is on the hub's disk.
    pub async fn send(&self, outgoing: &Outgoing) -> Result<Delivered> {
        self.deliver(&self.sign(outgoing).await?, &outgoing.to)
            .await
    }

    /// Whether a message to `to` would be seen only at its recipient's next prompt. It is false
    /// where that is not known. Ask this beside the sending, and it adds no round trip.
    pub async fn waits_for_prompt(&self, to: &Destination) -> bool {
        let Destination::Peer { target, .. } = to else {
            return false;
        };
        let name = match target {
            Target::Name(name)
            | Target::Address(Address {
                agent: Some(name), ..
            }) => Some(name),
            Target::Address(_) => return false,
            Target::Fingerprint(_) => None,
        };

        let filter = Discover {
            name: name.cloned(),
            ..Discover::default()
        };
        let online = self.discover(filter).await.unwrap_or_default();
        let peer = online.iter().find(|agent| match target {
            Target::Name(_) => true,
            Target::Address(address) => agent.address == *address,
            Target::Fingerprint(fingerprint) => agent.fingerprint == Some(*fingerprint),
        });
        peer.is_some_and(Presence::waits_for_prompt)
    }

    pub(crate) async fn sign(&self, outgoing: &Outgoing) -> Result<Batch> {
        let mut drafts = outgoing.drafts.clone();
        let topic = match &outgoing.to {
            Destination::Reply(id) => {
                let parent = self.message(*id).await?;
                drafts = drafts
                    .into_iter()
                    .map(|draft| answering(draft, &parent))
                    .collect();
                parent.topic
            }
            Destination::Topic { name, .. } => name.clone(),
            Destination::Peer { target, .. } => {
                let peer = self.resolve(target.clone()).await?;
                Topic::direct(self.identity().fingerprint(), peer.fingerprint())
            }
        };
        for target in &outgoing.mentions {
            let peer = self.resolve(target.clone()).await?.fingerprint();
            drafts = drafts
                .into_iter()
                .map(|draft| draft.mention(peer))
                .collect();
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

    pub(crate) async fn deliver(&self, batch: &Batch, to: &Destination) -> Result<Delivered> {
        let mut repeated = false;
        let outcome = self.post_curing(batch, to, &mut repeated).await;
        if let (Ok(_), Destination::Reply(parent)) = (&outcome, to) {
            // If this fails, the message only shows once more in the inbox.
            let _ = self.mark(&[*parent], Stage::Read).await;
        }
        outcome.map_err(|error| if repeated { in_doubt(error) } else { error }).map_err(|error| {
            if error.code != Code::OutcomeUnknown {
                return error;
            }
            // An id counts for one sender and topic, and a name may mean another by then.
            let me = self.identity();
            let peer = batch.topic.other_side(me.fingerprint()).map(|peer| format!(" (to {peer}, if the name has changed hands)"));
            error.hint(format!(
                "Repeat the command with `--client-msg-id {} --as {}`{}: it is then stored exactly once.",
                batch.id,
                me.address,
                peer.unwrap_or_default()
            ))
        })
    }

    /// Posts, and once more if the refusal was one that waiting or making the topic cures.
    async fn post_curing(
        &self,
        batch: &Batch,
        to: &Destination,
        repeated: &mut bool,
    ) -> Result<Delivered> {
        let bytes = batch.to_bytes()?;
        let if_online = matches!(
            to,
            Destination::Peer {
                allow_offline: false,
                ..
            }
        );
        let post = async || self.queue(Post { if_online }, &bytes, false).await?.await;
        let mut outcome = |answer: Answer| {
            *repeated |= answer.repeated;
            answer.reply.outcome::<Delivered>()
        };
        let refusal = match outcome(post().await?) {
            Ok(delivered) => return Ok(delivered),
            Err(refusal) => refusal,
        };
        let cured = match (
            refusal.code,
            to,
            batch.topic.other_side(self.identity().fingerprint()),
        ) {
            (Code::PeerOffline, _, Some(peer)) => self.call(AwaitReturn { peer }).await == Ok(true),
            // A reply cannot be a topic's first message, so it must not leave an empty one behind.
            (Code::UnknownTopic, Destination::Topic { name, create: true }, _)
                if batch.parts[0]
                    .meta(termlink_protocol::meta::IN_REPLY_TO)
                    .is_none() =>
            {
                self.create_topic(name.clone(), TopicSettings::default())
                    .await
                    .map(|_| true)?
            }
            _ => false,
        };
        if cured {
            outcome(post().await?)
        } else {
            Err(refusal)
        }
    }
}

fn answering(mut draft: Draft, parent: &Message) -> Draft {
    if let Some(thread) = parent.thread() {
        draft = draft.with(termlink_protocol::meta::THREAD, thread);
    }
    // On a channel, only a mention brings it to the sender's inbox.
    let needs_mention =
        parent.topic.sides().is_none() && parent.sender != termlink_protocol::Address::hub();
    if needs_mention {
        draft.mention(parent.sender_id)
    } else {
        draft
    }
    .reply_to(parent.offset)
}
