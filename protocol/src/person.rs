//! A person: a host that has no owner, with all the hosts below it.
//!
//! Each link between two hosts is signed by both. So anyone can work out which hosts are one
//! person, and a hub cannot add a host to them.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::Ownership;
use crate::{Identity, Metadata, PublicKey, SecretKey, Signature, job, meta, statement};

/// Which hosts are one person, as far as some signed links show it.
#[derive(Clone, Debug, Default)]
pub struct Persons {
    /// By host: its owner.
    owners: BTreeMap<PublicKey, PublicKey>,
}

impl Persons {
    /// Keeps those of `links` that both sides have signed.
    pub fn verify(hub: &PublicKey, links: &[Ownership]) -> Self {
        let mut owners = BTreeMap::new();
        for link in links {
            let host = link.grant.host();
            if let Some(acceptance) = &link.acceptance
                && acceptance.is_for(hub, &host)
                && link.grant.names(hub, &acceptance.owner)
            {
                owners.insert(host, acceptance.owner);
            }
        }
        Self { owners }
    }

    /// What the links in a job's step show, by which its author acts for the requester.
    pub fn shown_in(hub: &PublicKey, metadata: &Metadata) -> Self {
        let text = metadata.get(job::meta::LINKS).map_or("[]", String::as_str);
        let links: Vec<_> = serde_json::from_str(text).unwrap_or_default();
        Self::verify(hub, &links)
    }

    /// Whether two hosts are one person.
    pub fn are_one(&self, one: PublicKey, other: PublicKey) -> bool {
        self.chain(one).last() == self.chain(other).last()
    }

    /// A host, its owner, that one's owner, and so on.
    pub fn chain(&self, host: PublicKey) -> impl Iterator<Item = PublicKey> {
        // Links from different times could form a circle.
        std::iter::successors(Some(host), |host| self.owners.get(host).copied())
            .take(self.owners.len() + 1)
    }

    /// What the author of a message with this metadata is to `reader`.
    pub fn relation(&self, reader: &Identity, author: &Identity, metadata: &Metadata) -> Relation {
        if !self.are_one(reader.host_key(), author.host_key()) {
            Relation::Other
        } else if author.address.agent.is_some() || metadata.contains_key(meta::VIA_AGENT) {
            Relation::YourAgent
        } else {
            Relation::YourUser
        }
    }
}

/// Who speaks in a message, as its reader sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    /// The reader's own person, at any of their hosts.
    YourUser,
    /// An agent of that person.
    YourAgent,
    /// Anyone else.
    Other,
}

impl fmt::Display for Relation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// An owner's signed word that a host is one of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acceptance {
    /// The owner's key.
    pub owner: PublicKey,
    /// The signature over [`statement::acceptance`], by the owner or by the key of its invite.
    pub signature: Signature,
    /// That invite's key, with the owner's signature over [`statement::endorsement`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invite: Option<(PublicKey, Signature)>,
}

impl Acceptance {
    /// Accepts `host` with the owner's own key.
    pub fn sign(owner: &SecretKey, hub: &PublicKey, host: &PublicKey) -> Self {
        Self {
            owner: owner.public(),
            signature: owner.sign(&statement::acceptance(hub, host)),
            invite: None,
        }
    }

    /// Whether its signatures hold for `host`.
    pub fn is_for(&self, hub: &PublicKey, host: &PublicKey) -> bool {
        let accepts = statement::acceptance(hub, host);
        match &self.invite {
            None => self.owner.signed(&accepts, &self.signature),
            Some((key, endorsement)) => {
                self.owner
                    .signed(&statement::endorsement(hub, key), endorsement)
                    && key.signed(&accepts, &self.signature)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Address;
    use crate::ownership::OwnerGrant;

    fn key(seed: u8) -> SecretKey {
        SecretKey::from_seed(&[seed; 32])
    }

    /// The link in which `host` has named `owner`, and `signer` has made the acceptance.
    fn link(host: u8, owner: u8, signer: u8) -> Ownership {
        let hub = key(0).public();
        let acceptance = Acceptance {
            owner: key(owner).public(),
            ..Acceptance::sign(&key(signer), &hub, &key(host).public())
        };
        Ownership {
            owner: Address::hub(),
            owner_id: key(owner).public().fingerprint(),
            grant: OwnerGrant::sign(&key(host), &hub, &key(owner).public()),
            acceptance: Some(acceptance),
        }
    }

    fn are_one(links: &[Ownership], one: u8, other: u8) -> bool {
        Persons::verify(&key(0).public(), links).are_one(key(one).public(), key(other).public())
    }

    #[test]
    fn all_hosts_below_one_owner_are_one_person() {
        let links = [link(2, 1, 1), link(3, 1, 1), link(4, 3, 3)];
        assert!(are_one(&links, 2, 4));
        assert!(!are_one(&links, 2, 5));
    }

    #[test]
    fn a_host_cannot_accept_itself() {
        assert!(!are_one(&[link(2, 1, 2)], 1, 2));
    }

    #[test]
    fn an_owner_cannot_take_a_host_that_has_named_another() {
        let mut taken = link(2, 1, 1);
        taken.grant = link(2, 3, 3).grant;
        assert!(!are_one(&[taken], 1, 2));
    }

    #[test]
    fn an_invite_accepts_only_for_the_host_that_has_endorsed_it() {
        let endorsed_by = |endorser| {
            let invite = key(9).public();
            let endorsement =
                key(endorser).sign(&statement::endorsement(&key(0).public(), &invite));
            let mut link = link(2, 1, 9);
            link.acceptance.as_mut().unwrap().invite = Some((invite, endorsement));
            [link]
        };
        assert!(are_one(&endorsed_by(1), 1, 2));
        assert!(!are_one(&endorsed_by(0), 1, 2));
    }
}
