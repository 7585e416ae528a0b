//! The values that are computed from a record. A store can always compute them again.

use bytes::Bytes;
use termlink_protocol::api::NoteEvent;
use termlink_protocol::{Attachment, Draft, MessageId, Part, Record, meta};

use crate::model::log_entry::LogEntry;
use crate::model::mailbox::MessageRef;
use crate::model::schema;

/// The counters as they stood before a record was appended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The serial number of the record's first message. Serial numbers order messages across topics.
    pub serial: u64,
    /// How many messages the record's author had posted in the topic.
    pub posts: u64,
}

/// The counters as they stand after `record`. They are kept when the record expires.
pub fn totals(record: &Record, before: Tally) -> [(String, Bytes); 3] {
    let topic = &record.batch.topic;
    let author = record.batch.author.fingerprint();
    let count = record.batch.parts.len() as u64;

    [
        schema::next_serial().with(&(before.serial + count)),
        schema::head(topic).with(&record.head()),
        schema::posts(topic)
            .at(author)
            .with(&(before.posts + count)),
    ]
}

/// The values by which a record's messages are found: as mail, notes, replies and so on.
/// They are deleted when the record expires.
pub fn pointers(record: &Record, before: Tally) -> Vec<(String, Bytes)> {
    let topic = &record.batch.topic;
    let mut values = Vec::from_iter(log_pointer(record, before.serial));

    for (serial, (offset, part)) in (before.serial..).zip(record.parts()) {
        let Part::Shown { metadata, .. } = part else {
            continue;
        };
        // These are closures because most messages have no pointers and need neither value.
        let message = || MessageRef::of(record, offset);
        let id = || MessageId::new(topic, offset);

        for recipient in record.batch.recipients(part) {
            let message = message();
            values.push(schema::mail(recipient).number(serial).with(&message));
            values.push(schema::sent(message.author).number(serial).with(&message));
            values.push(schema::recipients(id()).at(recipient).with(&serial));
        }

        if topic.holds_notes()
            && let Some(event) = NoteEvent::of(offset, part)
        {
            values.push(schema::notes(topic).number(offset).with(&event));
        }

        if let Some(Ok(thread)) = part.meta(meta::THREAD).map(str::parse) {
            let key = schema::thread_in(&thread, topic).number(offset);
            values.push(key.with(&message()));
        }

        if part.is(Draft::CHAT)
            && let Some(Ok(parent)) = part.meta(meta::IN_REPLY_TO).map(str::parse)
        {
            let key = schema::answers(MessageId::new(topic, parent)).number(offset);
            values.push(key.with(&message()));
        }

        for file in Attachment::all_in(metadata).unwrap_or_default() {
            let message = message();
            let key = schema::uses(message.author, file.sha256).at(id());
            values.push(key.with(&message));
        }
    }
    values
}

/// A record's entry in the log of all topics. A test of the connection gets none.
pub fn log_pointer(record: &Record, first_serial: u64) -> Option<(String, Bytes)> {
    if record.batch.parts.iter().all(|part| part.is(Draft::PROBE)) {
        return None;
    }

    let entry = LogEntry::of(record);
    Some(
        schema::log()
            .number(first_serial + entry.count - 1)
            .with(&entry),
    )
}
