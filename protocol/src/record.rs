//! A batch with the place that the hub gave it, and the hash chain over those places.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::codec::{Put, Reader, malformed};
use crate::statement::Statement;
use crate::{Batch, Body, Hash, Millis, Part, Result, Verified};

/// A stored batch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The offset of its first message; the others follow.
    pub offset: u64,
    /// When the hub stored it.
    pub ts: Millis,
    /// The topic's chain up to and including this record.
    pub link: Hash,
    /// What the author sent.
    pub batch: Batch,
}

impl Record {
    /// Places `batch` after `head`. Time in a topic never runs backwards, whatever `now` is.
    pub fn after(head: &Head, batch: Verified, now: Millis) -> Self {
        let ts = now.max(head.ts);
        let link = link(&head.link, head.next, ts, &batch.signed);
        Self {
            offset: head.next,
            ts,
            link,
            batch: batch.batch,
        }
    }

    /// The offsets of its messages.
    pub fn offsets(&self) -> Range<u64> {
        self.offset..self.offset + self.batch.parts.len() as u64
    }

    /// Each message with its offset.
    pub fn parts(&self) -> impl Iterator<Item = (u64, &Part)> {
        self.offsets().zip(&self.batch.parts)
    }

    /// The topic's head if this is its last record.
    pub fn head(&self) -> Head {
        Head {
            next: self.offsets().end,
            ts: self.ts,
            link: self.link,
        }
    }

    /// Whether it is the record that ends at `head`, or the one after. `signed` is what
    /// [`Batch::check_signature`] returned.
    pub fn continues(&self, head: &Head, signed: &Statement) -> bool {
        self.head() == *head
            || (self.offset == head.next
                && self.link == link(&head.link, self.offset, self.ts, signed))
    }

    /// Replaces with its digest each message whose offset is not wanted.
    #[must_use]
    pub fn only(mut self, wanted: impl Fn(u64) -> bool) -> Self {
        for (offset, part) in self.offsets().zip(&mut self.batch.parts) {
            if !wanted(offset) {
                *part = Part::Omitted(part.digest());
            }
        }
        self
    }

    /// Erases the body and salt at `offset`, and says whether they were still there.
    pub fn erase(&mut self, offset: u64) -> bool {
        let index = offset
            .checked_sub(self.offset)
            .map_or(usize::MAX, |index| index as usize);
        let Some(Part::Shown {
            body: body @ Body::Kept { .. },
            ..
        }) = self.batch.parts.get_mut(index)
        else {
            return false;
        };
        *body = Body::Erased(body.hash());
        true
    }

    /// Appends the record's bytes.
    pub fn encode(&self, out: &mut Vec<u8>) {
        self.batch
            .encode(out.u64(self.offset).u64(self.ts).raw(&self.link.0));
    }

    /// Takes one record.
    pub fn decode(from: &mut Reader) -> Result<Self> {
        let (offset, ts, link) = (from.u64()?, from.u64()?, Hash(from.array()?));
        if i64::try_from(offset).is_err() {
            return Err(malformed("an offset is out of range"));
        }
        Ok(Self {
            offset,
            ts,
            link,
            batch: Batch::decode(from)?,
        })
    }

    /// Decodes records that follow one another.
    pub fn decode_all(bytes: Bytes) -> Result<Vec<Self>> {
        let mut from = Reader::new(bytes);
        std::iter::from_fn(|| (from.remaining() > 0).then(|| Self::decode(&mut from))).collect()
    }
}

/// Where a topic ends. The default is the head of an empty topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The offset that the next message gets.
    pub next: u64,
    /// The time of the last record.
    pub ts: Millis,
    /// The chain up to the last record.
    pub link: Hash,
}

/// Where a topic starts, once older messages have expired. It only ever rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Floor {
    /// The first offset that is kept.
    pub offset: u64,
    /// The chain before the record that holds it.
    pub base: Head,
}

pub(crate) fn link(previous: &Hash, offset: u64, ts: Millis, signed: &Statement) -> Hash {
    Hash::of(&[
        &previous.0,
        &offset.to_be_bytes(),
        &ts.to_be_bytes(),
        signed.as_bytes(),
    ])
}
