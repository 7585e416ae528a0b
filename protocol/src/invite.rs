//! The one word that lets a host join: the hub's key, its addresses and a secret.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use data_encoding::BASE32_DNSSEC;

use crate::codec::{Put, Reader};
use crate::name::quoted;
use crate::{Code, Error, Fingerprint, Hash, PublicKey, Result, hex_bytes, serde_as_text};

/// An invite to join a hub. It carries the hub's key, so even the first connection is pinned.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invite {
    /// The hub's permanent key.
    pub hub: PublicKey,
    /// The secret that proves that its bearer was invited.
    pub secret: InviteSecret,
    /// The addresses at which the hub can be reached.
    pub endpoints: Vec<Endpoint>,
}

impl fmt::Display for Invite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Invitation::new(self.clone()).fmt(f)
    }
}

impl FromStr for Invite {
    type Err = Error;

    /// Parses an invite as [`Invitation`] does, and drops what else the word holds.
    fn from_str(text: &str) -> Result<Self> {
        Ok(text.parse::<Invitation>()?.invite)
    }
}

/// An [`Invite`], with what its maker asks of the host that joins. A client that knows only
/// invites reads the same word, and passes over the rest.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Invitation {
    /// What lets a host join.
    pub invite: Invite,
    /// The host that the joining one is asked to name as its owner.
    pub owner: Option<Fingerprint>,
}

impl Invitation {
    /// An invitation that asks for nothing.
    pub fn new(invite: Invite) -> Self {
        Self {
            invite,
            owner: None,
        }
    }

    fn decode(text: &str) -> Option<Self> {
        let encoded = text.strip_prefix(PREFIX)?;
        let bytes = BASE32_DNSSEC.decode(encoded.as_bytes()).ok()?;
        let (fields, checksum) = bytes.split_last_chunk::<4>()?;
        if Hash::of(&[fields]).prefix() != *checksum {
            return None;
        }

        let mut from = Reader::new(fields.to_vec().into());
        let hub = PublicKey(from.array().ok()?);
        let secret = InviteSecret(from.array().ok()?);
        let mut endpoints = Vec::new();
        for endpoint in from.text().ok()?.split(',') {
            endpoints.push(endpoint.parse().ok()?);
        }

        let mut invitation = Self::new(Invite {
            hub,
            secret,
            endpoints,
        });
        while from.remaining() > 0 {
            if let Some(owner) = from.text().ok()?.strip_prefix(OWNER) {
                invitation.owner = Some(owner.parse().ok()?);
            }
        }
        Some(invitation)
    }
}

impl fmt::Display for Invitation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let invite = &self.invite;
        let endpoints: Vec<_> = invite.endpoints.iter().map(Endpoint::to_string).collect();

        let mut bytes = Vec::new();
        bytes
            .raw(&invite.hub.0)
            .raw(&invite.secret.0)
            .text(&endpoints.join(","));
        if let Some(owner) = self.owner {
            bytes.text(&format!("{OWNER}{owner}"));
        }
        let checksum: [u8; 4] = Hash::of(&[&bytes]).prefix();
        bytes.raw(&checksum);

        write!(f, "{PREFIX}{}", BASE32_DNSSEC.encode(&bytes))
    }
}

impl FromStr for Invitation {
    type Err = Error;

    /// Parses an invitation. Letter case and white space are ignored, since mail and chat programs
    /// change them.
    fn from_str(text: &str) -> Result<Self> {
        let word: String = text.split_whitespace().collect();
        Self::decode(&word.to_ascii_lowercase()).ok_or_else(|| {
            Code::Invalid.error("this invite is mistyped or cut short").hint(format!(
                "Copy the whole word that `termlink hub invite` printed; it starts with {PREFIX}."
            ))
        })
    }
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

/// The address at which a hub listens, written as `host:port` or as a `wss://` URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    host: String,
    port: u16,
}

impl Endpoint {
    /// The endpoint's host name or IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The endpoint's TCP port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The endpoint as a `wss://` URL with no path.
    pub fn url(&self) -> String {
        format!("wss://{self}")
    }

    /// Whether the endpoint can be reached only from its own machine.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// Parses `host:port`, where the host is a DNS name.
    fn with_host_name(text: &str) -> Option<Self> {
        let (host, port) = text.rsplit_once(':')?;

        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !host.chars().all(is_allowed) || !(1..=HOST_NAME_BYTES).contains(&host.len()) {
            return None;
        }
        Some(Self {
            host: host.to_ascii_lowercase(),
            port: port.parse().ok()?,
        })
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: address.ip().to_string(),
            port: address.port(),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') {
            write!(f, "[{host}]:{port}")
        } else {
            write!(f, "{host}:{port}")
        }
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let address = text.strip_prefix("wss://").unwrap_or(text);
        let address = address.trim_end_matches('/');

        if let Ok(socket_address) = address.parse::<SocketAddr>() {
            return Ok(socket_address.into());
        }
        Self::with_host_name(address).ok_or_else(|| {
            Code::Invalid
                .error(format!("{} is not an address", quoted(text)))
                .hint("Write HOST:PORT, such as hub.example.org:9100 or [::1]:9100.")
        })
    }
}

serde_as_text!(Invite, Invitation, Endpoint);

const PREFIX: &str = "tl1";
/// The start of the field that names an owner.
const OWNER: &str = "owner=";
/// The length of the longest DNS name.
const HOST_NAME_BYTES: usize = 253;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invite_survives_wrapping_and_no_typo_passes() {
        let endpoints = vec![
            "Hub.Example.org:9100".parse().unwrap(),
            "[::1]:1".parse().unwrap(),
        ];
        let invite = Invite {
            hub: PublicKey([7; 32]),
            secret: InviteSecret([9; 16]),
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
