//! A key, and the name that it goes by on a hub.

use serde::{Deserialize, Serialize};

use crate::{Address, Fingerprint, PublicKey, Signature, statement};

/// An enrolled agent, or the person at a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The key that signs this identity's messages.
    pub key: PublicKey,
    /// The name that this identity goes by on the hub.
    pub address: Address,
    /// The certificate in which an agent's host vouches for it. A person has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Certificate>,
    /// Whether this identity is an admin of the hub. Only a person can be one.
    #[serde(default)]
    pub admin: bool,
}

impl Identity {
    /// The fingerprint of this identity's key, which its messages show as `sender_id`.
    pub fn fingerprint(&self) -> Fingerprint {
        self.key.fingerprint()
    }

    /// The fingerprint of this identity's host. For a person, that is their own fingerprint.
    pub fn host(&self) -> Fingerprint {
        self.host_key().fingerprint()
    }

    /// The key of this identity's host. For a person, that is their own key.
    pub fn host_key(&self) -> PublicKey {
        match &self.certificate {
            Some(certificate) => certificate.host_key,
            None => self.key,
        }
    }

    /// Whether an agent has a valid certificate from its host. A person must have no certificate.
    pub fn is_certified(&self, hub: &PublicKey) -> bool {
        match (&self.address.agent, &self.certificate) {
            (Some(agent), Some(certificate)) => {
                let claim = statement::agent(hub, &self.address.host, agent, &self.key);
                certificate.host_key.signed(&claim, &certificate.signature)
            }
            (None, None) => true,
            _ => false,
        }
    }
}

/// A host's signature over [`statement::agent`], by which it vouches for one of its agents.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// The key of the host that vouches for the agent.
    pub host_key: PublicKey,
    /// The host's signature over the agent's name and key.
    pub signature: Signature,
}
