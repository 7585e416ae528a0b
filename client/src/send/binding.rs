//! Having each answer name, by its hash, the message that its author was shown.

use std::collections::{BTreeMap, BTreeSet};

use termlink_protocol::{Code, Draft, MessageId, Millis, Result, meta};

use crate::restore::shown_log::ShownLog;
use crate::{Client, Destination, Outgoing, blocking};

impl Client {
    /// Has each draft that answers a message name the one that this identity was shown.
    pub(super) async fn bind_to_shown(&self, mut outgoing: Outgoing) -> Result<Outgoing> {
        let to = &outgoing.to;
        let needs_no_hash = |draft| unbound_target(draft, to).is_none();
        if outgoing.drafts.iter().all(needs_no_hash) {
            return Ok(outgoing);
        }

        let log = self.shown().log();
        let hub = self.membership().clone();
        let (outgoing, forgotten_since) = blocking::run_brief(move || {
            bind(&log, &mut outgoing);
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

    /// A message from after this home's `rollback` may have the id of another that was shown here.
    async fn require_stored_before(&self, id: MessageId, rollback: Millis) -> Result<()> {
        match self.messages().get(id).await {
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
}

/// Like [`Client::bind_to_shown`], and blocks the thread.
pub(super) fn bind(log: &ShownLog, outgoing: &mut Outgoing) {
    // The drafts of one batch often answer the same message, which is then looked up once.
    let mut looked_up = BTreeMap::new();
    for draft in &mut outgoing.drafts {
        if let Some(id) = unbound_target(draft, &outgoing.to)
            && let Some(shown) = looked_up.entry(id).or_insert_with(|| log.latest(id))
        {
            let reference = shown.reference().to_string();
            draft.metadata.insert(meta::SHOWN.to_owned(), reference);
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
