//! A job: a private conversation in the log, plus a state that the hub guards.
//!
//! Every change of state is a signed message of one [`Step`] in the topic `job:<id>`.

mod brief;
mod report;

use std::fmt;
use std::str::FromStr;

pub use brief::Brief;
pub use report::{Report, Status};
use serde::{Deserialize, Serialize};

use crate::{
    Address, Code, Error, Fingerprint, Millis, Name, PublicKey, Result, Topic, hex_bytes,
    serde_as_text,
};

/// The capabilities that a session can list.
pub mod capability {
    /// It reads plain messages.
    pub const CONTACT: &str = "contact";
    /// It can take a job.
    pub const JOB: &str = "job";
    /// It can go on with a job after its first report.
    pub const FOLLOW_UP: &str = "follow-up";
    /// New mail starts a turn without a person. It holds only while the connection that listed it.
    pub const WAKEABLE: &str = "wakeable";
    /// Once idle, it sees new mail only at its user's next prompt. It holds only while the
    /// connection that listed it, and [`WAKEABLE`] from another connection outweighs it.
    pub const NEEDS_PROMPT: &str = "needs-prompt";

    /// Whether a capability says how mail reaches a session, and not what work it takes.
    pub fn is_about_reach(name: &crate::Name) -> bool {
        [WAKEABLE, NEEDS_PROMPT].contains(&name.as_str())
    }
}

/// The metadata keys of a job's messages.
pub mod meta {
    /// In the brief: the [`Assignee`](super::Assignee).
    pub const TARGET: &str = "target";
    /// In the brief: how long the owner may be gone, in milliseconds.
    pub const LEASE: &str = "lease";
    /// In the brief: how long the job waits to be taken, in milliseconds.
    pub const ACCEPT_WITHIN: &str = "accept_within";
    /// In the brief, as `true`: offer the job again if its owner is gone.
    pub const REOFFER: &str = "reoffer";
    /// In the brief: the directory to work in, on the owner's host.
    pub const CWD: &str = "cwd";
    /// In the brief: the requester's own directory.
    pub const ORIGIN: &str = "origin";
    /// In the brief: the id of the requester's repository.
    pub const REPOSITORY: &str = "repository";
    /// In the brief: how many workers' jobs this one comes from.
    pub const DEPTH: &str = "depth";
    /// In a report: the [fence](super::Job::fence) that its author worked under.
    pub const FENCE: &str = "fence";
    /// In a report: the last [turn](super::Job::turn) that its author had seen.
    pub const TURN: &str = "turn";
}

hex_bytes!(
    /// A job's id, which its requester chooses at random.
    JobId, 6, "a job id"
);

impl JobId {
    /// The topic that holds the job's conversation.
    pub fn topic(self) -> Topic {
        Topic::job(self)
    }

    /// The job whose topic this is.
    pub fn of(topic: &Topic) -> Option<Self> {
        topic.as_str().strip_prefix("job:")?.parse().ok()
    }
}

/// A job as the hub has it now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    /// Its id.
    pub id: JobId,
    /// Where it stands.
    pub state: State,
    /// The start of its task.
    pub task: String,
    /// Who asked for it.
    pub requester: Address,
    /// Their fingerprint.
    pub requester_id: Fingerprint,
    /// Whom it is for: an address, or `tag:T`.
    pub target: String,
    /// Who accepted it.
    pub owner: Option<Address>,
    /// Their fingerprint.
    pub owner_id: Option<Fingerprint>,
    /// Rises whenever work in hand loses its standing: at each acceptance, lapse and cancellation.
    pub fence: u32,
    /// How many inputs the requester has given, the brief included.
    pub turn: u32,
    /// The outcome, or the question, at a stop point.
    pub report: Option<Report>,
    /// The offsets of reports that came too late to count.
    pub late: Vec<u64>,
    /// When it was started.
    pub created: Millis,
    /// When it last changed. Each change has a later time than the one before.
    pub updated: Millis,
}

/// The states of the A2A protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// No one has accepted it yet.
    Submitted,
    /// Its owner is at it.
    Working,
    /// Its owner has asked a question.
    InputRequired,
    /// It is done.
    Completed,
    /// It could not be done.
    Failed,
    /// Its requester stopped it.
    Canceled,
    /// Those it was offered to turned it down.
    Rejected,
}

impl State {
    /// Whether it is the requester's move: a question, or an end.
    pub fn is_stop_point(self) -> bool {
        !matches!(self, Self::Submitted | Self::Working)
    }

    /// Whether it has yet to end.
    pub fn is_active(self) -> bool {
        !self.is_stop_point() || self == Self::InputRequired
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What a message in a job's topic does. Its JSON form is the message's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    /// The requester starts the job, with a [`Brief`].
    #[serde(rename = "job.brief")]
    Brief,
    /// The requester adds to it, or asks for rework.
    #[serde(rename = "job.send")]
    Send,
    /// The requester answers a question.
    #[serde(rename = "job.respond")]
    Respond,
    /// The requester stops the present turn.
    #[serde(rename = "job.cancel")]
    Cancel,
    /// An agent takes it.
    #[serde(rename = "job.accept")]
    Accept,
    /// An agent turns it down, with its reason.
    #[serde(rename = "job.reject")]
    Reject,
    /// The owner gives a [`Report`].
    #[serde(rename = "job.report")]
    Report,
    /// The hub offers it to agents.
    #[serde(rename = "job.offer")]
    Offer,
    /// The hub ends it, since no one took it or its owner is gone.
    #[serde(rename = "job.lapse")]
    Lapse,
}

impl Step {
    /// The step that a message of this type is.
    pub fn of(msg_type: &str) -> Option<Self> {
        Self::deserialize(
            serde::de::value::StrDeserializer::<serde::de::value::Error>::new(msg_type),
        )
        .ok()
    }

    /// Whether it gives the owner something to do, and so counts as a turn.
    pub fn is_input(self) -> bool {
        matches!(self, Self::Brief | Self::Send | Self::Respond)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Whom a job is for, as its requester signs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Assignee {
    /// Exactly this key.
    Key(PublicKey),
    /// The first agent with this tag to accept.
    Tag(Name),
}

impl fmt::Display for Assignee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Key(key) => key.fmt(f),
            Self::Tag(tag) => write!(f, "tag:{tag}"),
        }
    }
}

impl FromStr for Assignee {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parsed = text.strip_prefix("tag:").map_or_else(
            || text.parse().map(Self::Key),
            |tag| tag.parse().map(Self::Tag),
        );
        parsed.map_err(|_| Code::Invalid.error("a job's target is a public key or tag:T"))
    }
}

serde_as_text!(Assignee);
