//! Keeping a request from acting on the wrong message after a restore.
//!
//! A restored hub uses offsets and ids again. So each request carries the epoch in which it was
//! made. Before it goes to a hub of another epoch, the messages that it names are checked.

use std::sync::Arc;

use bytes::Bytes;
use termlink_protocol::api::{CheckHistory, Fetch, Op};
use termlink_protocol::frame::{Frame, Request};
use termlink_protocol::{Batch, Code, Error, MessageId, Millis, Record, Result, TopicId, meta};

use super::driver::{Outlet, RequestSink};

/// The point in the hub's history at which a request's ids and offsets were learnt.
#[derive(Clone, Debug)]
pub(crate) struct AsOf {
    /// None if it was not recorded.
    pub(crate) epoch: Option<Arc<str>>,
    /// The messages had been stored by this time on the hub's clock. It decides only where the hub
    /// cannot say what it has kept of the epoch.
    pub(crate) time: Millis,
}

/// Checks one request of another epoch, on the connection that is about to carry it.
pub(super) struct Check<'a, 'b, S> {
    pub(super) outlet: &'a mut Outlet<'b, S>,
    pub(super) as_of: &'a AsOf,
}

/// What to do with a request of another epoch.
pub(super) enum Verdict {
    Send(Frame),
    Refuse(Error),
}

impl<S: RequestSink> Check<'_, '_, S> {
    /// Fails only if the connection breaks.
    pub(super) async fn check_request(&mut self, frame: Frame) -> Result<Verdict> {
        let Ok((mut request, payload)) = Request::open(&frame) else {
            return Ok(Verdict::Send(frame));
        };
        let op = &mut request.op;

        let named = match op {
            // Mail that is gone needs no mark, and the rest still does.
            Op::Mark(mark) => {
                mark.ids = self.survivors(&mark.ids).await?;
                return Ok(Verdict::Send(Frame::new(&request, &[])?));
            }
            _ => messages_named(op, &payload),
        };

        for id in named {
            if let Err(mut refusal) = self.check_survived_restore(id).await? {
                if matches!(op, Op::Read(_)) && refusal.code == Code::Conflict {
                    refusal = refusal.hint(self.hint_for_reader(id).await?);
                }
                return Ok(Verdict::Refuse(refusal));
            }
        }
        Ok(Verdict::Send(frame))
    }

    async fn survivors(&mut self, ids: &[MessageId]) -> Result<Vec<MessageId>> {
        let mut survivors = Vec::new();
        for &id in ids {
            if self.check_survived_restore(id).await?.is_ok() {
                survivors.push(id);
            }
        }
        Ok(survivors)
    }

    /// Checks that `id` still names the message that it named then. The outer error is a broken
    /// connection.
    async fn check_survived_restore(&mut self, id: MessageId) -> Result<Result<()>> {
        if let Some(kept) = self.kept(id.topic).await? {
            return Ok(if id.offset < kept {
                Ok(())
            } else {
                Err(lost(id))
            });
        }

        let error = match self.outlet.ask(Fetch { message: id }).await? {
            Ok((_, payload)) => {
                let records = Record::decode_all(payload)?;
                let is_newer = records.iter().any(|record| record.ts > self.as_of.time);
                return Ok(if is_newer { Err(lost(id)) } else { Ok(()) });
            }
            Err(error) => error,
        };

        Ok(match error.code {
            // With no epoch, nothing says that there was a restore. The message may have expired.
            Code::NotFound | Code::UnknownTopic if self.as_of.epoch.is_none() => Ok(()),
            Code::NotFound | Code::UnknownTopic => Err(lost(id)),
            // An admin may redact what it cannot read, and so has the id from someone else.
            Code::Forbidden => Ok(()),
            _ => Err(error),
        })
    }

    /// How many of a topic's offsets have kept their meaning, if the hub can tell.
    async fn kept(&mut self, topic: TopicId) -> Result<Option<u64>> {
        let Some(epoch) = self.as_of.epoch.as_deref() else {
            return Ok(None);
        };

        let request = CheckHistory::new(epoch, Some(topic));
        let outcome = self.outlet.ask(request).await?;
        Ok(outcome.ok().and_then(|(check, _)| check.kept))
    }

    async fn hint_for_reader(&mut self, last_read: MessageId) -> Result<String> {
        Ok(match self.kept(last_read.topic).await? {
            Some(kept) => {
                format!("Read again from offset {kept}; the later messages may have changed.")
            }
            None => "Read the topic again from the start.".to_owned(),
        })
    }
}

/// The earlier messages that a request names by id or offset.
fn messages_named(op: &Op, payload: &[u8]) -> Vec<MessageId> {
    match op {
        Op::Post(_) | Op::Redact(_) => named_in_batch(payload),
        Op::Mark(mark) => mark.ids.clone(),
        Op::Advance(advance) => vec![MessageId::new(&advance.topic, advance.up_to)],
        Op::Track(track) => vec![track.message],
        Op::Fetch(fetch) => vec![fetch.message],
        Op::Read(read) if read.from > 0 => vec![MessageId::new(&read.topic, read.from - 1)],
        Op::Inbox(inbox) => inbox.after.into_iter().collect(),
        Op::ReadThread(thread) => thread.after.into_iter().collect(),
        Op::Search(search) => search.before.into_iter().collect(),
        _ => Vec::new(),
    }
}

fn named_in_batch(encoded: &[u8]) -> Vec<MessageId> {
    let Ok(batch) = Batch::from_bytes(Bytes::copy_from_slice(encoded)) else {
        return Vec::new();
    };

    let mut named = Vec::new();
    for part in &batch.parts {
        let parent = part.meta(meta::IN_REPLY_TO);
        let parent = parent.and_then(|offset| offset.parse().ok());
        for offset in parent.into_iter().chain(part.redacts()) {
            named.push(MessageId::new(&batch.topic, offset));
        }
    }
    named.dedup();
    named
}

fn lost(id: MessageId) -> Error {
    Code::Conflict
        .error(format!(
            "{RESTORED} that lacks message {id}; that id may now name another message"
        ))
        .hint(
            "Nothing was changed. Read the inbox or the topic again, and act on what is there now.",
        )
}

const RESTORED: &str = "the hub has been restored from a backup";
