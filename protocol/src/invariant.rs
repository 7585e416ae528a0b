//! The five invariants: the checks on a new message, and an audit of a stored topic.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::limits::NAME_BYTES;
use crate::name::quoted;
use crate::statement::Statement;
use crate::{
    Code, Detail, Floor, Head, Identity, Metadata, Part, PublicKey, Record, Result, ThreadId,
    Topic, meta, record, statement,
};

/// A rule that holds on every topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Invariant {
    /// Every message has a type.
    Typed,
    /// Every message is signed by the enrolled key that it names as its sender.
    Signed,
    /// A `[T-…]` prefix of a message's body agrees with the thread in its metadata.
    Threaded,
    /// A reply names an earlier message of the same topic.
    Linked,
    /// Messages are only appended to a topic, at offsets that start at 0 and have no holes.
    AppendOnly,
}

impl Invariant {
    /// All five invariants, in the order in which they are shown.
    pub const ALL: [Self; 5] = [
        Self::Typed,
        Self::Signed,
        Self::Threaded,
        Self::Linked,
        Self::AppendOnly,
    ];

    /// The invariant as a sentence to show to a user.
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
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Violation {
    /// The invariant that does not hold.
    pub invariant: Invariant,
    /// The first offset at which the invariant does not hold.
    pub offset: u64,
    /// The text that says what is wrong at that offset.
    pub reason: String,
}

impl Violation {
    /// Turns the violation into an error with the code [`Code::Damaged`].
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
    /// The earliest violation of each invariant.
    violations: BTreeMap<Invariant, Violation>,
    /// The erased bodies that no redaction record has accounted for yet, with their authors.
    erased: BTreeMap<u64, PublicKey>,
}

impl Audit {
    /// Starts an audit at `start`. To audit a whole topic, give the default floor.
    pub fn new(hub: PublicKey, topic: Topic, start: Floor) -> Self {
        Self {
            hub,
            topic,
            kept_from: start.offset,
            head: start.base,
            violations: BTreeMap::new(),
            erased: BTreeMap::new(),
        }
    }

    /// Continues the audit after `record`, which follows messages that are known to be lost.
    pub fn resume_after(&mut self, record: &Record) {
        self.head = record.head();
    }

    /// Accepts the erased bodies that were seen so far, for a log that may have lost redaction
    /// records.
    pub fn excuse_erasures(&mut self) {
        self.erased.clear();
    }

    /// The offset at which the next record must start.
    pub fn next_offset(&self) -> u64 {
        self.head.next
    }

    /// Checks the next record. `author` is the enrolled identity of its key, if there is one.
    pub fn record(&mut self, record: &Record, author: Option<&Identity>) {
        let signed = statement::batch(&self.hub, &record.batch);
        self.check_signature(record, author, &signed);
        self.check_chain(record, &signed);

        let author_key = record.batch.author;
        let is_admin = author.is_some_and(|author| author.admin);
        let is_hub = author_key == self.hub;
        for (offset, part) in record.parts() {
            if offset < self.kept_from {
                continue;
            }
            self.check_message(offset, part, author_key);

            // Only a message's author or an admin may redact it. The hub does so when it prunes a
            // note, and when it repeats a redaction after a restore.
            if let Some(redacted) = part.redacts()
                && (is_admin || is_hub || self.erased.get(&redacted) == Some(&author_key))
            {
                self.erased.remove(&redacted);
            }
        }

        self.head = record.head();
    }

    /// Whether the audit has seen an erased body whose redaction record has not come yet.
    pub fn awaits_redaction(&self) -> bool {
        !self.erased.is_empty()
    }

    /// The violation with the lowest offset that the audit has found so far.
    pub fn first_failure(&self) -> Option<Violation> {
        self.violations
            .values()
            .min_by_key(|violation| violation.offset)
            .cloned()
    }

    /// Records a violation. Only the earliest violation of each invariant is kept.
    pub fn fail(&mut self, invariant: Invariant, offset: u64, reason: impl Into<String>) {
        if let Some(known) = self.violations.get(&invariant)
            && known.offset <= offset
        {
            return;
        }

        let violation = Violation {
            invariant,
            offset,
            reason: reason.into(),
        };
        self.violations.insert(invariant, violation);
    }

    /// Checks that the topic ends at `end`, and returns all violations, earliest first.
    pub fn finish(mut self, end: &Head) -> Vec<Violation> {
        if self.head.next < end.next {
            let reason = "the messages from here are missing";
            self.fail(Invariant::AppendOnly, self.head.next, reason);
        } else if self.head.next > end.next {
            let reason = "it lies past the topic's end";
            self.fail(Invariant::AppendOnly, end.next, reason);
        } else if self.head != *end {
            let last = end.next.saturating_sub(1);
            self.fail(Invariant::AppendOnly, last, "the chain ends wrongly");
        }

        if let Some((offset, _)) = self.erased.pop_first() {
            let reason = "its body is missing, with no redaction record";
            self.fail(Invariant::AppendOnly, offset, reason);
        }

        let mut violations: Vec<_> = self.violations.into_values().collect();
        violations.sort_by_key(|violation| violation.offset);
        violations
    }

    fn check_signature(&mut self, record: &Record, author: Option<&Identity>, signed: &Statement) {
        let batch = &record.batch;
        let offset = record.offset;

        if author.is_none_or(|author| author.key != batch.author) {
            self.fail(Invariant::Signed, offset, "its author is not enrolled");
        } else if batch.topic != self.topic || !batch.author.signed(signed, &batch.signature) {
            self.fail(Invariant::Signed, offset, "its signature does not match");
        }
    }

    fn check_chain(&mut self, record: &Record, signed: &Statement) {
        let offset = record.offset;

        if offset != self.head.next {
            let reason = format!("offset {offset} is in its place");
            self.fail(Invariant::AppendOnly, self.head.next, reason);
        } else if record.ts < self.head.ts {
            let reason = "its time is before the previous message's";
            self.fail(Invariant::AppendOnly, offset, reason);
        } else if record.link != record::link(&self.head.link, offset, record.ts, signed) {
            self.fail(Invariant::AppendOnly, offset, "the hash chain breaks here");
        }
    }

    fn check_message(&mut self, offset: u64, part: &Part, author: PublicKey) {
        let Part::Shown {
            msg_type,
            metadata,
            body,
        } = part
        else {
            self.fail(Invariant::AppendOnly, offset, "the message is missing");
            return;
        };

        let content: &[u8] = body.bytes().map_or(&[], |bytes| bytes);
        let checks = [
            (Invariant::Typed, typed(msg_type)),
            (Invariant::Threaded, threaded(metadata, content)),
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

/// Checks [`Invariant::Typed`] for one message.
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

/// Checks [`Invariant::Threaded`] for one message.
pub(crate) fn threaded(metadata: &Metadata, body: &[u8]) -> Result<()> {
    let named = metadata.get(meta::THREAD).map(String::as_str);
    if let Some(text) = named
        && let signed = text.parse::<ThreadId>()?.signed()
        && signed != text
    {
        return Err(Code::Invalid.error(format!("metadata._thread must be written as {signed}")));
    }
    if let Some(prefix) = ThreadId::from_prefix(body)
        && named != Some(&prefix.signed())
    {
        let thread = named.unwrap_or("not set");
        let message = format!("the message starts with [{prefix}], but its thread is {thread}");
        return Err(Code::Invalid
            .error(message)
            .hint("Make the two agree; a prefix alone is enough to set the thread."));
    }
    Ok(())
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
        .detail(Detail::BadReplyTo))
}
