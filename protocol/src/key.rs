//! Ed25519 keys and SHA-256 hashes.

use std::cell::RefCell;
use std::collections::BTreeMap;

use ed25519_dalek::{Signer, SigningKey, Verifier, VerifyingKey};
use hex_literal::hex;
use hmac::{Hmac, KeyInit, Mac};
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

    /// Vouches for a statement that only this key's holder has to check. That is an HMAC, which is far
    /// cheaper than a signature.
    pub fn tag(&self, statement: &Statement) -> Hash {
        Hash(self.hmac(statement).finalize().into_bytes().into())
    }

    /// Whether this key made `tag` for `statement`.
    pub fn tagged(&self, statement: &Statement, tag: &Hash) -> bool {
        self.hmac(statement).verify_slice(&tag.0).is_ok()
    }

    fn hmac(&self, statement: &Statement) -> Hmac<Sha256> {
        let key = Hash::of(&[b"termlink/tag-key/1", self.0.as_bytes()]);
        let hmac = Hmac::new_from_slice(&key.0).expect("HMAC takes a key of any length");
        Mac::chain_update(hmac, statement.as_bytes())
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
        self.verifies(statement.as_bytes(), signature)
    }

    /// Whether this is a key that strict verification accepts: a point that is not of small order.
    pub fn is_sound(&self) -> bool {
        self.decoded().is_some()
    }

    /// Gives the verdicts of dalek's `verify_strict`, without decoding the key and `R` each time.
    ///
    /// Plain verification passes only if `R` is a canonical encoding. So comparing its bytes is
    /// enough to refuse the points of small order.
    fn verifies(&self, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_bytes(&signature.0);
        !SMALL_ORDER_POINTS.contains(signature.r_bytes())
            && self
                .decoded()
                .is_some_and(|key| key.verify(message, &signature).is_ok())
    }

    fn decoded(&self) -> Option<VerifyingKey> {
        DECODED_KEYS.with_borrow_mut(|known| {
            if let Some(key) = known.get(self) {
                return Some(*key);
            }

            let key = VerifyingKey::from_bytes(&self.0).ok();
            let key = key.filter(|key| !key.is_weak())?;
            if known.len() >= KEPT_KEYS {
                known.clear();
            }
            known.insert(*self, key);
            Some(key)
        })
    }
}

thread_local! {
    static DECODED_KEYS: RefCell<BTreeMap<PublicKey, VerifyingKey>> = RefCell::default();
}
const KEPT_KEYS: usize = 256;

/// The canonical encodings of the eight points of small order. A test checks them against dalek's.
const SMALL_ORDER_POINTS: [[u8; 32]; 8] = [
    hex!("0100000000000000000000000000000000000000000000000000000000000000"),
    hex!("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a"),
    hex!("0000000000000000000000000000000000000000000000000000000000000080"),
    hex!("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05"),
    hex!("ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f"),
    hex!("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc85"),
    hex!("0000000000000000000000000000000000000000000000000000000000000000"),
    hex!("c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac03fa"),
];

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

#[cfg(test)]
mod tests {
    use curve25519_dalek::constants::EIGHT_TORSION;
    use curve25519_dalek::{EdwardsPoint, Scalar};
    use sha2::Sha512;

    use super::*;

    #[test]
    fn the_points_of_small_order_are_daleks() {
        let encodings = EIGHT_TORSION.map(|point| point.compress().to_bytes());
        assert_eq!(SMALL_ORDER_POINTS, encodings);
    }

    /// Keys and nonces of small, prime and mixed order, in canonical encodings and in others.
    #[test]
    fn verification_agrees_with_verify_strict_on_odd_points() {
        let mut accepted = 0;
        let mut refused_only_by_strict = 0;
        for (secret, key) in points() {
            for (nonce, r) in points() {
                let message = b"message";
                let hash = Sha512::digest([&r[..], &key, message].concat());
                let s = nonce + Scalar::from_bytes_mod_order_wide(&hash.into()) * secret;
                let signature = ed25519_dalek::Signature::from_components(r, s.to_bytes());

                let decoded = VerifyingKey::from_bytes(&key).unwrap();
                let strict = decoded.verify_strict(message, &signature).is_ok();
                let ours = PublicKey(key).verifies(message, &Signature(signature.to_bytes()));
                assert_eq!(ours, strict, "{key:?} {r:?}");

                accepted += usize::from(strict);
                refused_only_by_strict +=
                    usize::from(!strict && decoded.verify(message, &signature).is_ok());
            }
        }
        assert!(accepted > 1 && refused_only_by_strict > 1);
    }

    /// Each encoded point, with the logarithm of its part of prime order.
    fn points() -> Vec<(Scalar, [u8; 32])> {
        let mut points = Vec::new();
        for scalar in [Scalar::ZERO, Scalar::from(7_u8)] {
            for torsion in EIGHT_TORSION {
                let point = EdwardsPoint::mul_base(&scalar) + torsion;
                points.push((scalar, point.compress().to_bytes()));
            }
        }

        let not_canonical = [
            hex!("0100000000000000000000000000000000000000000000000000000000000080"),
            hex!("eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f"),
            hex!("edffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f"),
        ];
        points.extend(not_canonical.map(|bytes| (Scalar::ZERO, bytes)));
        points
    }
}
