//! Requests about topics and their messages.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::name::quoted;
use crate::{Address, Code, Error, Fingerprint, MessageId, Millis, Result, ThreadId, Topic};

/// Makes a topic, and says whether it is new. One that exists is left as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CreateTopic {
    /// Its name.
    pub topic: Topic,
    /// How it is set up.
    #[serde(flatten)]
    pub settings: TopicSettings,
}

/// What the maker of a topic chooses.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TopicSettings {
    /// What it is for.
    pub description: String,
    /// Whether it is closed to members who were not let in.
    pub private: bool,
    /// How much of it must be kept.
    pub retention: Retention,
}

/// How much of a topic the hub must keep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Retention {
    /// All of it.
    #[default]
    Forever,
    /// The messages of the last so many days.
    Days(u32),
    /// The last so many messages.
    Messages(u64),
    /// The last message.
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
        let parsed = match lower.split_once(':').ok_or(lower.as_str()) {
            Ok(("days", n)) => n.parse().ok().filter(|&n| n > 0).map(Self::Days),
            Ok(("messages", n)) => n.parse().ok().filter(|&n| n > 0).map(Self::Messages),
            Err("forever") => Some(Self::Forever),
            Err("latest") => Some(Self::Latest),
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

/// Changes a topic's settings, and returns it. For its maker, or an admin.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetTopic {
    /// The topic.
    pub topic: Topic,
    /// What it is for from now on.
    #[serde(default)]
    pub description: Option<String>,
    /// How much of it is kept from now on.
    #[serde(default)]
    pub retention: Option<Retention>,
}

/// Removes a topic with its messages. For its maker, or an admin. A topic that takes its name
/// goes on from its last offset.
#[derive(Debug, Serialize, Deserialize)]
pub struct DeleteTopic {
    /// The topic.
    pub topic: Topic,
}

/// Sets what someone may do in a topic. For its maker, and on an open topic for admins.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetRight {
    /// The topic.
    pub topic: Topic,
    /// Who.
    pub target: crate::Target,
    /// What they may do from now on.
    pub right: Right,
}

/// What someone may do in a topic. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Right {
    /// Nothing.
    None,
    /// Read.
    Read,
    /// Post.
    Write,
}

/// Someone whose right in a topic was set.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Access {
    /// Its fingerprint.
    pub sender_id: Fingerprint,
    /// Its name.
    pub sender: Address,
    /// What it may do.
    pub right: Right,
}

/// Lists the topics that the caller can see.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListTopics {}

/// A topic in a list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopicSummary {
    /// Its name.
    pub name: Topic,
    /// How many messages it holds.
    pub count: u64,
    /// The offset of the first one. Those before it have expired.
    pub first_offset: u64,
    /// The offset of the last one.
    pub latest_offset: Option<u64>,
    /// How it is set up.
    #[serde(flatten)]
    pub settings: TopicSettings,
}

/// Asks about one topic.
#[derive(Debug, Serialize, Deserialize)]
pub struct Describe {
    /// The topic.
    pub topic: Topic,
}

/// The reply to [`Describe`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TopicInfo {
    /// Its name, size and settings.
    #[serde(flatten)]
    pub summary: TopicSummary,
    /// Those whose rights were set.
    pub access: Vec<Access>,
    /// Who has posted.
    pub senders: Vec<Sender>,
    /// Who has read how far.
    pub receipts: Vec<ReadMark>,
}

/// One author's share of a topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sender {
    /// Its fingerprint.
    pub sender_id: Fingerprint,
    /// Its name.
    pub sender: Address,
    /// How many messages it has posted, expired ones too.
    pub posts: u64,
}

/// How far one reader has come in a topic.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadMark {
    /// Its fingerprint.
    pub sender_id: Fingerprint,
    /// Its name.
    pub sender: Address,
    /// The last offset that it has read.
    pub up_to: u64,
}

/// Has the hub check the invariants on a topic's stored records.
#[derive(Debug, Serialize, Deserialize)]
pub struct Verify {
    /// The topic.
    pub topic: Topic,
}

/// Stores the attached batch. Posts on one connection are stored in the order sent.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Post {
    /// On a direct topic: refuse it if the other side is offline.
    pub if_online: bool,
}

/// The hub's word that a message is on its disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivered {
    /// Where it is.
    pub topic: Topic,
    /// Its offset; for a batch, that of the last message.
    pub offset: u64,
    /// When it was stored.
    pub ts: Millis,
    /// Whether it had been stored before, under the same batch id.
    pub duplicate: bool,
    /// Whether it is kept without waking anyone, because it ends too long a
    /// [chain of wake-ups](crate::limits::WAKE_HOPS).
    #[serde(default)]
    pub held: bool,
}

impl Delivered {
    /// The message's id.
    pub fn id(&self) -> MessageId {
        MessageId::new(&self.topic, self.offset)
    }
}

/// Stores the attached [redaction record](crate::Draft::redaction), and erases the body that it
/// names from the disk. For that message's author, or an admin.
#[derive(Debug, Serialize, Deserialize)]
pub struct Redact {}

/// Asks the hub to sign a topic's present ends.
#[derive(Debug, Serialize, Deserialize)]
pub struct SealTopic {
    /// The topic.
    pub topic: Topic,
}

/// Asks for the offset at which to start reading.
#[derive(Debug, Serialize, Deserialize)]
pub struct Locate {
    /// The topic.
    pub topic: Topic,
    /// The place.
    pub start: Start,
    /// With [`Start::Last`], count only this thread's messages.
    #[serde(default)]
    pub thread: Option<ThreadId>,
}

/// A place in a topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    /// This offset.
    Offset(u64),
    /// So many messages before the end; 0 is the end itself.
    Last(u64),
    /// The first message no older than this, by the hub's clock.
    Within(Millis),
    /// Just after what the caller last [said that it has read](super::Advance).
    Resume,
}

/// Asks for a page of records, which come attached to the reply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Read {
    /// The topic.
    pub topic: Topic,
    /// The first offset wanted.
    pub from: u64,
    /// The most messages wanted.
    #[serde(default)]
    pub limit: Option<u64>,
    /// Only this thread's messages.
    #[serde(default)]
    pub thread: Option<ThreadId>,
    /// If there are none yet, answer only when there are.
    #[serde(default)]
    pub wait: bool,
}

/// The reply to [`Read`].
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Page {
    /// Where it starts. If that is past the offset asked for, the messages between are gone.
    pub from: u64,
    /// The offset to read from next.
    pub next: u64,
    /// Whether more messages were already there.
    pub more: bool,
}

/// Messages that a reader was due to get, and that the hub no longer has.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    /// Their topic.
    pub topic: Topic,
    /// The first of them.
    pub from: u64,
    /// The offset after the last.
    pub until: u64,
}

impl Page {
    /// What this answer to `read` has skipped.
    pub fn gap(&self, read: &Read) -> Option<Gap> {
        let gap = || Gap {
            topic: read.topic.clone(),
            from: read.from,
            until: self.from,
        };
        (self.from > read.from).then(gap)
    }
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
    /// The topic.
    pub topic: Topic,
    /// How long it lasts.
    pub ttl: Millis,
}

/// The reply to [`CreateToken`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Token {
    /// The `token` parameter of the tail route.
    pub token: String,
    /// When it stops working.
    pub expires: Millis,
    /// The hub's certificate authority as PEM, unless it uses the operator's certificate.
    pub ca: Option<String>,
}
