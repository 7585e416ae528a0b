//! The keys of mail, threads and read positions.

use termlink_protocol::{BatchId, Fingerprint, MessageId, ThreadId, Topic};

use super::{Folder, Key};
use crate::model::mailbox::{Mailbox, MessageRef, Stamps};

pub(crate) fn mailbox(owner: Fingerprint) -> Key<Mailbox> {
    Key::new(format!("mailbox/{owner}"))
}

/// By recipient: when it was told of the message, and when it read it.
pub(crate) fn stamps(message: MessageId) -> Folder<Stamps> {
    Folder::new(format!("stamp/{message}/"))
}

/// By reader: the last offset that it has read in order.
pub(crate) fn cursors(topic: &Topic) -> Folder<u64> {
    Folder::new(format!("cursor/{topic}/"))
}

/// By reader: the highest offset in a direct topic that it has read as mail.
pub(crate) fn furthest_mail(topic: &Topic) -> Folder<u64> {
    Folder::new(format!("furthest/{topic}/"))
}

/// For mail that a wake-up caused: its place in the chain of wake-ups.
pub(crate) fn hops(topic: &Topic, author: Fingerprint, batch: BatchId) -> Key<u32> {
    Key::new(format!("hops/{topic}/{author}/{batch}"))
}

/// Derived: a thread's messages in all topics.
pub(crate) fn thread(thread: &ThreadId) -> Folder<MessageRef> {
    Folder::new(format!("thread/{thread}/"))
}

/// Derived: by offset, a thread's messages in one topic.
pub(crate) fn thread_in(thread: &ThreadId, topic: &Topic) -> Folder<MessageRef> {
    Folder::new(format!("thread/{thread}/{topic}/"))
}

/// Derived: by serial number, the contacts and mentions that are addressed to someone.
pub(crate) fn mail(recipient: Fingerprint) -> Folder<MessageRef> {
    Folder::new(format!("mail/{recipient}/"))
}

/// Derived: by serial number, the mail that someone has sent.
pub(crate) fn sent(author: Fingerprint) -> Folder<MessageRef> {
    Folder::new(format!("sent/{author}/"))
}

/// Derived: by recipient, a message's serial number.
pub(crate) fn recipients(message: MessageId) -> Folder<u64> {
    Folder::new(format!("to/{message}/"))
}

/// Derived: by offset, the replies to a message.
pub(crate) fn answers(message: MessageId) -> Folder<MessageRef> {
    Folder::new(format!("answer/{message}/"))
}
