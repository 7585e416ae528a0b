//! How long to wait for a hub.

use std::time::Duration;

use tokio::time::Instant;

/// How long to wait for a hub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    /// Wait this long for each request, and without limit for one that waits for something to
    /// happen. The default is 15 seconds.
    PerRequest(Duration),
    /// Wait until this moment, for everything.
    Until(Instant),
}

impl Timeout {
    /// When a request that starts now must end; none if that is too far off to tell.
    pub(crate) fn deadline(self) -> Option<Instant> {
        match self {
            Self::PerRequest(limit) => Instant::now().checked_add(limit),
            Self::Until(deadline) => Some(deadline),
        }
    }
}

impl Default for Timeout {
    fn default() -> Self {
        Self::PerRequest(Duration::from_secs(15))
    }
}
