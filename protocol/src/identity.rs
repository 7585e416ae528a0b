//! A key, and the name that it goes by on a hub.

use serde::{Deserialize, Serialize};

use crate::{Address, Fingerprint, PublicKey, Signature, statement};

/// An enrolled agent, or the person at a host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The key that signs its messages.
    pub key: PublicKey,
    /// What it is called.
    pub address: Address,
    /// For an agent, its host's word for it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub certificate: Option<Certificate>,
    /// Whether it administers the hub. Only a person can.
    #[serde(default)]
    pub admin: bool,
}

impl Identity {
    /// The label of its key: its `sender_id`.
    pub fn fingerprint(&self) -> Fingerprint {
        self.key.fingerprint()
    }

    /// The fingerprint of its host, which for a person is its own.
    pub fn host(&self) -> Fingerprint {
        self.certificate
            .as_ref()
            .map_or(self.key, |by| by.host_key)
            .fingerprint()
    }

    /// Whether an agent's host really vouches for it. A person needs no one's word.
    pub fn is_certified(&self, hub: &PublicKey) -> bool {
        match (&self.address.agent, &self.certificate) {
            (Some(agent), Some(by)) => by.host_key.signed(
                &statement::agent(hub, &self.address.host, agent, &self.key),
                &by.signature,
            ),
            (agent, by) => agent.is_none() && by.is_none(),
        }
    }
}

/// A host's signature over [`statement::agent`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Certificate {
    /// The host's key.
    pub host_key: PublicKey,
    /// Its signature.
    pub signature: Signature,
}
