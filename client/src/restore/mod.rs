//! Staying right across a restore of the hub, after which ids and offsets are used again.
//!
//! This file dates each request, and `shown` remembers what was read.

pub(crate) mod shown;
pub(crate) mod shown_log;

use crate::Client;
use crate::transport::epoch::AsOf;

impl Client {
    /// The id of the hub's history as this client last met it. A restore changes it.
    ///
    /// After a restore, offsets and message ids are used again. A request that names a message
    /// which the restore has lost fails with [`Code::Conflict`](crate::Code::Conflict).
    pub fn epoch(&self) -> String {
        self.inner.driver.epoch().to_string()
    }

    /// A handle whose requests mean ids and offsets as they were at `as_of`.
    pub(crate) fn as_of(&self, as_of: AsOf) -> Self {
        Self {
            as_of: Some(as_of),
            ..self.clone()
        }
    }

    /// The point in the hub's history from which a request takes its ids and offsets.
    pub(crate) fn origin_of_request(&self) -> AsOf {
        let now = || self.inner.driver.now();
        self.as_of.clone().unwrap_or_else(now)
    }
}
