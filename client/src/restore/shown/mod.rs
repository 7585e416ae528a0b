//! Binding what an identity does to the messages that it has been shown.

mod log;

use std::collections::{BTreeMap, BTreeSet};

use termlink_protocol::{Code, Draft, Message, MessageId, Millis, Result, Topic, TopicId, meta};

pub use self::log::Shown;
use self::log::ShownLog;
use crate::{Client, Destination, Outgoing, blocking};

impl Client {
    /// Remembers on this host that this identity has been shown these messages.
    ///
    /// From then on, a reply to one of their ids is refused with [`Code::Conflict`] if the id has
    /// come to name another message, as it can after the hub is restored.
    /// [`mark_shown`](Self::mark_shown) does this too.
    pub async fn note_shown(&self, messages: impl IntoIterator<Item = Shown>) {
        let messages: Vec<_> = messages.into_iter().collect();
        if messages.is_empty() {
            return;
        }

        let log = self.shown_log();
        if let Ok(Err(error)) = blocking::run_brief(move || Ok(log.add(&messages))).await {
            tracing::debug!("cannot remember what was shown: {error}");
        }
    }

    /// Whether this identity has been [shown](Self::note_shown) all of exactly this message.
    pub async fn was_shown(&self, message: &Message) -> Result<bool> {
        let in_topic = self.shown_in(message.id.topic).await?;
        Ok(in_topic.contains(&Shown::whole(message)))
    }

    /// Fails with [`Code::Conflict`] if `id` names another message than this identity was last
    /// shown under it. Requests that carry no signed message need this check before them.
    pub async fn require_as_shown(&self, id: MessageId) -> Result<()> {
        let Some(shown) = self.last_shown_as(id).await? else {
            return Ok(());
        };

        match self.message(id).await {
            Ok(message) if message.hash() != shown.hash => Err(id.not_as_shown()),
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    /// The message that this identity was last shown under `id`.
    pub(crate) async fn last_shown_as(&self, id: MessageId) -> Result<Option<Shown>> {
        let log = self.shown_log();
        blocking::run_brief(move || Ok(log.latest(id))).await
    }

    /// Has each draft that answers a message name the one that this identity was shown.
    pub(crate) async fn bind_to_shown(&self, mut outgoing: Outgoing) -> Result<Outgoing> {
        let to = &outgoing.to;
        let needs_no_hash = |draft| unbound_target(draft, to).is_none();
        if outgoing.drafts.iter().all(needs_no_hash) {
            return Ok(outgoing);
        }

        let log = self.shown_log();
        let hub = self.membership().clone();
        let (outgoing, forgotten_since) = blocking::run_brief(move || {
            log.bind(&mut outgoing);
            Ok((outgoing, hub.forgotten_since()))
        })
        .await?;

        if let Some(since) = forgotten_since {
            let drafts = outgoing.drafts.iter();
            let unbound = drafts.filter_map(|draft| unbound_target(draft, &outgoing.to));
            for id in BTreeSet::from_iter(unbound) {
                self.require_stored_before(id, since).await?;
            }
        }
        Ok(outgoing)
    }

    /// Has `draft` name the message of `topic` that this identity was shown last, if there is one.
    pub(crate) async fn bind_to_last_shown(&self, draft: Draft, topic: &Topic) -> Result<Draft> {
        if draft.metadata.contains_key(meta::SHOWN) {
            return Ok(draft);
        }

        Ok(match self.shown_in(TopicId::of(topic)).await?.pop() {
            Some(last) => draft.based_on(last.reference()),
            None => draft,
        })
    }

    /// A message from after this home's `rollback` may have the id of another that was shown here.
    async fn require_stored_before(&self, id: MessageId, rollback: Millis) -> Result<()> {
        match self.message(id).await {
            Ok(message) if message.ts >= rollback => Err(Code::Conflict
                .error(format!(
                    "this home was rolled back with the hub, so {id} may name another message \
                     than you were shown"
                ))
                .hint("Nothing was sent. Read the message first, in the inbox or its topic.")),
            Err(error) if error.code != Code::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    async fn shown_in(&self, topic: TopicId) -> Result<Vec<Shown>> {
        let log = self.shown_log();
        blocking::run_brief(move || Ok(log.in_topic(topic))).await
    }

    fn shown_log(&self) -> ShownLog {
        let agent = self.identity().address.agent.as_ref();
        self.membership().shown_to(agent)
    }
}

impl ShownLog {
    /// Like [`Client::bind_to_shown`], and blocks the thread.
    pub(crate) fn bind(&self, outgoing: &mut Outgoing) {
        // The drafts of one batch often answer the same message, which is then looked up once.
        let mut looked_up = BTreeMap::new();
        for draft in &mut outgoing.drafts {
            if let Some(id) = unbound_target(draft, &outgoing.to)
                && let Some(shown) = looked_up.entry(id).or_insert_with(|| self.latest(id))
            {
                let reference = shown.reference().to_string();
                draft.metadata.insert(meta::SHOWN.to_owned(), reference);
            }
        }
    }
}

/// The message that `draft` answers, unless it names that by its hash already.
fn unbound_target(draft: &Draft, to: &Destination) -> Option<MessageId> {
    let metadata = &draft.metadata;
    if metadata.contains_key(meta::SHOWN) {
        return None;
    }

    match to {
        Destination::Reply(id) => Some(*id),
        Destination::Topic { name, .. } => {
            let offset = metadata.get(meta::IN_REPLY_TO)?;
            Some(MessageId::new(name, offset.parse().ok()?))
        }
        Destination::Peer { .. } => None,
    }
}
