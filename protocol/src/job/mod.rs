//! A job: a private conversation in the log, plus a state that the hub guards.
//!
//! Every change of state is a signed message of one [`Step`] in the topic `job:<id>`.

pub mod approval;
mod brief;
pub mod code;
mod report;
mod usage;

use std::fmt;
use std::str::FromStr;

pub use brief::Brief;
pub use report::{Report, Status};
use serde::de::value::StrDeserializer;
use serde::{Deserialize, Serialize};
pub use usage::{OnLimit, Usage, Usd};

use crate::{
    Address, Code, Error, Fingerprint, Millis, Name, PublicKey, Result, Topic, hex_bytes,
    serde_as_text,
};

/// The type of the message by which the hub tells a requester that its job's owner is away.
pub const AWAY: &str = "job.away";

/// The capabilities that a session can list.
pub mod capability {
    /// The capability of an agent that reads plain messages.
    pub const CONTACT: &str = "contact";
    /// The capability of an agent that can take a job.
    pub const JOB: &str = "job";
    /// The capability of an agent that can continue a job after its first report.
    pub const FOLLOW_UP: &str = "follow-up";
    /// The capability of an agent for which new mail starts a turn without a person's prompt.
    ///
    /// It holds only as long as the connection that listed it.
    pub const WAKEABLE: &str = "wakeable";
    /// The capability of an agent that, once idle, sees new mail only at its user's next prompt.
    ///
    /// It holds only as long as the connection that listed it. [`WAKEABLE`] from another connection
    /// overrides it.
    pub const NEEDS_PROMPT: &str = "needs-prompt";

    /// Whether a capability says how mail reaches a session, and not what work it takes.
    pub fn is_about_reach(name: &crate::Name) -> bool {
        [WAKEABLE, NEEDS_PROMPT].contains(&name.as_str())
    }
}

/// The metadata keys of a job's messages.
pub mod meta {
    /// The brief's metadata key for the job's [`Assignee`](super::Assignee).
    pub const TARGET: &str = "target";
    /// The brief's metadata key for how long the job's owner may be offline, in milliseconds.
    pub const LEASE: &str = "lease";
    /// The brief's metadata key for a shorter lease, which holds once the owner's session has
    /// ended, as opposed to its link having fallen silent.
    pub const LEASE_ONCE_ENDED: &str = "lease_once_ended";
    /// The brief's metadata key for the name of an interactive agent, which the job is to open.
    pub const SESSION: &str = "session";
    /// The brief's metadata key for the most that the job may cost, in US dollars.
    pub const MAX_COST: &str = "max_cost";
    /// The brief's metadata key for what the job does [at a usage limit](super::OnLimit).
    pub const ON_LIMIT: &str = "on_limit";
    /// The report's metadata key that, if `true`, passes the job on at a usage limit.
    pub const PASSED: &str = "passed";
    /// The brief's metadata key for how long the job waits to be accepted, in milliseconds.
    pub const ACCEPT_WITHIN: &str = "accept_within";
    /// The brief's metadata key that, if `true`, has the job offered again when its owner is gone.
    pub const REOFFER: &str = "reoffer";
    /// The brief's metadata key for the directory to work in, on the owner's host.
    pub const CWD: &str = "cwd";
    /// The brief's metadata key for the requester's own directory.
    pub const ORIGIN: &str = "origin";
    /// The brief's metadata key for the id of the requester's repository.
    pub const REPOSITORY: &str = "repository";
    /// The brief's metadata key for the job's depth, which counts the workers' jobs that led to it.
    pub const DEPTH: &str = "depth";
    /// The report's metadata key for the [fence](super::Job::fence) that its author worked under.
    pub const FENCE: &str = "fence";
    /// The report's metadata key for the last [turn](super::Job::turn) that its author had seen.
    pub const TURN: &str = "turn";
    /// The report's metadata key for the [state](super::Report::state) in which it leaves its job.
    ///
    /// Without it, the report's text must be in the [fixed form](super::Report::decode).
    pub const STATE: &str = "state";
    /// The report's metadata key that, if `true`, says that the owner was stopped in mid-turn.
    ///
    /// A job that may be [offered again](REOFFER) then is, and the report does not end it.
    pub const INTERRUPTED: &str = "interrupted";
    /// The answer's metadata key for the [grant](crate::ownership::OwnerGrant) by which its author
    /// answers as the owner of a host.
    pub const OWNER_GRANT: &str = "owner_grant";
    /// A step's metadata key for the [links](crate::api::Ownership), as a JSON list, which show that
    /// its author and the requester are one person.
    pub const LINKS: &str = "links";
    /// The brief's metadata key that, if `true`, offers a job for a tag to other people's agents too.
    pub const EVERYONE: &str = "everyone";
    /// The brief's metadata key for the ids of the jobs that must complete first, with commas between.
    pub const AFTER: &str = "after";
}

hex_bytes!(
    /// A job's id, which its requester chooses at random.
    JobId, 6, "a job id"
);

impl JobId {
    /// The error for an answer in words to this job, while it waits for approval.
    pub fn waits_for_approval(self) -> crate::Error {
        crate::Code::Conflict
            .error(format!(
                "job {self} waits for approval, and has asked no question"
            ))
            .detail(crate::Detail::WaitsForApproval { job: self })
    }
    /// The topic that holds the job's conversation.
    pub fn topic(self) -> Topic {
        Topic::job(self)
    }

    /// The jobs that must complete before the one whose brief has this metadata.
    pub fn awaited_by(brief: &crate::Metadata) -> Result<Vec<Self>> {
        let list = brief.get(meta::AFTER).map_or("", String::as_str);
        list.split_terminator(',').map(str::parse).collect()
    }

    /// The id of the job that `topic` belongs to, if it is a job's topic.
    pub fn of(topic: &Topic) -> Option<Self> {
        topic.as_str().strip_prefix("job:")?.parse().ok()
    }
}

/// A job's current state, as the hub reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Job {
    /// The job's id.
    pub id: JobId,
    /// The state that the job is in.
    pub state: State,
    /// The first part of the task in the job's brief, or `(redacted)`.
    pub task: String,
    /// The address of the member who started the job.
    pub requester: Address,
    /// The fingerprint of the requester's key.
    pub requester_id: Fingerprint,
    /// The address of the agent that the job is for, or `tag:T` for any agent with the tag `T`.
    pub target: String,
    /// The address of the agent that accepted the job, if one has.
    pub owner: Option<Address>,
    /// The fingerprint of the owner's key.
    pub owner_id: Option<Fingerprint>,
    /// The job's fencing token, which rises at each acceptance, lapse and cancellation.
    ///
    /// The hub refuses a report that was written under an older fence.
    pub fence: u32,
    /// How many inputs the requester has given, the brief included.
    pub turn: u32,
    /// The report with the job's outcome or question, once the job is at a [stop
    /// point](State::is_stop_point).
    pub report: Option<Report>,
    /// The id of the question, or of the request for approval, that the job waits on. An answer
    /// can name it.
    #[serde(default)]
    pub request: Option<approval::RequestId>,
    /// The code that the job runs on, or null if it runs on whatever its owner has.
    #[serde(default)]
    pub base: Option<code::Base>,
    /// What the job has changed, once it has a report.
    #[serde(default)]
    pub changes: Option<code::Changes>,
    /// The jobs that must complete before this one starts.
    #[serde(default)]
    pub after: Vec<JobId>,
    /// Those of them that have not completed yet.
    #[serde(default)]
    pub waits_for: Vec<JobId>,
    /// The tokens and the cost of all its turns and owners so far.
    #[serde(default)]
    pub usage: Usage,
    /// Since when its owner has been offline, while the job waits for that owner.
    #[serde(default)]
    pub away_since: Option<Millis>,
    /// Until when its owner waits for a usage limit to be reset.
    #[serde(default)]
    pub paused_until: Option<Millis>,
    /// The offsets of reports that came too late to count.
    pub late: Vec<u64>,
    /// When the job was started.
    pub created: Millis,
    /// When the job last changed. Each change has a later time than the one before.
    pub updated: Millis,
}

/// The state of a job. The names are those of the A2A protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// No agent has accepted the job yet.
    Submitted,
    /// The job's owner is working on it.
    Working,
    /// The job's owner has asked a question, and waits for the answer.
    InputRequired,
    /// The job's owner has reported that the task is done.
    Completed,
    /// The job's task could not be done.
    Failed,
    /// The job's requester stopped it.
    Canceled,
    /// Every agent that the job was offered to turned it down.
    Rejected,
}

impl State {
    /// Whether the requester must act next, because the job has ended or its owner has asked a
    /// question.
    pub fn is_stop_point(self) -> bool {
        !matches!(self, Self::Submitted | Self::Working)
    }

    /// Whether a job in this state has not ended yet.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Submitted | Self::Working | Self::InputRequired)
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
    /// The requester adds to the job, or asks for rework.
    #[serde(rename = "job.send")]
    Send,
    /// The requester answers the owner's question.
    #[serde(rename = "job.respond")]
    Respond,
    /// The requester stops the job's current turn.
    #[serde(rename = "job.cancel")]
    Cancel,
    /// An agent accepts the job, and becomes its owner.
    #[serde(rename = "job.accept")]
    Accept,
    /// An agent turns the job down, and gives its reason.
    #[serde(rename = "job.reject")]
    Reject,
    /// The job's owner gives a [`Report`].
    #[serde(rename = "job.report")]
    Report,
    /// The hub offers the job to agents.
    #[serde(rename = "job.offer")]
    Offer,
    /// The hub ends the job, because no agent accepted it or its owner is gone.
    #[serde(rename = "job.lapse")]
    Lapse,
}

impl Step {
    /// The step that a message of type `msg_type` stands for, if there is one.
    pub fn of(msg_type: &str) -> Option<Self> {
        let deserializer = StrDeserializer::<serde::de::value::Error>::new(msg_type);
        Self::deserialize(deserializer).ok()
    }

    /// Whether this step gives the job's owner something to do, and so counts as a turn.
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
    /// The job is for the agent with exactly this key.
    Key(PublicKey),
    /// The job is for the first agent with this tag that accepts it.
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
        let parsed = match text.strip_prefix("tag:") {
            Some(tag) => tag.parse().map(Self::Tag),
            None => text.parse().map(Self::Key),
        };
        parsed.map_err(|_| Code::Invalid.error("a job's target is a public key or tag:T"))
    }
}

serde_as_text!(Assignee);
