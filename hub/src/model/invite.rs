//! The invites with which new hosts join.

use serde::{Deserialize, Serialize};
use termlink_protocol::api::OpenInvite;
use termlink_protocol::{Fingerprint, Hash, Millis, PublicKey, Signature};

/// What the hub stores about an invite.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct InviteRecord {
    /// The hash of the invite's secret. The secret itself is never stored.
    pub(crate) digest: Hash,
    /// The admin who made it. The invite is void once that admin is revoked.
    pub(crate) inviter: Fingerprint,
    pub(crate) terms: OpenInvite,
    pub(crate) withdrawn: bool,
    /// Set if its hosts are ephemeral: how long one may be away before it is retired.
    #[serde(default)]
    pub(crate) retire_after: Option<Millis>,
    /// The public half of the key that the invite carries.
    #[serde(default)]
    pub(crate) key: Option<PublicKey>,
    /// The inviter's signature over that key, if the invite's hosts are to be its own.
    #[serde(default)]
    pub(crate) endorsement: Option<Signature>,
}

/// The id under which admins see an invite: the start of its secret's hash.
pub(crate) fn invite_id(digest: &Hash) -> String {
    format!("{digest:.12}")
}
