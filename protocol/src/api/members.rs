//! Requests about who belongs to a hub.

use serde::{Deserialize, Serialize};

use crate::{Address, Certificate, Fingerprint, Hash, InviteSecret, Millis, Name, Target};

/// Makes the connection's key a host. The hub then closes the connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Join {
    /// The invite's secret.
    pub secret: InviteSecret,
    /// The host's name, which no other host may hold.
    pub name: Name,
}

/// Makes the connection's key an agent of a host. The hub then closes the connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Enrol {
    /// The agent's name.
    pub name: Name,
    /// The host's word for it.
    pub certificate: Certificate,
}

/// Opens an invite. For admins.
#[derive(Debug, Serialize, Deserialize)]
pub struct CreateInvite {
    /// The hash of a secret that the caller chose.
    pub digest: Hash,
    /// How long it lasts.
    pub ttl: Millis,
    /// How many hosts may join with it.
    pub uses: u32,
    /// Whether they become admins.
    #[serde(default)]
    pub admin: bool,
}

/// An invite as the hub knows it, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenInvite {
    /// What it is listed and withdrawn by.
    pub id: String,
    /// When it stops working.
    pub expires: Millis,
    /// How many more hosts may join with it.
    pub uses: u32,
    /// Whether they become admins.
    pub admin: bool,
    /// Who made it.
    pub invited_by: Address,
}

/// Asks whose key has a fingerprint, whether or not it is still a member.
#[derive(Debug, Serialize, Deserialize)]
pub struct Identify {
    /// The fingerprint.
    pub fingerprint: Fingerprint,
}

/// Asks which one identity a name means. The hub never guesses.
#[derive(Debug, Serialize, Deserialize)]
pub struct Resolve {
    /// The name.
    pub target: Target,
}

/// Whether an identity still counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It is a member.
    Active,
    /// It can do nothing, and still holds its name.
    Revoked,
    /// It can do nothing, and its name is free.
    Retired,
}
