//! An invite.

use serde::{Deserialize, Serialize};
use termlink_protocol::api::OpenInvite;
use termlink_protocol::{Fingerprint, Hash};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InviteRecord {
    pub(crate) digest: Hash,
    pub(crate) inviter: Fingerprint,
    pub(crate) terms: OpenInvite,
    pub(crate) withdrawn: bool,
}
