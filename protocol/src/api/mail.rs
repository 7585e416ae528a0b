//! Requests about mail: the contacts and mentions that are addressed to someone.
//!
//! Messages come attached to a reply as one record each, in the order that the reply gives.

use serde::{Deserialize, Serialize};

use super::Activity;
use crate::{Address, Fingerprint, MessageId, Millis, Target, ThreadId, Topic};

/// Waits for mail, which comes attached to the reply and stays unread. The reply is the `from`
/// of the next request.
#[derive(Debug, Serialize, Deserialize)]
pub struct Arrivals {
    /// Where to go on. Without it, the hub answers at once with the present end.
    #[serde(default)]
    pub from: Option<u64>,
}

/// Asks for the caller's mail, oldest first. It stays unread until it is [marked](Mark).
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Inbox {
    /// Mail that was read too.
    pub all: bool,
    /// Only mail no older than this.
    pub since: Option<Millis>,
    /// Only mail that came after this message.
    pub after: Option<MessageId>,
    /// The most messages wanted.
    pub limit: Option<u64>,
    /// If there is none, answer only when there is.
    pub wait: bool,
}

/// The reply to a request for a list of messages.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Listed {
    /// Whether the list goes on after those that are attached.
    pub more: bool,
}

/// Counts the caller's unread mail.
#[derive(Debug, Serialize, Deserialize)]
pub struct CountUnread {
    /// Messages to leave out.
    #[serde(default)]
    pub besides: Vec<MessageId>,
}

/// Counts the unread mail of the caller and its agents; for an admin, of all members.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListUnread {}

/// Tells the hub how far mail has come.
#[derive(Debug, Serialize, Deserialize)]
pub struct Mark {
    /// The messages. Those that are not the caller's mail are passed over.
    pub ids: Vec<MessageId>,
    /// [`Stage::Notified`] or [`Stage::Read`].
    pub stage: Stage,
}

/// How far a message has come. Each stage includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It is on the hub's disk.
    Stored,
    /// Its recipient was told that there is mail.
    Notified,
    /// Its recipient fetched it whole.
    Read,
    /// Its recipient replied to it.
    Answered,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// Asks what the caller has not been told of, and says what the caller is doing.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckIn {
    /// What it is doing from now on.
    pub activity: Option<Activity>,
    /// Whether a person has just addressed it. That ends any chain of wake-ups, and brings up
    /// the mail that was [held](super::Delivered::held).
    pub prompted: bool,
}

/// The reply to [`CheckIn`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct News {
    /// The oldest unread mail of which the caller has not been notified.
    pub fresh: Vec<MessageId>,
    /// How much mail is unread in all.
    pub unread: u64,
    /// What the hub takes the caller to be doing.
    pub activity: Activity,
}

/// Asks for one message.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fetch {
    /// Its id.
    pub message: MessageId,
}

/// Asks how far a message has come.
#[derive(Debug, Serialize, Deserialize)]
pub struct Track {
    /// Its id.
    pub message: MessageId,
    /// Answer only once it has come so far.
    #[serde(default)]
    pub until: Option<Stage>,
}

/// How far a message has come with one recipient.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    /// The recipient.
    pub recipient: Address,
    /// Its fingerprint.
    pub recipient_id: Fingerprint,
    /// The furthest stage.
    pub state: Stage,
    /// When it was told of the message.
    pub notified_at: Option<Millis>,
    /// When it read it.
    pub read_at: Option<Millis>,
    /// When it first replied.
    pub answered_at: Option<Millis>,
    /// That reply.
    pub answer_id: Option<MessageId>,
    /// Whether the message wakes no one; see [`Delivered::held`](super::Delivered::held).
    pub held: bool,
}

/// Lists the mail that the caller has sent, newest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListSent {
    /// The most wanted.
    pub limit: u64,
}

/// Asks for a thread's messages in every topic that the caller may read, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReadThread {
    /// The task id.
    pub thread: ThreadId,
    /// Only those after this one.
    #[serde(default)]
    pub after: Option<MessageId>,
}

/// Asks for the messages that hold every word, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Search {
    /// What the body must hold, in any letter case.
    pub words: Vec<String>,
    /// Only messages no older than this.
    pub since: Option<Millis>,
    /// Only this author's.
    pub from: Option<Target>,
    /// Only this topic's.
    pub topic: Option<Topic>,
    /// Only this thread's. With this or `from`, there need be no words.
    pub thread: Option<ThreadId>,
    /// Only those older than this one.
    pub before: Option<MessageId>,
    /// The most wanted.
    pub limit: Option<u64>,
}

/// Notes that the caller has read a topic up to an offset, which is where
/// [`Start::Resume`](super::Start::Resume) goes on. It never moves back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Advance {
    /// The topic.
    pub topic: Topic,
    /// The last offset that was read.
    pub up_to: u64,
}
