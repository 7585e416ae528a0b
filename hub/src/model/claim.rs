//! A claim as the hub stores it, and whether it still holds.

use serde::{Deserialize, Serialize};
use termlink_protocol::Millis;
use termlink_protocol::api::{Anchor, Claim};

use super::session::Session;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct ClaimRecord {
    pub(crate) claim: Claim,
    /// The session in which it was taken. Without one, only its time limit ends it.
    pub(crate) anchor: Option<Anchor>,
}

impl ClaimRecord {
    /// Whether the claim's session goes on, given its holder's latest one.
    ///
    /// `restart` is when the hub came back, if agents may still be reconnecting. A session that
    /// ended before then may have ended only because the hub did.
    pub(crate) fn has_session(&self, latest: Option<&Session>, restart: Option<Millis>) -> bool {
        let Some(anchor) = &self.anchor else {
            return true;
        };

        match latest {
            Some(session) if session.anchor != *anchor => false,
            Some(session) => {
                session.is_online() || restart.is_some_and(|time| session.left <= time)
            }
            None => restart.is_some(),
        }
    }
}
