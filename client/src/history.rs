//! What a client does about restores: it notes what it reads and sends, and finds the epoch in which
//! an id was learnt.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use termlink_protocol::api::{AnyOp, Delivered, Op, Stage};
use termlink_protocol::job::Step;
use termlink_protocol::{Batch, Message, MessageId, Millis, TopicId};
use tokio::time::sleep;

use crate::home::seen::{How, Position, Seen};
use crate::transport::driver::Driver;
use crate::transport::restore::{AsOf, messages_named};
use crate::{Client, Membership, blocking};

impl Client {
    /// The id of the hub's history as this client last met it. A restore changes it.
    ///
    /// After a restore, offsets and message ids are used again. A request that names a message
    /// which the restore has lost fails with [`Code::Conflict`](crate::Code::Conflict).
    pub fn epoch(&self) -> String {
        self.inner.driver.epoch().to_string()
    }

    /// A handle whose requests mean ids and offsets as they were at `as_of`.
    pub(crate) fn as_of(&self, as_of: AsOf) -> Self {
        Self {
            as_of: Some(as_of),
            ..self.clone()
        }
    }

    /// The point in the hub's history from which a request takes its ids and offsets.
    pub(crate) async fn origin_of_request(&self, op: &AnyOp, payload: &[u8]) -> AsOf {
        if let Some(as_of) = &self.as_of {
            return as_of.clone();
        }

        let driver = &self.inner.driver;
        let now = driver.now();
        let AnyOp::Core(op) = op else {
            return now;
        };
        if !driver.seen.has_other_epoch_than(&driver.epoch()) {
            return now;
        }

        if matches!(op, Op::StepJob(_)) {
            let earlier = self.job_known_only_before_restore(payload).await;
            return earlier.map_or(now, AsOf::from);
        }
        if acts_on_what_was_read(op) {
            for id in messages_named(op, payload) {
                if let Some(position) = self.known_only_before_restore(id).await {
                    return position.into();
                }
            }
        }
        now
    }

    /// For a step that answers what was last said in its job: where this identity read that, if
    /// it was in an earlier epoch. The brief does not count, since every step reads it.
    async fn job_known_only_before_restore(&self, step: &[u8]) -> Option<Position> {
        let batch = Batch::from_bytes(Bytes::copy_from_slice(step)).ok()?;
        let part = batch.parts.first()?;
        if !part.is(&Step::Report.to_string()) && !part.is(&Step::Respond.to_string()) {
            return None;
        }

        let driver = &self.inner.driver;
        on_disk(&driver.seen, Seen::sync).await;
        let epoch = driver.epoch();
        let topic = TopicId::of(&batch.topic);
        let last_read = driver.seen.last_read_past_start(topic, &epoch);
        last_read.filter(|position| *position.epoch != *epoch)
    }

    /// The point in the hub's history at which this identity learnt `id`.
    pub(crate) async fn origin_of(&self, id: MessageId) -> AsOf {
        if let Some(as_of) = &self.as_of {
            return as_of.clone();
        }

        let now = self.inner.driver.now();
        let earlier = self.known_only_before_restore(id).await;
        earlier.map_or(now, AsOf::from)
    }

    /// The position by which this identity knows `id`, if that is in an earlier epoch.
    pub(crate) async fn known_only_before_restore(&self, id: MessageId) -> Option<Position> {
        let driver = &self.inner.driver;
        let epoch = driver.epoch();
        earlier_source(&driver.seen, id, &epoch)?;

        // Another process may have read the message since.
        on_disk(&driver.seen, Seen::sync).await;
        earlier_source(&driver.seen, id, &epoch)
    }

    /// Notes that this identity is being shown `messages`, which came in `epoch`.
    pub(crate) async fn note_read(&self, messages: &[Message], epoch: &str) {
        let seen = &self.inner.driver.seen;
        let mut is_urgent = false;
        for run in messages.chunk_by(|one, next| one.id.topic == next.id.topic) {
            let Some(last) = run.iter().max_by_key(|message| message.offset) else {
                continue;
            };

            let is_reused = |message: &Message| earlier_source(seen, message.id, epoch).is_some();
            is_urgent |= seen.has_other_epoch_than(epoch) && run.iter().any(is_reused);
            seen.note(Position {
                epoch: epoch.to_owned(),
                how: How::Read,
                id: last.id,
                ts: last.ts,
            });
        }

        // Another process may reply at once, and must not take the id for its earlier meaning.
        if is_urgent {
            on_disk(seen, Seen::save).await;
        }
    }

    /// Notes that the hub has stored a message of this identity.
    pub(crate) fn note_sent(&self, delivered: &Delivered) {
        self.note_stored(delivered.id(), delivered.ts);
    }

    /// Notes that this identity has had a topic grow at least to `id`, at `ts`.
    pub(crate) fn note_stored(&self, id: MessageId, ts: Millis) {
        self.inner.driver.seen.note(Position {
            epoch: self.epoch(),
            how: How::Sent,
            id,
            ts,
        });
    }
}

/// Whether a request changes something on the strength of a message that its maker has read.
fn acts_on_what_was_read(op: &Op) -> bool {
    match op {
        Op::Post(_) | Op::Redact(_) | Op::Advance(_) => true,
        Op::Mark(mark) => mark.stage == Stage::Read,
        _ => false,
    }
}

fn earlier_source(seen: &Seen, id: MessageId, epoch: &str) -> Option<Position> {
    let source = seen.source_of(id, epoch);
    source.filter(|position| position.epoch != epoch)
}

/// The task that saves a client's positions.
pub(crate) async fn follow(hub: Membership, driver: Arc<Driver>) {
    let mut state = driver.state.subscribe();
    let mut epoch = driver.epoch();

    let saving = async {
        loop {
            driver.seen.changed.notified().await;
            on_disk(&driver.seen, Seen::save).await;
            sleep(SAVE_INTERVAL).await;
        }
    };
    let watching = async {
        while state.changed().await.is_ok() {
            // A restore begins with a broken link, so other processes have the positions in time.
            on_disk(&driver.seen, Seen::sync).await;

            let earlier = std::mem::replace(&mut epoch, driver.epoch());
            if earlier != epoch {
                note_epoch(&hub, epoch.clone()).await;
            }
        }
    };
    tokio::join!(saving, watching);
}

pub(crate) async fn note_epoch(hub: &Membership, epoch: Arc<str>) {
    let hub = hub.clone();
    let noting = blocking::run_brief(move || {
        hub.note_epoch(&epoch);
        Ok(())
    });
    let _ = noting.await;
}

async fn on_disk(seen: &Arc<Seen>, work: fn(&Seen)) {
    let seen = seen.clone();
    let working = blocking::run_brief(move || {
        work(&seen);
        Ok(())
    });
    let _ = working.await;
}

/// A busy client saves its positions no more often than this.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);
