//! The values that follow from a record, which a store can always compute again.

use bytes::Bytes;
use termlink_protocol::api::NoteEvent;
use termlink_protocol::{Draft, MessageId, Record, meta};

use crate::keys;
use crate::mailbox::Letter;

/// The values to set along with `record`. Its author had `posts` messages in the topic before.
///
/// Serial numbers order messages across topics; the record's first message has `serial`.
pub fn derived(record: &Record, serial: u64, posts: u64) -> Vec<(String, Bytes)> {
    let (topic, author) = (&record.batch.topic, record.batch.author.fingerprint());
    let count = record.batch.parts.len() as u64;
    let mut values = vec![
        keys::next_serial().with(&(serial + count)),
        keys::head(topic).with(&record.head()),
        keys::posts(topic).at(author).with(&(posts + count)),
    ];
    for (serial, (offset, part)) in (serial..).zip(record.parts()) {
        let letter = || Letter::of(record, offset);
        for recipient in record.batch.recipients(part) {
            values.push(keys::mail(recipient).number(serial).with(&letter()));
            values.push(keys::sent(author).number(serial).with(&letter()));
            values
                .push(keys::recipients(MessageId::new(topic, offset)).at(recipient).with(&serial));
        }
        if let Some(event) = NoteEvent::of(offset, part).filter(|_| topic.holds_notes()) {
            values.push(keys::notes(topic).number(offset).with(&event));
        }
        if let Some(Ok(thread)) = part.meta(meta::THREAD).map(str::parse) {
            values.push(keys::thread_in(&thread, topic).number(offset).with(&letter()));
        }
        if let Some(Ok(parent)) =
            part.meta(meta::IN_REPLY_TO).filter(|_| part.is(Draft::CHAT)).map(str::parse)
        {
            values
                .push(keys::answers(MessageId::new(topic, parent)).number(offset).with(&letter()));
        }
    }
    values
}
