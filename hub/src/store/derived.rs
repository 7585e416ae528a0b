//! The values that follow from a record, which a store can always compute again.

use bytes::Bytes;
use termlink_protocol::api::NoteEvent;
use termlink_protocol::{Attachment, Draft, MessageId, Part, Record, meta};

use crate::model::mailbox::MessageRef;
use crate::model::schema;

/// The counts that stood before a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The serial number of its first message. Serial numbers order messages across topics.
    pub serial: u64,
    /// Its author's messages in the topic.
    pub posts: u64,
}

/// The values that each record moves on. They outlast it.
pub fn totals(record: &Record, before: Tally) -> [(String, Bytes); 3] {
    let (topic, count) = (&record.batch.topic, record.batch.parts.len() as u64);
    [
        schema::next_serial().with(&(before.serial + count)),
        schema::head(topic).with(&record.head()),
        schema::posts(topic)
            .at(record.batch.author.fingerprint())
            .with(&(before.posts + count)),
    ]
}

/// The values that lead to a record's messages. They go when it does.
pub fn pointers(record: &Record, before: Tally) -> Vec<(String, Bytes)> {
    let (topic, mut values) = (&record.batch.topic, Vec::new());
    for (serial, (offset, part)) in (before.serial..).zip(record.parts()) {
        let Part::Shown { metadata, .. } = part else {
            continue;
        };
        let (letter, id) = (
            || MessageRef::of(record, offset),
            |at| MessageId::new(topic, at),
        );
        for recipient in record.batch.recipients(part) {
            values.push(schema::mail(recipient).number(serial).with(&letter()));
            values.push(schema::sent(letter().author).number(serial).with(&letter()));
            values.push(schema::recipients(id(offset)).at(recipient).with(&serial));
        }
        if let Some(event) = topic
            .holds_notes()
            .then(|| NoteEvent::of(offset, part))
            .flatten()
        {
            values.push(schema::notes(topic).number(offset).with(&event));
        }
        if let Some(Ok(thread)) = part.meta(meta::THREAD).map(str::parse) {
            values.push(
                schema::thread_in(&thread, topic)
                    .number(offset)
                    .with(&letter()),
            );
        }
        if let Some(Ok(parent)) = part
            .meta(meta::IN_REPLY_TO)
            .filter(|_| part.is(Draft::CHAT))
            .map(str::parse)
        {
            values.push(schema::answers(id(parent)).number(offset).with(&letter()));
        }
        for file in Attachment::all_in(metadata).unwrap_or_default() {
            values.push(
                schema::uses(letter().author, file.sha256)
                    .at(id(offset))
                    .with(&letter()),
            );
        }
    }
    values
}
