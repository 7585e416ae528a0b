//! What the hub knows about someone's mail, as plain values.
//!
//! The mail itself is only an index over the log. Mail is unread until its [`Stamps`] say that it
//! was read. A few ranges of serial numbers say where such mail can be, and a backlog is also kept
//! in [queues](queue).

pub(crate) mod queue;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use termlink_protocol::limits::CHAIN_MEMORY;
use termlink_protocol::{BatchId, Fingerprint, MessageId, Millis, Record, Topic};

/// Points to a message in the log, without a copy of its body.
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
        Self {
            topic: record.batch.topic.clone(),
            offset,
            ts: record.ts,
            author: record.batch.author.fingerprint(),
            batch: record.batch.id,
        }
    }

    pub(crate) fn id(&self) -> MessageId {
        MessageId::new(&self.topic, self.offset)
    }
}

/// When one recipient was told of a message, and when it read it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Stamps {
    pub(crate) notified: Option<Millis>,
    pub(crate) read: Option<Millis>,
}

/// Which of one member's mail is unread, and what last woke that member.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Mailbox {
    /// The serial numbers that may be unread, ascending. The last range is open-ended.
    pub(crate) unread: Vec<Range<u64>>,
    /// The mail that last woke the owner, unless a person has prompted the owner since.
    pub(crate) woken: Option<Wake>,
    /// How far the owner's queues reach. Without this, they are built again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) indexed: Option<Indexed>,
    /// Rises with each change to the owner's stamps or queues, so that it guards them all.
    #[serde(default)]
    pub(crate) revision: u64,
}

impl Mailbox {
    /// The most ranges that a mailbox is stored with.
    pub(crate) const MAX_RANGES: usize = 32;

    /// The serial number below which all unread mail is in the queues, if they can be trusted.
    pub(crate) fn indexed_below(&self, epoch: &str) -> Option<u64> {
        let indexed = self.indexed.as_ref()?;
        (indexed.epoch == epoch).then_some(indexed.below)
    }

    /// The parts of the unread ranges from `serial` on.
    pub(crate) fn unread_from(&self, serial: u64) -> Vec<Range<u64>> {
        self.unread
            .iter()
            .filter(|range| range.end > serial)
            .map(|range| range.start.max(serial)..range.end)
            .collect()
    }

    /// Joins the oldest ranges until few are left. The joined range then holds read mail too.
    pub(crate) fn limit_ranges(&mut self) {
        let excess = self.unread.len().saturating_sub(Self::MAX_RANGES);
        if excess > 0 {
            self.unread[excess].start = self.unread[0].start;
            self.unread.drain(..excess);
        }
    }

    /// Takes `serial` out of the unread ranges, if it is in one.
    pub(crate) fn mark_read(&mut self, serial: u64) {
        let Some(index) = self.unread.iter().position(|range| range.contains(&serial)) else {
            return;
        };

        let Range { start, end } = self.unread[index];
        let halves = [start..serial, serial + 1..end];
        let remaining = halves.into_iter().filter(|half| !half.is_empty());
        self.unread.splice(index..=index, remaining);
    }

    /// The place in a chain of wake-ups of the mail that the owner sends now.
    ///
    /// Counting these hops keeps two agents from waking each other for ever. A person's prompt
    /// ends a chain. If the owner's harness does not report prompts, time ends it instead.
    pub(crate) fn next_hops(&self, now: Millis, reports_prompts: bool) -> u32 {
        let Some(wake) = self.woken else {
            return 1;
        };

        let is_recent = u128::from(now.saturating_sub(wake.at)) < CHAIN_MEMORY.as_millis();
        if reports_prompts || is_recent {
            wake.hops + 1
        } else {
            1
        }
    }
}

impl Default for Mailbox {
    fn default() -> Self {
        let everything = 0..u64::MAX;
        Self {
            unread: vec![everything],
            woken: None,
            indexed: None,
            revision: 0,
        }
    }
}

/// How far an index that the hub builds on demand has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Indexed {
    /// The epoch in which it was built. A salvage may lose what an index points to, and so an
    /// index from another epoch is built again.
    pub(crate) epoch: String,
    /// The first serial number or offset that the index does not cover.
    pub(crate) below: u64,
}

/// One time that mail woke an agent.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Wake {
    /// How many wake-ups in a row led to this one, itself included.
    pub(crate) hops: u32,
    pub(crate) at: Millis,
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn exactly_what_was_not_read_stays_unread(reads in prop::collection::vec(0..20u64, 0..40)) {
            let mut mailbox = Mailbox::default();
            for &serial in &reads {
                mailbox.mark_read(serial);
            }

            let read = BTreeSet::from_iter(reads);
            for serial in 0..25 {
                let is_unread = mailbox.unread.iter().any(|range| range.contains(&serial));
                prop_assert_eq!(is_unread, !read.contains(&serial));
            }
            prop_assert!(mailbox.unread.is_sorted_by(|a, b| a.end < b.start));
        }
    }

    #[test]
    fn reading_in_order_keeps_one_range() {
        let mut mailbox = Mailbox::default();
        for serial in 0..100 {
            mailbox.mark_read(serial);
        }

        assert_eq!(mailbox.unread.len(), 1);
        assert_eq!(mailbox.unread[0], 100..u64::MAX);
    }

    #[test]
    fn mail_from_an_agent_that_was_not_woken_starts_a_chain() {
        assert_eq!(Mailbox::default().next_hops(0, true), 1);
    }

    #[test]
    fn time_ends_a_chain_only_where_prompts_are_not_reported() {
        let mailbox = Mailbox {
            woken: Some(Wake { hops: 3, at: 1000 }),
            ..Mailbox::default()
        };
        let forgotten = 1000 + CHAIN_MEMORY.as_millis() as Millis;

        assert_eq!(mailbox.next_hops(forgotten - 1, false), 4);
        assert_eq!(mailbox.next_hops(forgotten, false), 1);
        assert_eq!(mailbox.next_hops(forgotten, true), 4);
        assert_eq!(mailbox.next_hops(0, false), 4, "the clock was set back");
    }
}
