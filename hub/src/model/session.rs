//! A session.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use termlink_protocol::api::{Activity, Anchor};
use termlink_protocol::{Millis, Name};

/// An agent's present or last session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Session {
    pub(crate) anchor: Anchor,
    pub(crate) activity: Activity,
    /// None once it is over.
    pub(crate) seats: BTreeSet<Place>,
    /// When a seat was last given up.
    pub(crate) left: Millis,
    /// What each seat has said about how mail reaches the agent.
    #[serde(default)]
    pub(crate) reach: Vec<(Place, Name)>,
}

/// A hub's term, and a connection there.
pub(crate) type Place = (u64, u64);
