//! Requests about which hosts are one person, and whom that person trusts.

use serde::{Deserialize, Serialize};

use crate::ownership::OwnerGrant;
use crate::person::Acceptance;
use crate::trust::{Guest, Trust};
use crate::{Address, Fingerprint, Hash, Identity, Signature};

/// Names the owner of the caller's host, or withdraws that. Only the host's person may do this.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SetOwner {
    /// The new owner's fingerprint, with the host's grant. `None` leaves the host without an owner.
    pub owner: Option<(Fingerprint, OwnerGrant)>,
    /// The digest of an invite by which that owner has accepted the host beforehand, and the
    /// signature of the invite's key over the [acceptance](crate::statement::acceptance).
    pub invite: Option<(Hash, Signature)>,
}

/// Takes in a host that has named the caller as its owner.
#[derive(Debug, Serialize, Deserialize)]
pub struct AcceptHost {
    /// The host.
    pub host: Fingerprint,
    /// The caller's signed word.
    pub acceptance: Acceptance,
}

/// Leaves a host that is below the caller, or has asked to be, without an owner.
#[derive(Debug, Serialize, Deserialize)]
pub struct DropHost {
    /// The host.
    pub host: Fingerprint,
}

/// Asks for a page of the hosts that have an owner.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageOwners {
    /// The [`next`](super::Paged::next) of the page before.
    pub after: Option<String>,
}

/// The link between a host and its owner.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    /// The owner's address.
    pub owner: Address,
    /// The fingerprint of the owner's key.
    pub owner_id: Fingerprint,
    /// The owned host's key and signature.
    pub grant: OwnerGrant,
    /// The owner's signature. Until there is one, the two are not one person.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<Acceptance>,
}

impl Ownership {
    /// The fingerprint of the host that is owned.
    pub fn host(&self) -> Fingerprint {
        self.grant.host().fingerprint()
    }
}

/// Asks for the person to whom a host belongs.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetPerson {
    /// The host.
    pub host: Fingerprint,
}

/// A person's hosts, in reply to [`GetPerson`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Person {
    /// The hosts, each after its owner.
    pub hosts: Vec<Identity>,
    /// The links between them.
    pub links: Vec<Ownership>,
    /// For an ephemeral host, which is a person of its own: how it has joined.
    pub guest: Option<Guest>,
}

/// Sets what another person, or the hosts of an invite, may send to the agents of the caller's person.
#[derive(Debug, Serialize, Deserialize)]
pub struct SetTrust {
    /// The level, signed by the caller.
    pub trust: Trust,
}

/// Lists the levels of the caller's person that differ from the default.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListTrust {}

/// Asks for the key of an invite for ephemeral hosts.
#[derive(Debug, Serialize, Deserialize)]
pub struct GetInviteKey {
    /// The invite's id.
    pub invite: String,
}
