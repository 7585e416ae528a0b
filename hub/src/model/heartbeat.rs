//! How a running hub shows the other hubs of its cluster that it is alive.

use serde::{Deserialize, Serialize};
use termlink_protocol::Endpoint;

/// What a running hub writes to the store every few seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Heartbeat {
    /// Rises with each beat. The others watch it change, so no two clocks are ever compared.
    pub(crate) count: u64,
    /// Where clients reach that hub.
    pub(crate) endpoints: Vec<Endpoint>,
}
