//! A batch with the place that the hub gave it, and the hash chain over those places.

use std::ops::Range;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::codec::{Put, Reader, malformed};
use crate::statement::Statement;
use crate::{Batch, Body, Hash, Millis, Part, Result, Verified};

/// A batch as a hub stores it, with its offset, its time and its link in the hash chain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The offset of the batch's first message. Its other messages have the offsets that follow.
    pub offset: u64,
    /// When the hub stored the batch.
    pub ts: Millis,
    /// The topic's hash chain up to and including this record.
    pub link: Hash,
    /// The batch that the author signed and sent.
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

    /// The offsets of the record's messages.
    pub fn offsets(&self) -> Range<u64> {
        self.offset..self.offset + self.batch.parts.len() as u64
    }

    /// Yields each of the record's messages with its offset.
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

    /// Whether this record ends at `head`, or is the next one in the hash chain.
    ///
    /// `signed` is what [`Batch::check_signature`] returned.
    pub fn continues(&self, head: &Head, signed: &Statement) -> bool {
        if self.head() == *head {
            return true;
        }
        self.offset == head.next && self.link == link(&head.link, self.offset, self.ts, signed)
    }

    /// Keeps the messages whose offsets are `wanted`, and replaces each other one with its digest.
    #[must_use]
    pub fn only(mut self, wanted: impl Fn(u64) -> bool) -> Self {
        if self.offsets().all(&wanted) {
            return self;
        }

        for (offset, part) in self.offsets().zip(&mut self.batch.parts) {
            if !wanted(offset) {
                *part = Part::Omitted(part.digest());
            } else if let Part::Shown { body, .. } = part
                && let Body::Kept { bytes, .. } = body
            {
                // As a slice, a small body would keep the whole batch in memory.
                *bytes = Bytes::copy_from_slice(bytes);
            }
        }
        self
    }

    /// Erases the body and salt at `offset`, and says whether they were still there.
    pub fn erase(&mut self, offset: u64) -> bool {
        let Some(index) = offset.checked_sub(self.offset) else {
            return false;
        };
        let Some(Part::Shown { body, .. }) = self.batch.parts.get_mut(index as usize) else {
            return false;
        };
        if body.bytes().is_none() {
            return false;
        }

        *body = Body::Erased(body.hash());
        true
    }

    /// Appends the record's binary form to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.u64(self.offset).u64(self.ts).raw(&self.link.0);
        self.batch.encode(out);
    }

    /// Reads one record in its binary form.
    pub fn decode(from: &mut Reader) -> Result<Self> {
        let offset = from.u64()?;
        let ts = from.u64()?;
        let link = Hash(from.array()?);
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
        let mut records = Vec::new();
        while from.remaining() > 0 {
            records.push(Self::decode(&mut from)?);
        }
        Ok(records)
    }
}

/// Where a topic ends. The default is the head of an empty topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The offset that the next message gets.
    pub next: u64,
    /// When the topic's last record was stored.
    pub ts: Millis,
    /// The topic's hash chain up to and including its last record.
    pub link: Hash,
}

/// Where a topic starts, once older messages have expired. It only ever rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Floor {
    /// The offset of the first message that the topic still keeps.
    pub offset: u64,
    /// The topic's head before the record that holds its first kept message.
    pub base: Head,
}

/// Extends a topic's hash chain by one record.
pub(crate) fn link(previous: &Hash, offset: u64, ts: Millis, signed: &Statement) -> Hash {
    Hash::of(&[
        &previous.0,
        &offset.to_be_bytes(),
        &ts.to_be_bytes(),
        signed.as_bytes(),
    ])
}
