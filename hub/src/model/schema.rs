//! Every key in the store, with the type of its value. Values are JSON.
//!
//! A folder's comment starts with what its keys are named by. The store computes the values that
//! are marked "Derived" from the records, and can always compute them again.

use std::fmt::Display;
use std::marker::PhantomData;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use termlink_protocol::Hash;
use termlink_protocol::api::{Member, NoteEvent, Register};
use termlink_protocol::job::JobId;
use termlink_protocol::{
    Address, BatchId, Code, Fingerprint, Floor, Head, MessageId, Millis, Result, ThreadId, Topic,
    TopicId,
};

use crate::model::access::TopicRecord;
use crate::model::credentials::Credentials;
use crate::model::heartbeat::Heartbeat;
use crate::model::invite::InviteRecord;
use crate::model::job::JobRecord;
use crate::model::mailbox::{Mailbox, MessageRef, Stamps};
use crate::model::scan::Scan;
use crate::model::session::Session;
use crate::model::upload::Upload;

/// The id of this history. It changes when a backup is restored.
pub(crate) fn epoch() -> Key<String> {
    Key::new("epoch".to_owned())
}

/// The hub's secrets. They are here only if several hubs can share the store.
pub(crate) fn credentials() -> Key<Credentials> {
    Key::new("credentials".to_owned())
}

/// The start of the keys that need not outlast the hubs that wrote them.
pub(crate) const LIVE: &str = "live/";

/// By id: the running hubs.
pub(crate) fn nodes() -> Folder<Heartbeat> {
    Folder::new(format!("{LIVE}node/"))
}

/// By agent: its present or last session.
pub(crate) fn sessions() -> Folder<Session> {
    Folder::new(format!("{LIVE}session/"))
}

/// Set in a log that a salvage has made.
pub(crate) fn salvaged() -> Key<bool> {
    Key::new("salvaged".to_owned())
}

/// By fingerprint: every host and agent that was ever enrolled.
pub(crate) fn members() -> Folder<Member> {
    Folder::new("member/".to_owned())
}

/// By address: the identities that hold it and are not retired, oldest first.
pub(crate) fn addresses() -> Folder<Vec<Fingerprint>> {
    Folder::new("address/".to_owned())
}

pub(crate) fn address(address: &Address) -> Key<Vec<Fingerprint>> {
    addresses().at(address)
}

/// By id: every invite, used or not.
pub(crate) fn invites() -> Folder<InviteRecord> {
    Folder::new("invite/".to_owned())
}

/// What an agent said of itself when it last registered.
pub(crate) fn profile(agent: Fingerprint) -> Key<Register> {
    Key::new(format!("profile/{agent}"))
}

/// When an agent's last session began or ended.
pub(crate) fn last_seen(agent: Fingerprint) -> Key<Millis> {
    Key::new(format!("seen/{agent}"))
}

/// By [`TopicId`]: each topic's settings and rights. A message's id thus leads to its topic.
pub(crate) fn topics() -> Folder<TopicRecord> {
    Folder::new("topic/".to_owned())
}

pub(crate) fn topic(topic: &Topic) -> Key<TopicRecord> {
    topics().at(TopicId::of(topic))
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

pub(crate) fn job(id: JobId) -> Key<JobRecord> {
    Key::new(format!("job/{id}"))
}

/// By id: the jobs that have yet to end.
pub(crate) fn active_jobs() -> Folder<JobId> {
    Folder::new("active/".to_owned())
}

/// By time: the jobs that someone, or an agent of theirs, has had a part in.
pub(crate) fn jobs_of(who: Fingerprint) -> Folder<JobId> {
    Folder::new(format!("jobs/{who}/"))
}

/// The latest job whose requester, target and brief have this hash.
pub(crate) fn brief(content_hash: Hash) -> Key<JobId> {
    Key::new(format!("brief/{content_hash}"))
}

/// By `UPLOADER/HASH`: the attached files.
pub(crate) fn uploads() -> Folder<Upload> {
    Folder::new("file/".to_owned())
}

pub(crate) fn upload(uploader: Fingerprint, hash: Hash) -> Key<Upload> {
    uploads().at(format_args!("{uploader}/{hash}"))
}

/// By id: uploads that nothing refers to, until their chunks are deleted.
pub(crate) fn discarded() -> Folder<Upload> {
    Folder::new("discard/".to_owned())
}

/// Derived: by message id, the messages that attach a file.
pub(crate) fn uses(uploader: Fingerprint, hash: Hash) -> Folder<MessageRef> {
    Folder::new(format!("use/{uploader}/{hash}/"))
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

/// Derived: a thread's messages in all topics.
pub(crate) fn thread(thread: &ThreadId) -> Folder<MessageRef> {
    Folder::new(format!("thread/{thread}/"))
}

/// Derived: by offset, a thread's messages in one topic.
pub(crate) fn thread_in(thread: &ThreadId, topic: &Topic) -> Folder<MessageRef> {
    Folder::new(format!("thread/{thread}/{topic}/"))
}

/// Derived: by offset, what has been saved and deleted in a repository's topic.
pub(crate) fn notes(topic: &Topic) -> Folder<NoteEvent> {
    Folder::new(format!("note/{topic}/"))
}

/// Derived: the serial number of the next message in any topic.
pub(crate) fn next_serial() -> Key<u64> {
    Key::new("serial".to_owned())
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

/// A key whose value is a `T`.
pub(crate) struct Key<T>(String, PhantomData<fn() -> T>);

impl<T> Key<T> {
    pub(crate) fn new(text: String) -> Self {
        Self(text, PhantomData)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// This key with its encoded value.
    pub(crate) fn with(self, value: &T) -> (String, Bytes)
    where
        T: Serialize,
    {
        let json = serde_json::to_vec(value).expect("stored values are plain data");
        (self.0, json.into())
    }

    /// The write that gives this key a value.
    pub(crate) fn set(self, value: &T) -> (String, Option<Bytes>)
    where
        T: Serialize,
    {
        let (key, value) = self.with(value);
        (key, Some(value))
    }

    /// The write that deletes this key.
    pub(crate) fn unset(self) -> (String, Option<Bytes>) {
        (self.0, None)
    }

    pub(crate) fn parse(&self, value: &[u8]) -> Result<T>
    where
        T: DeserializeOwned,
    {
        serde_json::from_slice(value)
            .map_err(|error| Code::Damaged.error(format!("the value of {}: {error}", self.0)))
    }
}

/// The keys under one prefix, whose values are all a `T`.
pub(crate) struct Folder<T> {
    prefix: String,
    pub(crate) scan: Scan,
    value: PhantomData<fn() -> T>,
}

impl<T> Folder<T> {
    fn new(prefix: String) -> Self {
        Self {
            scan: Scan::prefix(&prefix),
            prefix,
            value: PhantomData,
        }
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.prefix
    }

    /// The key with this name in the folder.
    pub(crate) fn at(&self, name: impl Display) -> Key<T> {
        Key::new(format!("{}{name}", self.prefix))
    }

    /// The value, if `key` is in this folder.
    pub(crate) fn holds(&self, key: &str, value: &[u8]) -> Result<Option<T>>
    where
        T: DeserializeOwned,
    {
        match key.strip_prefix(&self.prefix) {
            Some(name) => self.at(name).parse(value).map(Some),
            None => Ok(None),
        }
    }

    /// The key for a number, written so that keys sort as numbers do.
    pub(crate) fn number(&self, number: u64) -> Key<T> {
        self.at(format_args!("{number:016x}"))
    }

    /// Narrows a listing to the names that start with `start`.
    pub(crate) fn starting(mut self, start: impl Display) -> Self {
        self.scan.keys = Scan::prefix(self.at(start).as_str()).keys;
        self
    }

    /// Narrows a listing to these numbers.
    pub(crate) fn numbered(mut self, numbers: std::ops::Range<u64>) -> Self {
        self.scan.keys = self.number(numbers.start).0..self.number(numbers.end).0;
        self
    }

    /// Narrows a listing to the lowest keys.
    pub(crate) fn first(mut self, count: usize) -> Self {
        self.scan.limit = count;
        self
    }

    /// Lists the highest keys, highest first.
    pub(crate) fn last(mut self, count: usize) -> Self {
        self.scan.reverse = true;
        self.first(count)
    }
}
