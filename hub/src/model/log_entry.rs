//! A record's place in the one order of all topics.

use serde::{Deserialize, Serialize};
use termlink_protocol::{Fingerprint, Millis, Record, Topic};

/// Points to a record. There is one for each, so the stored names are short.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LogEntry {
    #[serde(rename = "t")]
    pub(crate) topic: Topic,
    /// The offset of the record's first message.
    #[serde(rename = "o")]
    pub(crate) offset: u64,
    #[serde(rename = "n")]
    pub(crate) count: u64,
    pub(crate) ts: Millis,
    #[serde(rename = "by")]
    pub(crate) author: Fingerprint,
}

impl LogEntry {
    pub(crate) fn of(record: &Record) -> Self {
        Self {
            topic: record.batch.topic.clone(),
            offset: record.offset,
            count: record.batch.parts.len() as u64,
            ts: record.ts,
            author: record.batch.author.fingerprint(),
        }
    }

    /// The serial number and the offset of each message, given the serial number of the last.
    pub(crate) fn messages(&self, last_serial: u64) -> impl Iterator<Item = (u64, u64)> + use<> {
        (last_serial + 1 - self.count..=last_serial).zip(self.offset..)
    }
}
