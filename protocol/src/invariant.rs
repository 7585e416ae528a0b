//! The five invariants: the checks on a new message, and an audit of a stored topic.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::limits::NAME_BYTES;
use crate::name::quoted;
use crate::{
    Code, Floor, Head, Identity, Metadata, Part, PublicKey, Record, Result, ThreadId, Topic, meta,
    record, statement,
};

/// A rule that holds on every topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "`rule` states each one")]
pub enum Invariant {
    Typed,
    Signed,
    Threaded,
    Linked,
    AppendOnly,
}

impl Invariant {
    /// All five, in their usual order.
    pub const ALL: [Self; 5] = [
        Self::Typed,
        Self::Signed,
        Self::Threaded,
        Self::Linked,
        Self::AppendOnly,
    ];

    /// The rule in words.
    pub fn rule(self) -> &'static str {
        match self {
            Self::Typed => "Every message has a msg_type.",
            Self::Signed => {
                "sender_id is the fingerprint of the enrolled key that signed the message."
            }
            Self::Threaded => {
                "A task id is in metadata._thread; a [T-…] prefix of the body agrees with it."
            }
            Self::Linked => {
                "metadata.in_reply_to is the decimal offset of an earlier message in that topic."
            }
            Self::AppendOnly => {
                "Delivery happens only by appending to a topic, with no push into an inbox. \
                 Offsets start at 0 and have no holes."
            }
        }
    }
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Where and how an invariant fails.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Violation {
    /// The rule that fails.
    pub invariant: Invariant,
    /// The first offset at which it does.
    pub offset: u64,
    /// What is wrong there.
    pub reason: String,
}

impl Violation {
    /// The violation as a failure.
    pub fn error(&self) -> crate::Error {
        Code::Damaged.error(format!(
            "`{}` does not hold at offset {}: {}",
            self.invariant, self.offset, self.reason
        ))
    }
}

/// Checks a topic's records, given in order, against all five invariants.
#[derive(Debug)]
pub struct Audit {
    hub: PublicKey,
    topic: Topic,
    /// Messages before this offset have expired, and need not be shown.
    kept_from: u64,
    head: Head,
    found: BTreeMap<Invariant, Violation>,
    /// The erased bodies that no redaction record has accounted for yet, with their authors.
    erased: BTreeMap<u64, PublicKey>,
}

impl Audit {
    /// Starts at `start`, which for a whole topic is the default floor.
    pub fn new(hub: PublicKey, topic: Topic, start: Floor) -> Self {
        let (found, erased) = Default::default();
        Self {
            hub,
            topic,
            kept_from: start.offset,
            head: start.base,
            found,
            erased,
        }
    }

    /// Goes on after `record`, which follows messages that are known to be lost.
    pub fn resume_after(&mut self, record: &Record) {
        self.head = record.head();
    }

    /// Accepts the missing bodies so far, in a log that may have lost redaction records.
    pub fn excuse_erasures(&mut self) {
        self.erased.clear();
    }

    /// The offset that must come next.
    pub fn next_offset(&self) -> u64 {
        self.head.next
    }

    /// Checks the next record. `author` is the enrolled identity of its key, if there is one.
    pub fn record(&mut self, record: &Record, author: Option<&Identity>) {
        let (batch, at) = (&record.batch, record.offset);
        let signed = statement::batch(&self.hub, batch);
        if author.is_none_or(|author| author.key != batch.author) {
            self.fail(Invariant::Signed, at, "its author is not enrolled");
        } else if batch.topic != self.topic || !batch.author.signed(&signed, &batch.signature) {
            self.fail(Invariant::Signed, at, "its signature does not match");
        }
        if at != self.head.next {
            self.fail(
                Invariant::AppendOnly,
                self.head.next,
                format!("offset {at} is in its place"),
            );
        } else if record.ts < self.head.ts {
            self.fail(
                Invariant::AppendOnly,
                at,
                "its time is before the previous message's",
            );
        } else if record.link != record::link(&self.head.link, at, record.ts, &signed) {
            self.fail(Invariant::AppendOnly, at, "the hash chain breaks here");
        }
        let kept_from = self.kept_from;
        for (offset, part) in record.parts().filter(|(offset, _)| *offset >= kept_from) {
            self.message(offset, part, batch.author);
            if let Some(erased) = part.redacts()
                && (author.is_some_and(|author| author.admin)
                    || self.erased.get(&erased) == Some(&batch.author))
            {
                self.erased.remove(&erased);
            }
        }
        self.head = record.head();
    }

    /// Whether a body is missing whose redaction record may yet follow.
    pub fn awaits_redaction(&self) -> bool {
        !self.erased.is_empty()
    }

    /// The earliest failure so far.
    pub fn first_failure(&self) -> Option<Violation> {
        self.found
            .values()
            .min_by_key(|violation| violation.offset)
            .cloned()
    }

    /// Notes a failure. Only the first of each invariant is kept.
    pub fn fail(&mut self, invariant: Invariant, offset: u64, reason: impl Into<String>) {
        let violation = Violation {
            invariant,
            offset,
            reason: reason.into(),
        };
        let first = self
            .found
            .entry(invariant)
            .or_insert_with(|| violation.clone());
        if offset < first.offset {
            *first = violation;
        }
    }

    /// Checks that the topic ends at `end`, and returns the failures, earliest first.
    pub fn finish(mut self, end: &Head) -> Vec<Violation> {
        if self.head.next < end.next {
            self.fail(
                Invariant::AppendOnly,
                self.head.next,
                "the messages from here are missing",
            );
        } else if self.head.next > end.next {
            self.fail(
                Invariant::AppendOnly,
                end.next,
                "it lies past the topic's end",
            );
        } else if self.head != *end {
            self.fail(
                Invariant::AppendOnly,
                end.next.saturating_sub(1),
                "the chain ends wrongly",
            );
        }
        if let Some((offset, _)) = self.erased.pop_first() {
            self.fail(
                Invariant::AppendOnly,
                offset,
                "its body is missing, with no redaction record",
            );
        }
        let mut found: Vec<_> = self.found.into_values().collect();
        found.sort_by_key(|violation| violation.offset);
        found
    }

    fn message(&mut self, offset: u64, part: &Part, author: PublicKey) {
        let Part::Shown {
            msg_type,
            metadata,
            body,
        } = part
        else {
            return self.fail(Invariant::AppendOnly, offset, "the message is missing");
        };
        let checks = [
            (Invariant::Typed, typed(msg_type)),
            (
                Invariant::Threaded,
                threaded(metadata, body.bytes().map_or(&[], |bytes| bytes)),
            ),
            (Invariant::Linked, linked(metadata, offset)),
        ];
        for (invariant, result) in checks {
            if let Err(error) = result {
                self.fail(invariant, offset, error.message);
            }
        }
        if body.bytes().is_none() {
            self.erased.insert(offset, author);
        }
    }
}

pub(crate) fn typed(msg_type: &str) -> Result<()> {
    let visible = msg_type.bytes().all(|byte| byte.is_ascii_graphic());
    if visible && (1..=NAME_BYTES).contains(&msg_type.len()) {
        return Ok(());
    }
    Err(Code::Invalid
        .error(format!("{} is not a message type", quoted(msg_type)))
        .hint(format!(
            "Use one word of up to {NAME_BYTES} ASCII characters, such as `note`."
        )))
}

pub(crate) fn threaded(metadata: &Metadata, body: &[u8]) -> Result<()> {
    let named = metadata.get(meta::THREAD).map(String::as_str);
    if let Some(text) = named
        && text.parse::<ThreadId>()?.as_str() != text
    {
        return Err(Code::Invalid.error("metadata._thread must be in upper case"));
    }
    match ThreadId::from_prefix(body) {
        Some(prefix) if named != Some(prefix.as_str()) => {
            let thread = named.unwrap_or("not set");
            Err(Code::Invalid
                .error(format!(
                    "the message starts with [{prefix}], but its thread is {thread}"
                ))
                .hint("Make the two agree; a prefix alone is enough to set the thread."))
        }
        _ => Ok(()),
    }
}

/// Checks that a message at `offset` replies to nothing, or to an earlier offset.
pub fn linked(metadata: &Metadata, offset: u64) -> Result<()> {
    let Some(text) = metadata.get(meta::IN_REPLY_TO) else {
        return Ok(());
    };
    let problem = match text.parse::<u64>() {
        Ok(parent) if parent.to_string() != *text => format!("{text:?} is not a plain offset"),
        Ok(parent) if parent < offset => return Ok(()),
        Ok(parent) => format!("there is no message at offset {parent}"),
        Err(_) => format!("{} is not an offset", quoted(text)),
    };
    Err(Code::Invalid
        .error(format!("cannot reply: {problem}"))
        .hint("Reply to an offset that `termlink channel subscribe` shows in this topic."))
}
