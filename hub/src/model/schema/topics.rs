//! The keys of topics.

use termlink_protocol::{Floor, Head, Topic, TopicId};

use super::{Folder, Key};
use crate::model::access::TopicRecord;
use crate::model::log_entry::LogEntry;
use crate::model::tombstone::Tombstone;

/// By [`TopicId`]: each topic's settings and rights. A message's id thus leads to its topic.
pub(crate) fn topics() -> Folder<TopicRecord> {
    Folder::new("topic/".to_owned())
}

pub(crate) fn topic(topic: &Topic) -> Key<TopicRecord> {
    topics().at(TopicId::of(topic))
}

/// What is left of the last topic of this name that was deleted.
pub(crate) fn tombstone(topic: &Topic) -> Key<Tombstone> {
    Key::new(format!("deleted/{topic}"))
}

/// By topic: where it starts, if it has lost messages to its retention or by deletion.
pub(crate) fn floors() -> Folder<Floor> {
    Folder::new("floor/".to_owned())
}

pub(crate) fn floor(topic: &Topic) -> Key<Floor> {
    floors().at(topic)
}

/// By name: the topics whose messages expire, and those that were lately deleted.
pub(crate) fn expiring() -> Folder<Topic> {
    Folder::new("expiring/".to_owned())
}

/// By `TOPIC/OFFSET`: the [`losses`] of all topics.
pub(crate) fn all_losses() -> Folder<u64> {
    Folder::new("lost/".to_owned())
}

/// By first offset: where each run of messages ends that a salvage could not read.
pub(crate) fn losses(topic: &Topic) -> Folder<u64> {
    Folder::new(format!("lost/{topic}/"))
}

/// By message id: bodies whose redaction is recorded, until they are erased.
pub(crate) fn erasures() -> Folder<(Topic, u64)> {
    Folder::new("erase/".to_owned())
}

/// Derived: by topic, where it ends.
pub(crate) fn heads() -> Folder<Head> {
    Folder::new("head/".to_owned())
}

pub(crate) fn head(topic: &Topic) -> Key<Head> {
    heads().at(topic)
}

/// Derived: by fingerprint, how many messages each author has in a topic.
pub(crate) fn posts(topic: &Topic) -> Folder<u64> {
    Folder::new(format!("posts/{topic}/"))
}

/// Derived: the serial number of the next message in any topic.
pub(crate) fn next_serial() -> Key<u64> {
    Key::new("serial".to_owned())
}

/// Derived: by the serial number of its last message, each record in any topic.
pub(crate) fn log() -> Folder<LogEntry> {
    Folder::new("log/".to_owned())
}
