//! Requests about which host owns which.

use serde::{Deserialize, Serialize};

use crate::ownership::OwnerGrant;
use crate::{Address, Fingerprint};

/// Names the owner of the caller's host, or withdraws that. Only the host's person may do this.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SetOwner {
    /// The new owner's fingerprint, with the host's grant. `None` leaves the host without an owner.
    pub owner: Option<(Fingerprint, OwnerGrant)>,
}

impl SetOwner {
    /// A request to set the owner, or with `None` to clear it.
    pub fn new(owner: Option<(Fingerprint, OwnerGrant)>) -> Self {
        Self { owner }
    }
}

/// Asks for a page of the hosts that have an owner.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageOwners {
    /// The [`next`](super::Paged::next) of the page before.
    pub after: Option<String>,
}

/// A host that has an owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ownership {
    /// The owner's address.
    pub owner: Address,
    /// The fingerprint of the owner's key.
    pub owner_id: Fingerprint,
    /// The owned host's key and signature.
    pub grant: OwnerGrant,
}

impl Ownership {
    /// The ownership that `grant` gives to `owner`.
    pub fn new(owner: Address, owner_id: Fingerprint, grant: OwnerGrant) -> Self {
        Self {
            owner,
            owner_id,
            grant,
        }
    }

    /// The fingerprint of the host that is owned.
    pub fn host(&self) -> Fingerprint {
        self.grant.host().fingerprint()
    }
}
