//! The one word that lets a host join: the hub's key, its addresses and a secret.

use std::fmt;
use std::str::FromStr;

use data_encoding::BASE32_DNSSEC;

use crate::codec::{Put, Reader};
use crate::{
    Code, Detail, Endpoint, Error, Fingerprint, Hash, PublicKey, Result, SecretKey, hex_bytes,
    serde_as_text,
};

/// An invite to join a hub. It carries the hub's key, so even the first connection is pinned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invite {
    /// The hub's permanent key.
    pub hub: PublicKey,
    /// The secret that proves that its bearer was invited.
    pub secret: InviteSecret,
    /// The addresses at which the hub can be reached.
    pub endpoints: Vec<Endpoint>,
    /// The host that the joining one is asked to name as its owner.
    pub owner: Option<Fingerprint>,
    /// What the invite's own [key](Self::key) is made from. The hub never sees it.
    pub seed: Option<InviteSecret>,
}

impl Invite {
    /// The key with which a joining host signs its own, so that others need not take the hub's word.
    pub fn key(&self) -> Option<SecretKey> {
        let seed = Hash::of(&[b"termlink/invite-key/1", &self.seed?.0]);
        Some(SecretKey::from_seed(&seed.0))
    }

    fn decode(text: &str) -> Option<Self> {
        let encoded = text.strip_prefix(PREFIX)?;
        let bytes = BASE32_DNSSEC.decode(encoded.as_bytes()).ok()?;
        let (fields, checksum) = bytes.split_last_chunk::<4>()?;
        if Hash::of(&[fields]).prefix() != *checksum {
            return None;
        }

        let mut from = Reader::new(fields.to_vec().into());
        let mut invite = Self {
            hub: PublicKey(from.array().ok()?),
            secret: InviteSecret(from.array().ok()?),
            endpoints: parse_endpoints(from.text().ok()?)?,
            owner: None,
            seed: None,
        };
        while from.remaining() > 0 {
            let field = from.text().ok()?;
            if let Some(owner) = field.strip_prefix(OWNER) {
                invite.owner = Some(owner.parse().ok()?);
            } else if let Some(seed) = field.strip_prefix(SEED) {
                invite.seed = Some(seed.parse().ok()?);
            } else if let Some(urls) = field.strip_prefix(URLS) {
                invite.endpoints = parse_endpoints(urls)?;
            }
        }
        Some(invite)
    }
}

impl fmt::Display for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let direct = Endpoint::without_proxies(&self.endpoints);
        let mut bytes = Vec::new();
        bytes
            .raw(&self.hub.0)
            .raw(&self.secret.0)
            .text(&join_endpoints(&direct));
        if direct != self.endpoints {
            bytes.text(&format!("{URLS}{}", join_endpoints(&self.endpoints)));
        }
        if let Some(owner) = self.owner {
            bytes.text(&format!("{OWNER}{owner}"));
        }
        if let Some(seed) = self.seed {
            bytes.text(&format!("{SEED}{seed}"));
        }
        let checksum: [u8; 4] = Hash::of(&[&bytes]).prefix();
        bytes.raw(&checksum);

        write!(f, "{PREFIX}{}", BASE32_DNSSEC.encode(&bytes))
    }
}

impl FromStr for Invite {
    type Err = Error;

    /// Parses an invite. Letter case and white space are ignored, since mail and chat programs
    /// change them.
    fn from_str(text: &str) -> Result<Self> {
        let word: String = text.split_whitespace().collect();
        Self::decode(&word.to_ascii_lowercase()).ok_or_else(|| {
            Code::Invalid
                .error("this invite is mistyped or cut short")
                .detail(Detail::MistypedInvite)
        })
    }
}

fn parse_endpoints(list: &str) -> Option<Vec<Endpoint>> {
    list.split(',').map(|text| text.parse().ok()).collect()
}

fn join_endpoints(endpoints: &[Endpoint]) -> String {
    let texts: Vec<_> = endpoints.iter().map(Endpoint::to_string).collect();
    texts.join(",")
}

hex_bytes!(
    /// The random part of an invite. The hub keeps only its hash.
    InviteSecret, 16, "an invite's secret"
);

impl InviteSecret {
    /// The hash of the secret, by which the hub knows the invite.
    pub fn digest(&self) -> Hash {
        Hash::of(&[&self.0])
    }
}

serde_as_text!(Invite);

const PREFIX: &str = "tl1";
/// The start of the field that names an owner.
const OWNER: &str = "owner=";
/// The start of the field from which the invite's key is made.
const SEED: &str = "seed=";
/// The start of the field that lists all addresses, if one of them is that of a reverse proxy.
const URLS: &str = "urls=";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invite_survives_wrapping_and_no_typo_passes() {
        let endpoints = vec![
            "Hub.Example.org:9100".parse().unwrap(),
            "https://example.org/Team".parse().unwrap(),
            "[::1]:1".parse().unwrap(),
        ];
        let invite = Invite {
            hub: PublicKey([7; 32]),
            secret: InviteSecret([9; 16]),
            owner: Some(Fingerprint([3; 8])),
            seed: Some(InviteSecret([4; 16])),
            endpoints,
        };
        let word = invite.to_string();
        let wrapped = format!(" {}\r\n{} ", &word[..70], word[70..].to_uppercase());
        assert_eq!(wrapped.parse::<Invite>().unwrap(), invite);
        for at in 0..word.len() {
            let other = if &word[at..=at] == "a" { "b" } else { "a" };
            let typo = format!("{}{other}{}", &word[..at], &word[at + 1..]);
            assert!(typo.parse::<Invite>().is_err());
            assert!(word[..at].parse::<Invite>().is_err());
        }
    }
}
