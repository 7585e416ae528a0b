//! The hub's history as clients see it: its epoch, and what a restore has done to it.

use termlink_protocol::api::{CheckHistory, HistoryCheck};
use termlink_protocol::frame::{Greeting, Hello, HubLimits};
use termlink_protocol::{Code, Identity, Result, VERSION};

use super::Principal;
use crate::Hub;
use crate::util::now;

impl Hub {
    /// The first reply on a connection, whose key is that of `identity` or is not enrolled.
    pub(crate) fn hello(&self, identity: Option<Identity>) -> Hello {
        let greeting = Greeting {
            protocol: VERSION,
            epoch: self.epoch.clone(),
            time: now(),
            identity,
        };

        let own = &self.options.limits;
        let mut limits = HubLimits::default();
        limits.body = own.body;
        limits.metadata = own.metadata;
        limits.batch = own.batch;
        limits.frame = own.frame;
        limits.rate = own.rate;

        Hello::new(greeting, limits)
    }
}

impl Principal {
    pub(crate) async fn check_history(&self, _: CheckHistory) -> Result<HistoryCheck> {
        Err(Code::Other.error("to be built"))
    }
}
