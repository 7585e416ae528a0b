//! What a person lets others send to their agents.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Code, Detail, Error, Identity, PublicKey, Result, SecretKey, Signature, statement};

/// What someone may send. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Nothing: they are blocked.
    None,
    /// Messages and mentions.
    #[default]
    Mail,
    /// Jobs too.
    Jobs,
}

impl Level {
    /// Fails unless this level, which `sender` has with `recipient`, is at least `needed`.
    /// `invite` is the id of the sender's invite, if its host is ephemeral.
    pub fn require(
        self,
        needed: Self,
        sender: &Identity,
        invite: Option<&str>,
        recipient: &Identity,
    ) -> Result<()> {
        if self >= needed {
            return Ok(());
        }

        let (from, to) = (&sender.address, &recipient.address);
        let message = match self {
            Self::None => format!("{to} takes nothing from {from}, whom its person has blocked"),
            _ => format!("{to} is another person's agent, and takes no jobs from {from}"),
        };
        Err(Code::Forbidden.error(message).detail(Detail::NotTrusted {
            by: to.host.clone(),
            host: from.host.clone(),
            invite: invite.map(str::to_owned),
            needed: needed.to_string(),
        }))
    }
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Level {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::None, Self::Mail, Self::Jobs]
            .into_iter()
            .find(|level| text.eq_ignore_ascii_case(&level.to_string()))
            .ok_or_else(|| Code::Invalid.error("a level of trust is none, mail or jobs"))
    }
}

/// Whom a level is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// All hosts and agents of the person to whom this host belongs.
    Host(PublicKey),
    /// The ephemeral hosts that have joined with an invite.
    Invite {
        /// The invite's id.
        id: String,
        /// The public half of the key that the invite carries.
        key: PublicKey,
    },
}

/// A level that one of a person's hosts has signed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trust {
    /// Whom it is for.
    pub subject: Subject,
    /// What they may send.
    pub level: Level,
    /// The host that has signed it.
    pub by: PublicKey,
    /// Its signature over [`statement::trust`].
    pub signature: Signature,
}

impl Trust {
    /// Signs a level with a host's key.
    pub fn sign(host: &SecretKey, hub: &PublicKey, subject: Subject, level: Level) -> Self {
        Self {
            by: host.public(),
            signature: host.sign(&statement::trust(hub, &subject, level)),
            subject,
            level,
        }
    }

    /// Whether its signature holds.
    pub fn is_signed(&self, hub: &PublicKey) -> bool {
        self.by.signed(
            &statement::trust(hub, &self.subject, self.level),
            &self.signature,
        )
    }
}

/// What shows that an ephemeral host has joined with an invite.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Guest {
    /// The invite's id.
    pub invite: String,
    /// The host that made the invite.
    pub inviter: crate::Fingerprint,
    /// The signature of the invite's key over [`statement::acceptance`], if the invite had a key.
    pub signature: Option<Signature>,
}

impl Guest {
    /// Whether `host` had the invite with the key `invite_key`.
    pub fn has_used(&self, hub: &PublicKey, host: &PublicKey, invite_key: &PublicKey) -> bool {
        let accepts = statement::acceptance(hub, host);
        self.signature
            .is_some_and(|signature| invite_key.signed(&accepts, &signature))
    }
}
