//! The keys of mail, threads and read positions.

use serde::de::IgnoredAny;
use termlink_protocol::{BatchId, Fingerprint, Floor, MessageId, ThreadId, Topic, TopicId};

use super::{Folder, Key};
use crate::model::mailbox::queue::{Queue, QueueEntry, QueueId, QueueKind};
use crate::model::mailbox::{Mailbox, MessageRef, Stamps};

pub(crate) fn mailbox(owner: Fingerprint) -> Key<Mailbox> {
    Key::new(format!("mailbox/{owner}"))
}

/// All of a member's [`queues`] and [`queue_blocks`].
pub(crate) fn mail_index(owner: Fingerprint) -> Folder<IgnoredAny> {
    Folder::new(format!("backlog/{owner}/"))
}

/// By topic: a member's queues of one kind.
pub(crate) fn queues(owner: Fingerprint, kind: QueueKind) -> Folder<Queue> {
    Folder::new(format!("backlog/{owner}/queue/{kind}/"))
}

pub(crate) fn queue(id: QueueId<'_>) -> Key<Queue> {
    queues(id.owner, id.kind).at(id.topic)
}

/// By the serial number that was last in it when it was made: each block of a queue's entries.
pub(crate) fn queue_blocks(id: QueueId<'_>) -> Folder<Vec<QueueEntry>> {
    let QueueId { owner, kind, topic } = id;
    Folder::new(format!("backlog/{owner}/block/{kind}/{topic}/"))
}

/// By fingerprint: the members who have queues for a topic.
pub(crate) fn queue_owners(topic: &Topic) -> Folder<Fingerprint> {
    Folder::new(format!("backlog-owner/{topic}/"))
}

/// The floor below which a topic's stamps, hops and queue entries have been deleted.
pub(crate) fn cleaned_floor(topic: &Topic) -> Key<Floor> {
    Key::new(format!("cleaned/{topic}"))
}

/// By `OFFSET/RECIPIENT`, with the offset in decimal: the [`stamps`] of a topic's messages.
pub(crate) fn stamps_in(topic: &Topic) -> Folder<Stamps> {
    Folder::new(format!("stamp/{}-", TopicId::of(topic)))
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
    hops_in(topic).at(format_args!("{author}/{batch}"))
}

/// By `AUTHOR/BATCH`: the [`hops`] of a topic's batches.
pub(crate) fn hops_in(topic: &Topic) -> Folder<u32> {
    Folder::new(format!("hops/{topic}/"))
}

/// Derived: by `THREAD/TOPIC/OFFSET`, the messages of all threads.
pub(crate) fn threads() -> Folder<MessageRef> {
    Folder::new("thread/".to_owned())
}

/// Derived: a thread's messages in all topics.
pub(crate) fn thread(thread: &ThreadId) -> Folder<MessageRef> {
    Folder::new(format!("thread/{}/", thread.signed()))
}

/// Derived: by offset, a thread's messages in one topic.
pub(crate) fn thread_in(thread: &ThreadId, topic: &Topic) -> Folder<MessageRef> {
    Folder::new(format!("thread/{}/{topic}/", thread.signed()))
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
