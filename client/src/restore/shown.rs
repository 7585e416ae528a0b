//! Binding what an identity does to the messages that it has been shown.

use termlink_protocol::{Code, Draft, Message, MessageId, Result, Topic, TopicId, meta};

use super::shown_log::{Shown, ShownLog};
use crate::{Client, blocking};

impl Client {
    /// What this identity has been shown on this host.
    #[doc(hidden)]
    pub fn shown(&self) -> ShownMessages<'_> {
        ShownMessages { client: self }
    }
}

/// The handle from [`Client::shown`].
#[derive(Clone, Copy, Debug)]
pub struct ShownMessages<'a> {
    client: &'a Client,
}

impl ShownMessages<'_> {
    /// Remembers on this host that this identity has been shown these messages.
    ///
    /// From then on, a reply to one of their ids is refused with [`Code::Conflict`] if the id has
    /// come to name another message, as it can after the hub is restored.
    /// [`mark_shown`](crate::Mailbox::mark_shown) does this too.
    pub async fn note(self, messages: impl IntoIterator<Item = Shown>) {
        let messages: Vec<_> = messages.into_iter().collect();
        if messages.is_empty() {
            return;
        }

        let log = self.log();
        if let Ok(Err(error)) = blocking::run_brief(move || Ok(log.add(&messages))).await {
            tracing::debug!("cannot remember what was shown: {error}");
        }
    }

    /// Whether this identity has been [shown](Self::note) all of exactly this message.
    pub async fn contains(self, message: &Message) -> Result<bool> {
        let in_topic = self.in_topic(message.id.topic).await?;
        Ok(in_topic.contains(&Shown::whole(message)))
    }

    /// Fails with [`Code::Conflict`] if `id` names another message than this identity was last
    /// shown under it. Requests that carry no signed message need this check before them.
    pub async fn require_unchanged(self, id: MessageId) -> Result<()> {
        let Some(shown) = self.latest(id).await? else {
            return Ok(());
        };

        match self.client.messages().get(id).await {
            Ok(message) if message.hash() != shown.hash => Err(id.not_as_shown()),
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// The message that this identity was last shown under `id`.
    pub(crate) async fn latest(self, id: MessageId) -> Result<Option<Shown>> {
        let log = self.log();
        blocking::run_brief(move || Ok(log.latest(id))).await
    }

    /// Has `draft` name the message of `topic` that this identity was shown last, if there is one.
    pub(crate) async fn bind_to_last(self, draft: Draft, topic: &Topic) -> Result<Draft> {
        if draft.metadata.contains_key(meta::SHOWN) {
            return Ok(draft);
        }

        Ok(match self.in_topic(TopicId::of(topic)).await?.pop() {
            Some(last) => draft.based_on(last.reference()),
            None => draft,
        })
    }

    async fn in_topic(self, topic: TopicId) -> Result<Vec<Shown>> {
        let log = self.log();
        blocking::run_brief(move || Ok(log.in_topic(topic))).await
    }

    pub(crate) fn log(self) -> ShownLog {
        let agent = self.client.identity().address.agent.as_ref();
        self.client.membership().shown_to(agent)
    }
}
