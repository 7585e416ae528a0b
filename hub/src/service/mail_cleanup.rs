//! Deleting what the hub has noted about mail that has expired.

use termlink_protocol::Result;

use super::retention::Sweep;
use crate::Hub;

impl Hub {
    pub(super) async fn forget_expired_mail(&self, _: &Sweep) -> Result<bool> {
        Ok(false)
    }
}
