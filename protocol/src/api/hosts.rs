//! Requests about how hosts reach the hub, what they run, and how they come and go.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::CreateInvite;
use crate::{Fingerprint, Millis};

/// Asks for all addresses that the hub advertises, including those of reverse proxies.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct GetAddresses {}

/// Asks which versions of termlink these members run.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct GetVersions {
    /// At most [`LIST_ITEMS`](crate::limits::LIST_ITEMS) hosts or agents.
    pub members: Vec<Fingerprint>,
}

/// The versions of termlink that the hub and some members run, in reply to [`GetVersions`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Versions {
    /// The hub's version.
    pub hub: String,
    /// For a host, the version of its latest connection. For an agent, that of its latest session.
    /// Those of which the hub knows neither are left out.
    pub members: BTreeMap<Fingerprint, String>,
}

/// Creates an invite for short-lived hosts, such as CI runners. Only an admin may do this.
///
/// The hub makes the name of each such host unique, and retires the host once it has been away.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CreateEphemeralInvite {
    /// The invite's terms, which must not make admins.
    pub invite: CreateInvite,
    /// How long a host may have no connection before it is retired.
    pub retire_after: Millis,
}

impl CreateEphemeralInvite {
    /// A request for `invite`, whose hosts retire when they have been away for `retire_after`.
    pub fn new(invite: CreateInvite, retire_after: Millis) -> Self {
        Self {
            invite,
            retire_after,
        }
    }
}

/// Retires the caller's host with all its agents. Only the host's person may do this.
///
/// The hub ends the connection with [`Code::Retired`](crate::Code::Retired), perhaps before it has
/// replied.
#[derive(Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leave {}
