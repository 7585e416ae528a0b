//! A host's signed word that another host is its owner.

use std::fmt;
use std::str::FromStr;

use crate::job::meta;
use crate::{
    Code, Error, Metadata, PublicKey, Result, SecretKey, Signature, serde_as_text, statement,
};

/// A host's signature over [`statement::owner`]. As text it is `HOST_KEY.SIGNATURE`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OwnerGrant {
    host: PublicKey,
    signature: Signature,
}

impl OwnerGrant {
    /// Signs, with a host's key, that `owner` is the owner of that host.
    pub fn sign(host: &SecretKey, hub: &PublicKey, owner: &PublicKey) -> Self {
        Self {
            host: host.public(),
            signature: host.sign(&statement::owner(hub, owner)),
        }
    }

    /// The key of the host that is owned.
    pub fn host(&self) -> PublicKey {
        self.host
    }

    /// Whether the host has signed that `owner` is its owner.
    pub fn names(&self, hub: &PublicKey, owner: &PublicKey) -> bool {
        self.host
            .signed(&statement::owner(hub, owner), &self.signature)
    }
}

impl fmt::Display for OwnerGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.host, self.signature)
    }
}

impl FromStr for OwnerGrant {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let Some((host, signature)) = text.split_once('.') else {
            return Err(Code::Invalid.error("an owner's grant is HOST_KEY.SIGNATURE"));
        };
        Ok(Self {
            host: host.parse()?,
            signature: signature.parse()?,
        })
    }
}

serde_as_text!(OwnerGrant);

/// The host for which the author of an answer speaks: the one whose grant the answer carries, or
/// else the author itself. The hub and a worker both decide by this.
pub fn answering_host(hub: &PublicKey, author: PublicKey, metadata: &Metadata) -> PublicKey {
    let grant = metadata
        .get(meta::OWNER_GRANT)
        .and_then(|text| text.parse::<OwnerGrant>().ok());

    match grant {
        Some(grant) if grant.names(hub, &author) => grant.host,
        _ => author,
    }
}
