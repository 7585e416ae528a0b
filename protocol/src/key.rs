//! Ed25519 keys and SHA-256 hashes.

use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};

use crate::hex_bytes;
use crate::statement::Statement;

/// The private half of an Ed25519 key pair.
#[derive(Clone)]
pub struct SecretKey(SigningKey);

impl SecretKey {
    /// Derives a key pair from a 32-byte seed.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(SigningKey::from_bytes(seed))
    }

    /// The public key that belongs to this secret key.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }

    /// Signs a statement. Nothing else can be signed, so no signature serves a second purpose.
    pub fn sign(&self, statement: &Statement) -> Signature {
        Signature(self.0.sign(statement.as_bytes()).to_bytes())
    }
}

impl std::fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SecretKey({})", self.public().fingerprint())
    }
}

hex_bytes!(
    /// The public key of a hub, host or agent. All trust rests on keys, and none on names.
    PublicKey, 32, "a public key"
);

impl PublicKey {
    /// The key's fingerprint, which is its short label on a hub.
    pub fn fingerprint(&self) -> Fingerprint {
        Fingerprint(Hash::of(&[&self.0]).prefix())
    }

    /// Whether this key made `signature` over `statement`, by Ed25519's strict verification.
    pub fn signed(&self, statement: &Statement, signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        VerifyingKey::from_bytes(&self.0)
            .is_ok_and(|key| key.verify_strict(statement.as_bytes(), &signature).is_ok())
    }
}

hex_bytes!(
    /// The start of a public key's hash. It is only a label, unique on one hub.
    Fingerprint, 8, "a fingerprint"
);

hex_bytes!(
    /// An Ed25519 signature.
    Signature, 64, "a signature"
);

hex_bytes!(
    /// A SHA-256 hash.
    Hash, 32, "a hash"
);

impl Hash {
    /// Hashes the concatenation of `parts`.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        Self(hasher.finalize().into())
    }

    pub(crate) fn prefix<const N: usize>(&self) -> [u8; N] {
        std::array::from_fn(|i| self.0[i])
    }
}

impl Default for Hash {
    /// Returns the hash of all zeros, from which a topic's hash chain starts.
    fn default() -> Self {
        Self([0; 32])
    }
}

/// Makes a [`Hash`](struct@Hash) of content that comes in pieces.
#[derive(Debug, Default)]
pub struct Hasher(Sha256);

impl Hasher {
    /// Adds the next piece of the content to the hash.
    pub fn update(&mut self, piece: &[u8]) {
        self.0.update(piece);
    }

    /// Returns the hash of all the pieces that were added.
    pub fn finish(self) -> Hash {
        Hash(self.0.finalize().into())
    }
}
