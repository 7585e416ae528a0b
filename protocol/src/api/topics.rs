//! Requests about topics and their messages.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::name::quoted;
use crate::{
    Address, BatchId, Code, Error, Fingerprint, MessageId, Millis, Result, ThreadId, Topic,
};

/// Creates a topic, and replies whether it is new. A topic that exists is left as it is.
///
/// A topic that takes the name of a deleted private topic is private, whatever its settings say.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateTopic {
    /// The name of the topic to create.
    pub topic: Topic,
    /// The new topic's description, privacy and retention.
    #[serde(flatten)]
    pub settings: TopicSettings,
}

/// The settings that a topic's creator chooses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct TopicSettings {
    /// Free text that says what the topic is for.
    pub description: String,
    /// Whether the topic is closed to members who were not given a right in it.
    pub private: bool,
    /// How much of the topic the hub must keep.
    pub retention: Retention,
}

/// How much of a topic the hub must keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    /// The hub keeps every message.
    #[default]
    Forever,
    /// The hub keeps the messages of this many days.
    Days(u32),
    /// The hub keeps this many of the newest messages.
    Messages(u64),
    /// The hub keeps the newest message.
    Latest,
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Forever => f.write_str("forever"),
            Self::Days(days) => write!(f, "days:{days}"),
            Self::Messages(count) => write!(f, "messages:{count}"),
            Self::Latest => f.write_str("latest"),
        }
    }
}

impl FromStr for Retention {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.to_ascii_lowercase();
        let parsed = match lower.split_once(':') {
            Some(("days", n)) => n.parse().ok().filter(|&n| n > 0).map(Self::Days),
            Some(("messages", n)) => n.parse().ok().filter(|&n| n > 0).map(Self::Messages),
            None if lower == "forever" => Some(Self::Forever),
            None if lower == "latest" => Some(Self::Latest),
            _ => None,
        };

        parsed.ok_or_else(|| {
            Code::Invalid
                .error(format!("{} is not a retention", quoted(text)))
                .hint("Use forever, days:N, messages:N or latest, with N above 0.")
        })
    }
}

crate::serde_as_text!(Retention);

/// Changes a topic's settings, and replies with its summary. Its creator or an admin may do this.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetTopic {
    /// The topic to change.
    pub topic: Topic,
    /// If set, this becomes the topic's description.
    #[serde(default)]
    pub description: Option<String>,
    /// If set, this becomes the topic's retention.
    #[serde(default)]
    pub retention: Option<Retention>,
}

/// Deletes a topic with its messages. Its creator or an admin may do this.
///
/// A later topic with the same name continues from the deleted topic's last offset. A member who
/// repeats its own deletion succeeds.
#[derive(Debug, Serialize, Deserialize)]
pub struct DeleteTopic {
    /// The topic to delete.
    pub topic: Topic,
}

/// Like [`DeleteTopic`], but a repeat never deletes a later topic that has taken the name.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeleteTopicOnce {
    /// The topic to delete.
    pub topic: Topic,
    /// The id by which the hub knows a repeat of this request.
    pub deletion: BatchId,
}

impl DeleteTopicOnce {
    /// Makes the request to delete `topic`. Each new deletion needs a new `deletion` id.
    pub fn new(topic: Topic, deletion: BatchId) -> Self {
        Self { topic, deletion }
    }
}

/// Sets what a member may do in a topic. Its creator may do this, and so may an admin if the topic
/// is open.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetRight {
    /// The topic in which the right applies.
    pub topic: Topic,
    /// The member whose right is set.
    pub target: crate::Target,
    /// What the member may do in the topic from now on.
    pub right: Right,
}

/// What a member may do in a topic. Each right includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// The member may neither read the topic nor post to it.
    None,
    /// The member may read the topic.
    Read,
    /// The member may read the topic and post to it.
    Write,
}

/// A member whose right in a topic was set with [`SetRight`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Access {
    /// The fingerprint of the member's key.
    pub sender_id: Fingerprint,
    /// The member's address.
    pub sender: Address,
    /// What the member may do in the topic.
    pub right: Right,
}

/// Lists the topics that the caller can see.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListTopics {}

/// Asks for a page of the topics that the caller can see, in no particular order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageTopics {
    /// Only the topics whose names start with this are listed.
    pub prefix: String,
    /// The [`next`](super::Paged::next) of the page before.
    pub after: Option<String>,
}

/// A topic's name, size and settings, as [`ListTopics`] gives them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct TopicSummary {
    /// The topic's name.
    pub name: Topic,
    /// How many messages the topic holds.
    pub count: u64,
    /// The offset of the topic's first message. Those before it have expired.
    pub first_offset: u64,
    /// The offset of the topic's last message, if there is one.
    pub latest_offset: Option<u64>,
    /// The topic's description, privacy and retention.
    #[serde(flatten)]
    pub settings: TopicSettings,
}

/// Asks for a topic's settings, members, authors and read positions.
#[derive(Debug, Serialize, Deserialize)]
pub struct Describe {
    /// The topic to describe.
    pub topic: Topic,
}

/// The details of one topic, in reply to [`Describe`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct TopicInfo {
    /// The topic's name, size and settings.
    #[serde(flatten)]
    pub summary: TopicSummary,
    /// The members whose rights in the topic were set.
    pub access: Vec<Access>,
    /// The members who have posted to the topic.
    pub senders: Vec<Sender>,
    /// How far each reader has read the topic.
    pub receipts: Vec<ReadMark>,
    /// After a restore or a rollback, the lowest offset that may have named another message before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reused_from: Option<u64>,
}

impl TopicInfo {
    /// The last offset that `reader` has read without a gap, if it has read any.
    pub fn read_up_to(&self, reader: Fingerprint) -> Option<u64> {
        let mark = self.receipts.iter().find(|mark| mark.sender_id == reader)?;
        Some(mark.up_to)
    }

    /// The offsets of the kept messages that come after that one.
    pub fn unread_by(&self, reader: Fingerprint) -> std::ops::Range<u64> {
        let first = self.summary.first_offset;
        let end = first + self.summary.count;
        let next = self.read_up_to(reader).map_or(0, |offset| offset + 1);
        next.clamp(first, end)..end
    }
}

/// A member who has posted to a topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Sender {
    /// The fingerprint of the author's key.
    pub sender_id: Fingerprint,
    /// The author's address.
    pub sender: Address,
    /// How many messages the author has posted to the topic, including expired ones.
    pub posts: u64,
}

/// How far one reader has come in a topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct ReadMark {
    /// The fingerprint of the reader's key.
    pub sender_id: Fingerprint,
    /// The reader's address.
    pub sender: Address,
    /// The last offset that the reader has read.
    pub up_to: u64,
}

/// Asks the hub to check the [invariants](crate::invariant) on a topic's stored records.
#[derive(Debug, Serialize, Deserialize)]
pub struct Verify {
    /// The topic to verify.
    pub topic: Topic,
}

/// Stores the attached batch. Posts on one connection are stored in the order sent.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Post {
    /// Whether the hub refuses a post to a direct topic when the other side is offline.
    pub if_online: bool,
    /// How the author has named the other side of a direct topic. The hub refuses the post if that
    /// means another key now, and otherwise describes the [`recipient`](Delivered::recipient).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<crate::Target>,
}

/// The hub's acknowledgement that a message is on its disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivered {
    /// The topic that holds the message.
    pub topic: Topic,
    /// The message's offset. For a batch, this is the offset of its last message.
    pub offset: u64,
    /// When the hub stored the message.
    pub ts: Millis,
    /// Whether the message had already been stored under the same batch id.
    pub duplicate: bool,
    /// Whether the message was stored without waking anyone, because the [chain of
    /// wake-ups](crate::limits::WAKE_HOPS) that led to it is too long.
    #[serde(default)]
    pub held: bool,
    /// Whom the message is for, if its post has [named them](Post::to).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recipient: Option<Addressee>,
}

impl Delivered {
    /// The id of the stored message.
    pub fn id(&self) -> MessageId {
        MessageId::new(&self.topic, self.offset)
    }
}

/// The recipient of a private message, and what keeps it from seeing that at once.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Addressee {
    /// Its whole address.
    pub address: crate::Address,
    /// Whether it is idle and cannot be woken, and so sees the message only at the next prompt.
    pub waits_for_prompt: bool,
    /// Whether its session waits for its own person, and sees the message only after that.
    pub waits_for_person: bool,
}

/// Stores the attached [redaction record](crate::Draft::redaction), and erases the body that it
/// names from the disk. That message's author or an admin may do this.
#[derive(Debug, Serialize, Deserialize)]
pub struct Redact {}

/// Asks the hub for a [`Seal`](crate::export::Seal), which signs where a topic now starts and ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct SealTopic {
    /// The topic to seal.
    pub topic: Topic,
}

/// Asks for the offset at which to start reading a topic.
#[derive(Debug, Serialize, Deserialize)]
pub struct Locate {
    /// The topic to be read.
    pub topic: Topic,
    /// The starting point to turn into an offset.
    pub start: Start,
    /// If set, [`Start::Last`] counts only this thread's messages.
    #[serde(default)]
    pub thread: Option<ThreadId>,
}

/// The point in a topic at which reading starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// Reading starts at this offset.
    Offset(u64),
    /// Reading starts this many messages before the end. With 0, only new messages are read.
    Last(u64),
    /// Reading starts at the first message that is no older than this age, by the hub's clock.
    Within(Millis),
    /// Reading starts just after the caller's [recorded position](super::Advance).
    Resume,
}

/// Asks for a page of records, which come attached to the reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    /// The topic to read.
    pub topic: Topic,
    /// The offset of the first message to return.
    pub from: u64,
    /// The largest number of messages to return.
    #[serde(default)]
    pub limit: Option<u64>,
    /// If set, only this thread's messages are returned.
    #[serde(default)]
    pub thread: Option<ThreadId>,
    /// Whether the hub waits for a message when there is none to return.
    #[serde(default)]
    pub wait: bool,
}

/// The position of a page of records in its topic, in reply to [`Read`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Page {
    /// The offset at which the page starts. If that is past the offset asked for, the messages
    /// between are gone.
    pub from: u64,
    /// The offset to read from next.
    pub next: u64,
    /// Whether the topic already had more messages after this page.
    pub more: bool,
}

impl Page {
    /// The messages that this reply to `read` skips because the hub no longer has them.
    pub fn gap(&self, read: &Read) -> Option<Gap> {
        if self.from <= read.from {
            return None;
        }
        Some(Gap {
            topic: read.topic.clone(),
            from: read.from,
            until: self.from,
        })
    }
}

/// Messages that a reader was due to get, and that the hub no longer has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// The topic that held the missing messages.
    pub topic: Topic,
    /// The offset of the first missing message.
    pub from: u64,
    /// The offset after the last missing message.
    pub until: u64,
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, from, until } = self;
        write!(
            f,
            "a gap: offsets {from} to {} of {topic} have expired or are gone",
            until - 1
        )
    }
}

/// Asks for a token with which any program can tail a topic as the caller.
#[derive(Debug, Serialize, Deserialize)]
pub struct CreateToken {
    /// The topic that the token gives access to.
    pub topic: Topic,
    /// How long the token stays valid.
    pub ttl: Millis,
}

/// A token for tailing one topic, in reply to [`CreateToken`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    /// The value for the `token` parameter of the [tail route](crate::frame::TAIL_ROUTE).
    pub token: String,
    /// When the token expires.
    pub expires: Millis,
    /// The hub's certificate authority as PEM, or `None` if the hub uses its operator's
    /// certificate.
    pub ca: Option<String>,
}

/// Asks which of `members` may read a topic that the caller may post to.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FilterReaders {
    /// The topic.
    pub topic: Topic,
    /// At most [`LIST_ITEMS`](crate::limits::LIST_ITEMS) members.
    pub members: Vec<Fingerprint>,
}

impl FilterReaders {
    /// Asks which of `members` may read `topic`.
    pub fn new(topic: Topic, members: Vec<Fingerprint>) -> Self {
        Self { topic, members }
    }
}
