//! Gives a batch its offsets, or recognizes it as a duplicate. This is the only decision that a
//! store makes, and it is a pure function.

use termlink_protocol::api::Delivered;
use termlink_protocol::limits::ID_MEMORY;
use termlink_protocol::{
    BatchId, Code, Detail, Error, Fingerprint, Hash, Head, Millis, Part, Record, Result, Topic,
    Verified, invariant,
};

/// The earlier batch that a store holds under the same topic, author and id as a new one.
#[derive(Debug)]
pub enum Original {
    /// The earlier batch's record is still stored.
    Kept(Record),
    /// The earlier batch's record has expired, and only its trace is left.
    Expired(Trace),
}

/// What is kept of an expired record, so that a late retry is still recognized as a duplicate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Trace {
    /// The record's topic.
    pub topic: Topic,
    /// The record's author.
    pub author: Fingerprint,
    /// The id that the author gave the batch.
    pub id: BatchId,
    /// The offset of the record's last message.
    pub last: u64,
    /// When the record was stored.
    pub ts: Millis,
    /// The hash of the batch's content, which tells a retry from another batch with the same id.
    pub gist: Hash,
}

impl Trace {
    /// The trace that `record` leaves when it expires.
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

    /// The time after which the trace may be deleted.
    pub fn until(&self) -> Millis {
        self.ts.saturating_add(ID_MEMORY.as_millis() as Millis)
    }
}

/// Places `batch` after `head`. Returns the receipt for its author, which holds once the record is
/// on disk, and the record to append. A duplicate has no record.
///
/// The check for a duplicate comes before `refusal`: a retry must learn that its first try was
/// stored, whatever has changed since.
pub fn sequence(
    head: &Head,
    original: Option<Original>,
    batch: Verified,
    refusal: Option<Error>,
    now: Millis,
) -> Result<(Delivered, Option<Record>)> {
    if let Some(original) = original {
        return Ok((confirm_duplicate(original, &batch)?, None));
    }
    if let Some(refusal) = refusal {
        return Err(refusal);
    }

    for (offset, part) in (head.next..).zip(&batch.parts) {
        if let Part::Shown { metadata, .. } = part {
            invariant::linked(metadata, offset)?;
        }
    }

    let record = Record::after(head, batch, now);
    let delivered = Delivered {
        topic: record.batch.topic.clone(),
        offset: record.offsets().end - 1,
        ts: record.ts,
        held: false,
        recipient: None,
        duplicate: false,
    };
    Ok((delivered, Some(record)))
}

/// Returns the original's receipt. Fails if `batch` reuses the id for other content.
fn confirm_duplicate(original: Original, batch: &Verified) -> Result<Delivered> {
    let same_content = match &original {
        Original::Kept(record) => same_parts(&record.batch.parts, &batch.parts),
        Original::Expired(trace) => trace.gist == batch.content_hash(),
    };
    let (offset, ts) = match &original {
        Original::Kept(record) => (record.offsets().end - 1, record.ts),
        Original::Expired(trace) => (trace.last, trace.ts),
    };

    if !same_content {
        return Err(Code::Conflict
            .error(format!(
                "this id was already used at offset {offset}, for a different message or for one since redacted"
            ))
            .detail(Detail::IdReused));
    }
    Ok(Delivered {
        topic: batch.topic.clone(),
        offset,
        ts,
        held: false,
        recipient: None,
        duplicate: true,
    })
}

fn same_parts(old: &[Part], new: &[Part]) -> bool {
    old.len() == new.len() && old.iter().zip(new).all(|(old, new)| old.says_the_same(new))
}
