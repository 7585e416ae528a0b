//! Who saved a version of a note, and when.

use termlink_protocol::{Address, Draft, Message, Millis};

/// The author and the time of a version. A private copy of a version has those of its original.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Saved {
    /// The version's author.
    pub by: Address,
    /// When the hub first stored it.
    pub at: Millis,
}

impl Saved {
    /// Reads them from the message that holds a version.
    pub fn of(message: &Message) -> Self {
        // In a shared topic, any member could name another author.
        let is_private = message.topic.note_space().is_some();
        let signed = |key| message.metadata.get(key).filter(|_| is_private);
        let by = signed(SAVED_BY).and_then(|address| address.parse().ok());
        let at = signed(SAVED_AT).and_then(|time| time.parse().ok());

        Self {
            by: by.unwrap_or_else(|| message.sender.clone()),
            at: at.unwrap_or(message.ts),
        }
    }

    pub(super) fn sign(&self, copy: Draft) -> Draft {
        copy.with(SAVED_BY, &self.by).with(SAVED_AT, self.at)
    }
}

const SAVED_BY: &str = "saved_by";
const SAVED_AT: &str = "saved_at";
