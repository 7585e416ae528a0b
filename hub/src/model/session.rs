//! An agent's session. The agent is online while at least one connection is registered in it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use termlink_protocol::api::SessionDetails;
use termlink_protocol::api::{Activity, Anchor};
use termlink_protocol::{Millis, Name};

/// An agent's present or last session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Session {
    /// The process that the session belongs to.
    pub(crate) anchor: Anchor,
    pub(crate) activity: Activity,
    #[serde(default)]
    pub(crate) details: SessionDetails,
    /// The connections that hold the session, on any hub of the cluster.
    #[serde(rename = "seats")]
    pub(crate) registrations: BTreeSet<RegistrationId>,
    /// When a registration last ended.
    pub(crate) left: Millis,
    /// Whether that connection was closed, as it is when a process ends. One that only falls
    /// silent usually belongs to a laptop that sleeps.
    #[serde(default)]
    pub(crate) was_closed: bool,
    /// What each registration has said about how mail reaches the agent.
    #[serde(default)]
    pub(crate) reach: Vec<(RegistrationId, Name)>,
}

impl Session {
    /// A session that no connection holds yet.
    pub(crate) fn new(anchor: Anchor, activity: Activity) -> Self {
        Self {
            anchor,
            activity,
            registrations: BTreeSet::new(),
            left: 0,
            was_closed: false,
            details: SessionDetails::default(),
            reach: Vec::new(),
        }
    }

    pub(crate) fn is_online(&self) -> bool {
        !self.registrations.is_empty()
    }

    /// Adds a connection, with the ways in which mail reaches the agent through it.
    pub(crate) fn register(&mut self, id: RegistrationId, reach: &[Name]) {
        self.registrations.insert(id);
        self.left = 0;

        self.reach
            .retain(|(other, _)| self.registrations.contains(other));
        for capability in reach {
            self.reach.push((id, capability.clone()));
        }
    }

    /// The ways in which mail reaches the agent through the connections that are still there.
    pub(crate) fn present_reach(&self) -> BTreeSet<Name> {
        self.reach
            .iter()
            .filter(|(id, _)| self.registrations.contains(id))
            .map(|(_, capability)| capability.clone())
            .collect()
    }
}

/// The id of a hub's term, and a random number for one connection in that term.
pub(crate) type RegistrationId = (u64, u64);
