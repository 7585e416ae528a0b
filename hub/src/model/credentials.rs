//! What makes a hub that hub: its permanent key, and its certificate authority.

use serde::{Deserialize, Serialize};
use termlink_protocol::{Hash, SecretKey};

/// A hub's secrets. All hubs of a cluster have the same.
#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    /// The seed of the hub's permanent key.
    pub(crate) seed: Hash,
    /// The private key of its certificate authority, as PEM.
    pub(crate) ca_key: String,
    /// The certificate of that authority, as PEM.
    pub(crate) ca: String,
}

impl Credentials {
    /// The key that hosts pin.
    pub fn key(&self) -> SecretKey {
        SecretKey::from_seed(&self.seed.0)
    }
}
