//! What the hub knows about someone's mail, as plain values.
//!
//! The mail itself is only an index over the log. Which of it is unread is kept as ranges of
//! serial numbers, so that a check costs the same however much has been read.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use termlink_protocol::limits::CHAIN_MEMORY;
use termlink_protocol::{BatchId, Fingerprint, MessageId, Millis, Record, Topic};

/// Where a message is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct MessageRef {
    pub(crate) topic: Topic,
    pub(crate) offset: u64,
    pub(crate) ts: Millis,
    pub(crate) author: Fingerprint,
    pub(crate) batch: BatchId,
}

impl MessageRef {
    pub(crate) fn of(record: &Record, offset: u64) -> Self {
        let Record { ts, batch, .. } = record;
        Self {
            topic: batch.topic.clone(),
            offset,
            ts: *ts,
            author: batch.author.fingerprint(),
            batch: batch.id,
        }
    }

    pub(crate) fn id(&self) -> MessageId {
        MessageId::new(&self.topic, self.offset)
    }
}

/// When one recipient came to a message.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stamps {
    pub(crate) notified: Option<Millis>,
    pub(crate) read: Option<Millis>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    /// Ascending. The last is open-ended.
    pub(crate) unread: Vec<Range<u64>>,
    /// The mail that last woke the owner, unless a person has spoken to it since.
    pub(crate) woken: Option<Wake>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Wake {
    /// How many wake-ups in a row led to it, itself included.
    pub(crate) hops: u32,
    pub(crate) at: Millis,
}

impl Mailbox {
    /// Takes `serial` out of the unread ranges, and says whether it was in one.
    pub(crate) fn take(&mut self, serial: u64) -> bool {
        let Some(at) = self.unread.iter().position(|range| range.contains(&serial)) else {
            return false;
        };
        let Range { start, end } = self.unread[at];
        self.unread.splice(
            at..=at,
            [start..serial, serial + 1..end]
                .into_iter()
                .filter(|part| !part.is_empty()),
        );
        true
    }

    /// The hops of mail that the owner sends now. Unless its harness reports a person's prompts,
    /// only time can end a chain.
    pub(crate) fn next_hops(&self, now: Millis, reports_prompts: bool) -> u32 {
        let recent =
            |wake: &Wake| u128::from(now.saturating_sub(wake.at)) < CHAIN_MEMORY.as_millis();
        self.woken
            .filter(|wake| reports_prompts || recent(wake))
            .map_or(0, |wake| wake.hops)
            + 1
    }
}

impl Default for Mailbox {
    fn default() -> Self {
        Self {
            unread: std::iter::once(0..u64::MAX).collect(),
            woken: None,
        }
    }
}
