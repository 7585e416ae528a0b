//! Listing handoff notes, and erasing their old versions.

use termlink_protocol::api::{NotePage, PageNotes, PruneNotes, PrunedNotes};
use termlink_protocol::{Code, Result};

use super::Principal;
use super::retention::Sweep;
use crate::Hub;

impl Principal {
    pub(crate) async fn page_notes(&self, _: PageNotes) -> Result<NotePage> {
        Err(Code::Other.error("to be built"))
    }

    pub(crate) async fn prune_notes(&self, _: PruneNotes) -> Result<PrunedNotes> {
        Err(Code::Other.error("to be built"))
    }
}

impl Hub {
    pub(super) async fn expire_notes(&self, _: &Sweep) -> Result<bool> {
        Ok(false)
    }
}
