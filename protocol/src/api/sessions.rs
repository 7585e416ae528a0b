//! Requests about who is online.

use serde::{Deserialize, Serialize};

use crate::job::capability::{CONTACT, FOLLOW_UP, JOB, NEEDS_PROMPT, WAKEABLE};
use crate::{Address, Fingerprint, Millis, Name};

/// Puts the calling agent online for as long as this connection lasts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Register {
    /// The process that the session belongs to. Another anchor is refused while this one is online.
    pub anchor: Anchor,
    /// What peers can find it by.
    #[serde(default)]
    pub tags: Vec<Name>,
    /// What it [can do](crate::job::capability). An empty list restricts nothing.
    #[serde(default)]
    pub capabilities: Vec<Name>,
    /// The directory that it works in.
    pub cwd: String,
    /// Take the session from another anchor, with its tags, as the wormhole does.
    #[serde(default)]
    pub take_over: bool,
}

impl Register {
    /// A session with no tags, of an agent that takes contacts, jobs and their follow-ups.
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
        }
    }
}

/// A process, told apart from a later one with the same pid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// Its process id.
    pub pid: u32,
    /// When it started, in any form that stays the same while it lives.
    pub started: String,
}

/// Gives up this connection's share of the session.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unregister {}

/// Lists agents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Discover {
    /// Only those of this name.
    pub name: Option<Name>,
    /// Only those with this tag.
    pub tag: Option<Name>,
    /// Those that are offline too.
    pub all: bool,
}

/// An agent, and whether it is there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Presence {
    /// Its name and host.
    pub address: Address,
    /// Its fingerprint; none once its key is revoked.
    pub fingerprint: Option<Fingerprint>,
    /// Whether it has a session.
    pub online: bool,
    /// Now if it is online; else when it left, if it ever had a session.
    pub last_seen: Option<Millis>,
    /// Whether it is at work.
    pub activity: Activity,
    /// The tags of its latest session.
    pub tags: Vec<Name>,
    /// The capabilities of its latest session.
    pub capabilities: Vec<Name>,
    /// The directory of its latest session.
    pub cwd: Option<String>,
}

impl Presence {
    /// Whether it lists a [capability](crate::job::capability).
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities
            .iter()
            .any(|name| name.as_str() == capability)
    }

    /// Whether new mail starts a turn without a person. A worker takes only jobs, and each does.
    pub fn is_wakeable(&self) -> bool {
        let is_worker = self.can(JOB) && !self.can(CONTACT);
        self.online && (self.can(WAKEABLE) || is_worker)
    }

    /// Whether mail that is sent now will be seen only at its user's next prompt.
    pub fn waits_for_prompt(&self) -> bool {
        self.can(NEEDS_PROMPT) && !self.is_wakeable() && self.activity != Activity::Busy
    }
}

/// Whether an agent is in the middle of a turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// It waits for a prompt.
    Idle,
    /// It is working.
    Busy,
    /// Nothing reports on it.
    #[default]
    Unknown,
}

/// Waits out what is left of a peer's [grace](crate::limits::RETURN_GRACE), and says whether it
/// is online.
#[derive(Debug, Serialize, Deserialize)]
pub struct AwaitReturn {
    /// The peer.
    pub peer: Fingerprint,
}
