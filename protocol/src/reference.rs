//! How an answer names the very message that its author was shown.
//!
//! An offset does not say what was read, since a hub that is restored or rolled back uses offsets
//! again. So an answer signs the hash of its message too, and the hub refuses a mismatch.

use std::fmt;
use std::str::FromStr;

use crate::{Batch, Code, Error, Hash, Message, MessageId, Record, Result, Signature, hex_bytes};

/// A message's offset in its topic, with the hash that tells it from any other at that offset.
///
/// As the value of [`meta::SHOWN`](crate::meta::SHOWN), it is written `OFFSET:HASH`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The message's offset.
    pub offset: u64,
    /// The message's hash.
    pub hash: MessageHash,
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.offset, self.hash)
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if let Some((offset, hash)) = text.split_once(':')
            && let Ok(offset) = offset.parse()
            && let Ok(hash) = hash.parse()
        {
            return Ok(Self { offset, hash });
        }
        Err(Code::Invalid.error("metadata._shown is an offset, a colon and a message's hash"))
    }
}

hex_bytes!(
    /// A hash that names one signed message. A redaction does not change it, and it cannot confirm
    /// a guess at a redacted text.
    MessageHash, 16, "a message's hash"
);

/// Where in which signed batch a message is. Its hash follows from that, so a reader that never
/// answers does not pay for one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlaceInBatch {
    pub(crate) signature: Signature,
    pub(crate) index: u16,
}

impl PlaceInBatch {
    fn hash(self) -> MessageHash {
        MessageHash(Hash::of(&[&self.signature.0, &self.index.to_be_bytes()]).prefix())
    }
}

/// The place of a message that was read from JSON. No stored message has its hash.
impl Default for PlaceInBatch {
    fn default() -> Self {
        Self {
            signature: Signature([0; 64]),
            index: 0,
        }
    }
}

impl Message {
    /// The hash by which an answer names this message.
    pub fn hash(&self) -> MessageHash {
        self.place.hash()
    }

    /// This message's offset and hash.
    pub fn reference(&self) -> Reference {
        Reference {
            offset: self.offset,
            hash: self.hash(),
        }
    }
}

impl MessageId {
    /// The refusal of an action on this id, which no longer names the message that was shown.
    pub fn not_as_shown(self) -> Error {
        Code::Conflict
            .error(format!(
                "the hub no longer has the message {self} that you were shown: it was restored \
                 from a backup, or the topic was made anew"
            ))
            .hint(
                "Nothing was changed. Read the inbox, the topic or the job again, and act on what \
                 is there now.",
            )
    }
}

impl Batch {
    /// The hash of the batch's message at `index`.
    pub fn message_hash(&self, index: usize) -> MessageHash {
        let place = PlaceInBatch {
            signature: self.signature,
            index: index as u16,
        };
        place.hash()
    }
}

impl Record {
    /// The hash of the message at `offset`, if this record holds it.
    pub fn message_hash(&self, offset: u64) -> Option<MessageHash> {
        let index = self.offsets().position(|held| held == offset)?;
        Some(self.batch.message_hash(index))
    }
}
