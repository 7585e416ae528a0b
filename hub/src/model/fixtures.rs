//! Identities for the model's tests.

use termlink_protocol::{Certificate, Identity, SecretKey, Signature};

/// The person at a host. The same name always gives the same key.
pub(super) fn host(name: &str) -> Identity {
    identity(&format!("@{name}"))
}

pub(super) fn admin(name: &str) -> Identity {
    Identity {
        admin: true,
        ..host(name)
    }
}

/// An agent of `host`. Its certificate is not signed, since the model checks no signatures.
pub(super) fn agent(name: &str, host: &Identity) -> Identity {
    let certificate = Certificate {
        host_key: host.key,
        signature: Signature([0; 64]),
    };
    Identity {
        certificate: Some(certificate),
        ..identity(&format!("{name}{}", host.address))
    }
}

fn identity(address: &str) -> Identity {
    let seed = termlink_protocol::Hash::of(&[address.as_bytes()]);
    Identity {
        key: SecretKey::from_seed(&seed.0).public(),
        address: address.parse().unwrap(),
        certificate: None,
        admin: false,
    }
}
