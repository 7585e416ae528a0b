//! Requests about who is online.

use serde::{Deserialize, Serialize};

use crate::dialog::WaitingFor;
use crate::job::capability::{CONTACT, FOLLOW_UP, JOB, NEEDS_PROMPT, WAKEABLE};
use crate::{Address, Fingerprint, Millis, Name};

/// Puts the calling agent online for as long as this connection lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Register {
    /// The process that the session belongs to. Another anchor is refused while this one is online.
    pub anchor: Anchor,
    /// The tags by which peers can find the agent.
    #[serde(default)]
    pub tags: Vec<Name>,
    /// The agent's [capabilities](crate::job::capability). An empty list restricts nothing.
    #[serde(default)]
    pub capabilities: Vec<Name>,
    /// The directory that the agent works in.
    pub cwd: String,
    /// Whether to take the session and its tags from another anchor, as the wormhole does.
    #[serde(default)]
    pub take_over: bool,
    /// Whether it only shares the session of the anchor's process, as a harness does that a worker
    /// runs. What that process has said of the agent then stays, whichever reconnects first.
    #[serde(default)]
    pub shares: bool,
    /// The clones in which the agent can take a job's code.
    #[serde(default)]
    pub projects: Vec<Project>,
}

impl Register {
    /// Makes the request for an agent that has no tags and takes contacts, jobs and follow-ups.
    pub fn new(anchor: Anchor, cwd: impl Into<String>) -> Self {
        let capabilities = [CONTACT, JOB, FOLLOW_UP]
            .iter()
            .flat_map(|name| name.parse())
            .collect();
        Self {
            anchor,
            tags: Vec::new(),
            capabilities,
            cwd: cwd.into(),
            take_over: false,
            shares: false,
            projects: Vec::new(),
        }
    }
}

/// A clone of a repository.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct Project {
    /// The name of its folder.
    pub name: String,
    /// The ids by which the repository is known, the usual one first.
    pub ids: Vec<String>,
}

impl Project {
    /// Whether `project` is its name or one of its ids.
    pub fn is(&self, project: &str) -> bool {
        self.name == project || self.ids.iter().any(|id| id == project)
    }
}

/// The process that a session belongs to. Its start time tells it from a later process with the
/// same pid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// The operating system's id for the process.
    pub pid: u32,
    /// When the process started, in any form that stays the same while it lives.
    pub started: String,
}

/// Takes this connection out of the agent's session. The agent stays online while another
/// connection is registered.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unregister {}

/// Lists the hub's agents, by default only those that are online.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Discover {
    /// If set, only the agents with this name are listed.
    pub name: Option<Name>,
    /// If set, only the agents with this tag are listed.
    pub tag: Option<Name>,
    /// Whether to list the agents that are offline too.
    pub all: bool,
    /// If set, each agent is listed with whether it [has](Presence::has_project) this project.
    pub project: Option<String>,
}

/// Asks for a page of what [`Discover`] lists, in no particular order.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageAgents {
    /// Which agents to list.
    #[serde(flatten)]
    pub filter: Discover,
    /// The [`next`](super::Paged::next) of the page before.
    pub after: Option<String>,
}

/// An agent as [`Discover`] lists it, with its latest session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    /// The agent's name and host.
    pub address: Address,
    /// The fingerprint of the agent's key, or `None` once that key is revoked.
    pub fingerprint: Option<Fingerprint>,
    /// Whether the agent has a session now.
    pub online: bool,
    /// When the agent was last online, or `None` if it never had a session.
    pub last_seen: Option<Millis>,
    /// Whether the agent is in the middle of a turn.
    pub activity: Activity,
    /// The tags of the agent's latest session.
    pub tags: Vec<Name>,
    /// The capabilities of the agent's latest session.
    pub capabilities: Vec<Name>,
    /// The working directory of the agent's latest session. Only its own person is told.
    pub cwd: Option<String>,
    /// The topmost host of the person whose agent it is.
    pub person: Address,
    /// Whether that is the caller's person.
    pub mine: bool,
    /// Whether a group means it for the caller: it is the caller's own, or that of its inviter.
    pub in_groups: bool,
    /// Its projects. Only its own person is told.
    pub projects: Vec<Project>,
    /// Whether it has the project that was asked about.
    pub has_project: bool,
    /// Whether its session waits for its person.
    pub is_waiting: bool,
    /// What its session is doing. Only its own person is told.
    pub details: SessionDetails,
}

/// What a session says of itself, for its person's eyes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
pub struct SessionDetails {
    /// What it waits for, if it waits for its person.
    pub waiting_for: Option<WaitingFor>,
    /// Since when it has been waiting, busy or idle.
    pub since: Option<Millis>,
    /// The git branch in its directory.
    pub branch: Option<String>,
    /// The start of its model's last message.
    pub last_said: Option<String>,
}

impl Presence {
    /// Whether the agent lists a [capability](crate::job::capability).
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities
            .iter()
            .any(|name| name.as_str() == capability)
    }

    /// Whether the agent is a worker, which takes jobs and no other mail.
    pub fn is_worker(&self) -> bool {
        self.can(JOB) && !self.can(CONTACT)
    }

    /// Whether new mail starts a turn of this agent without a person's prompt.
    ///
    /// A worker is wakeable because it takes only jobs, and each job starts a turn.
    pub fn is_wakeable(&self) -> bool {
        self.online && (self.can(WAKEABLE) || self.is_worker())
    }

    /// Whether the agent will see mail that is sent now only at its user's next prompt.
    pub fn waits_for_prompt(&self) -> bool {
        self.can(NEEDS_PROMPT) && !self.is_wakeable() && self.activity != Activity::Busy
    }
}

/// Whether an agent is in the middle of a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// The agent is waiting for a prompt.
    Idle,
    /// The agent is working on a turn.
    Busy,
    /// Nothing reports the agent's activity to the hub.
    #[default]
    Unknown,
}

/// Waits for a peer that has just gone offline to return. The reply says whether it is online.
///
/// The wait ends at the latest with the peer's [grace period](crate::limits::RETURN_GRACE).
#[derive(Debug, Serialize, Deserialize)]
pub struct AwaitReturn {
    /// The fingerprint of the peer to wait for.
    pub peer: Fingerprint,
}
