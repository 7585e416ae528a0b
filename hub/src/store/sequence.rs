//! The one decision that a store makes, as a pure function.

use termlink_protocol::api::Delivered;
use termlink_protocol::{Code, Error, Head, Millis, Part, Record, Result, Verified, invariant};

/// A batch's place in its topic.
#[derive(Debug)]
pub enum Sequenced {
    /// It was stored before.
    Duplicate(Record),
    /// It is to be appended.
    New(Record),
}

impl Sequenced {
    /// What the author is told, once the record is on disk.
    pub fn delivered(&self) -> Delivered {
        let (Self::Duplicate(record) | Self::New(record)) = self;
        Delivered {
            topic: record.batch.topic.clone(),
            offset: record.offsets().end - 1,
            ts: record.ts,
            held: false,
            duplicate: matches!(self, Self::Duplicate(_)),
        }
    }
}

/// Places `batch` after `head`. `original` is the record with the same topic, author and id.
///
/// A duplicate comes before `refusal`: a retry must learn that its first try was stored,
/// whatever has changed since.
pub fn sequence(
    head: &Head,
    original: Option<Record>,
    batch: Verified,
    refusal: Option<Error>,
    now: Millis,
) -> Result<Sequenced> {
    if let Some(original) = original {
        let (old, new) = (&original.batch.parts, &batch.parts);
        if old.len() == new.len() && old.iter().zip(new).all(|(old, new)| old.says_the_same(new)) {
            return Ok(Sequenced::Duplicate(original));
        }
        return Err(Code::Conflict
            .error(format!(
                "this id belongs to another or a redacted message, at offset {}",
                original.offset
            ))
            .hint("Give a new message a new `--client-msg-id`; a retry must be unchanged."));
    }
    refusal.map_or(Ok(()), Err)?;
    for (offset, part) in (head.next..).zip(&batch.parts) {
        if let Part::Shown { metadata, .. } = part {
            invariant::linked(metadata, offset)?;
        }
    }
    Ok(Sequenced::New(Record::after(head, batch, now)))
}
