//! The one decision that a store makes, as a pure function.

use termlink_protocol::api::Delivered;
use termlink_protocol::limits::ID_MEMORY;
use termlink_protocol::{
    BatchId, Code, Error, Fingerprint, Hash, Head, Millis, Part, Record, Result, Topic, Verified,
    invariant,
};

/// What a store has under a batch's topic, author and id.
#[derive(Debug)]
pub enum Original {
    /// The record.
    Kept(Record),
    /// What is left of it.
    Expired(Trace),
}

/// All that it takes to know a repeat of a record that has expired.
#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are the record's")]
pub struct Trace {
    pub topic: Topic,
    pub author: Fingerprint,
    pub id: BatchId,
    pub last: u64,
    pub ts: Millis,
    pub gist: Hash,
}

impl Trace {
    /// What `record` leaves.
    pub fn of(record: &Record) -> Self {
        let Record { ts, batch, .. } = record;
        Self {
            topic: batch.topic.clone(),
            author: batch.author.fingerprint(),
            id: batch.id,
            last: record.offsets().end - 1,
            ts: *ts,
            gist: batch.content_hash(),
        }
    }

    /// When it may be forgotten.
    pub fn until(&self) -> Millis {
        self.ts.saturating_add(ID_MEMORY.as_millis() as Millis)
    }
}

/// Places `batch` after `head`. Returns what its author is told once all is on disk, and the
/// record to append, unless it is a duplicate.
///
/// A duplicate comes before `refusal`: a retry must learn that its first try was stored,
/// whatever has changed since.
pub fn sequence(
    head: &Head,
    original: Option<Original>,
    batch: Verified,
    refusal: Option<Error>,
    now: Millis,
) -> Result<(Delivered, Option<Record>)> {
    let (topic, duplicate) = (batch.topic.clone(), original.is_some());
    let delivered = |offset, ts| Delivered {
        topic,
        offset,
        ts,
        held: false,
        duplicate,
    };
    let (same, last, ts) = match original {
        Some(Original::Kept(record)) => {
            let (old, new) = (&record.batch.parts, &batch.parts);
            let same =
                old.len() == new.len() && old.iter().zip(new).all(|(a, b)| a.says_the_same(b));
            (same, record.offsets().end - 1, record.ts)
        }
        Some(Original::Expired(trace)) => {
            (trace.gist == batch.content_hash(), trace.last, trace.ts)
        }
        None => {
            refusal.map_or(Ok(()), Err)?;
            for (offset, part) in (head.next..).zip(&batch.parts) {
                if let Part::Shown { metadata, .. } = part {
                    invariant::linked(metadata, offset)?;
                }
            }
            let record = Record::after(head, batch, now);
            return Ok((delivered(record.offsets().end - 1, record.ts), Some(record)));
        }
    };
    if same {
        return Ok((delivered(last, ts), None));
    }
    Err(Code::Conflict
        .error(format!(
            "this id belongs to another or a redacted message, at offset {last}"
        ))
        .hint("Give a new message a new `--client-msg-id`; a retry must be unchanged."))
}
