//! Requests about mail: the contacts and mentions that are addressed to someone.
//!
//! Messages come attached to a reply as one record each, in the order that the reply gives.

use serde::{Deserialize, Serialize};

use super::Activity;
use super::SessionDetails;
use crate::{Address, Fingerprint, MessageId, Millis, Target, ThreadId, Topic};

/// Waits for new mail, which comes attached to the reply and stays unread.
///
/// The reply is the cursor to give as `from` in the next request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Arrivals {
    /// The cursor from the previous reply. Without one, the hub replies at once with the current
    /// cursor.
    #[serde(default)]
    pub from: Option<u64>,
}

/// Asks for the caller's mail, oldest first. It stays unread until it is [marked](Mark).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inbox {
    /// Whether to include mail that was already read.
    pub all: bool,
    /// If set, mail that is older than this age is left out.
    pub since: Option<Millis>,
    /// If set, only mail that came after this message is listed.
    pub after: Option<MessageId>,
    /// The largest number of messages to return.
    pub limit: Option<u64>,
    /// Whether the hub waits for mail when there is none to return.
    pub wait: bool,
}

/// The reply to a request for a list of messages.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Listed {
    /// Whether more messages follow those that are attached to this reply.
    pub more: bool,
}

/// Counts the caller's unread mail.
#[derive(Debug, Serialize, Deserialize)]
pub struct CountUnread {
    /// The messages to leave out of the count.
    #[serde(default)]
    pub besides: Vec<MessageId>,
}

/// Counts the unread mail of the caller and of each of its agents. An admin gets the counts of all
/// members.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListUnread {}

/// Marks some of the caller's mail as notified or read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mark {
    /// The messages to mark. The hub ignores those that are not the caller's mail.
    pub ids: Vec<MessageId>,
    /// The stage that the messages have reached, which is [`Stage::Notified`] or [`Stage::Read`].
    pub stage: Stage,
}

/// How far a message's delivery has come. Each stage includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// The message is on the hub's disk.
    Stored,
    /// The recipient was told that there is mail.
    Notified,
    /// The recipient fetched the whole message.
    Read,
    /// The recipient replied to the message.
    Answered,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Reports the caller's activity, and asks for the mail that the caller has not been notified of.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckIn {
    /// If set, this becomes the caller's activity.
    pub activity: Option<Activity>,
    /// Whether a person has just prompted the caller. A prompt ends any chain of wake-ups, and
    /// brings up the mail that was [held](super::Delivered::held).
    pub prompted: bool,
    /// If set along with the activity, these become the session's details.
    pub details: Option<Box<SessionDetails>>,
}

/// The state of the caller's mailbox, in reply to [`CheckIn`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct News {
    /// The oldest unread mail of which the caller has not been notified.
    pub fresh: Vec<MessageId>,
    /// How much mail is unread in all.
    pub unread: u64,
    /// How much of that waits for a person's prompt.
    pub held: u64,
    /// Whether some is held because agents have woken each other too often.
    pub is_chain_cut: bool,
    /// The caller's activity, as the hub now records it.
    pub activity: Activity,
}

/// Asks for one message by its id.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fetch {
    /// The id of the message to fetch.
    pub message: MessageId,
}

/// Asks for a message's receipts, which say how far its delivery has come.
#[derive(Debug, Serialize, Deserialize)]
pub struct Track {
    /// The id of the message to track.
    pub message: MessageId,
    /// If set, the hub replies only once the message has reached this stage.
    #[serde(default)]
    pub until: Option<Stage>,
}

/// How far the delivery of a message to one recipient has come.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Receipt {
    /// The recipient's address.
    pub recipient: Address,
    /// The fingerprint of the recipient's key.
    pub recipient_id: Fingerprint,
    /// The furthest stage that the message has reached with this recipient.
    pub state: Stage,
    /// When the recipient was notified of the message.
    pub notified_at: Option<Millis>,
    /// When the recipient read the message.
    pub read_at: Option<Millis>,
    /// When the recipient first replied to the message.
    pub answered_at: Option<Millis>,
    /// The id of the recipient's first reply.
    pub answer_id: Option<MessageId>,
    /// Whether the message wakes no one; see [`Delivered::held`](super::Delivered::held).
    pub held: bool,
}

/// Lists the mail that the caller has sent, newest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListSent {
    /// The largest number of message ids to return.
    pub limit: u64,
}

/// Asks for a thread's messages in every topic that the caller may read, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadThread {
    /// The task id that names the thread.
    pub thread: ThreadId,
    /// If set, only the messages after this one are listed.
    #[serde(default)]
    pub after: Option<MessageId>,
}

/// Searches for the messages that contain all the given words, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// The words that a message's body must contain, in any letter case.
    pub words: Vec<String>,
    /// If set, messages that are older than this age are left out.
    pub since: Option<Millis>,
    /// If set, only this author's messages are searched.
    pub from: Option<Target>,
    /// If set, only this topic is searched.
    pub topic: Option<Topic>,
    /// If set, only this thread is searched. With `thread` or `from`, `words` may be empty.
    pub thread: Option<ThreadId>,
    /// If set, only the messages that are older than this one are searched.
    pub before: Option<MessageId>,
    /// The largest number of messages to return.
    pub limit: Option<u64>,
}

/// Records that the caller has read a topic up to an offset.
///
/// [`Start::Resume`](super::Start::Resume) continues from there. The position never moves back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Advance {
    /// The topic that the caller has read.
    pub topic: Topic,
    /// The last offset that was read.
    pub up_to: u64,
}
