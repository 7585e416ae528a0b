//! Requests about who belongs to a hub.

use serde::{Deserialize, Serialize};

use crate::{
    Address, Certificate, Code, Fingerprint, Hash, Identity, InviteSecret, Millis, Name, Result,
    Target,
};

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

/// Lists the invites that can still be used. For admins.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListInvites {}

/// Ends an invite. For admins.
#[derive(Debug, Serialize, Deserialize)]
pub struct WithdrawInvite {
    /// Its id.
    pub invite: String,
}

/// Lists the hosts and agents that are not retired.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListMembers {}

/// An identity that was enrolled. A hub keeps it for good, so that its messages can be checked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// Who it is.
    pub identity: Identity,
    /// Whether it still counts.
    pub standing: Standing,
    /// When it was enrolled.
    pub joined: Millis,
    /// For a host, who invited it.
    pub invited_by: Option<Address>,
}

impl Member {
    /// Its identity, if it may still act.
    pub fn active(self) -> Result<Identity> {
        let (address, id) = (&self.identity.address, self.identity.fingerprint());
        let revoked = || Code::Revoked.error(format!("{address} ({id}) is revoked"));
        match self.standing {
            Standing::Active => Ok(self.identity),
            Standing::Retired => Err(Code::Retired.error(format!("{address} ({id}) is retired"))),
            Standing::Revoked if address.agent.is_none() => Err(revoked()),
            Standing::Revoked => Err(revoked().hint(self.recovery_hint())),
        }
    }

    /// This is an alias of [`Member::recovery_hint`].
    #[deprecated(note = "use `recovery_hint`")]
    pub fn cure(&self) -> String {
        self.recovery_hint()
    }

    /// The hint that tells a user how to bring a revoked or retired member's name back into use.
    pub fn recovery_hint(&self) -> String {
        let rejoin = "an admin runs `termlink hub invite`, and the host `termlink join INVITE`";
        match (&self.identity.address, self.standing) {
            (Address { agent: None, .. }, _) => format!("The host must join again: {rejoin}."),
            (address, Standing::Retired) => {
                format!("{address} gets a new key when it next registers; then use that name.")
            }
            (address, _) => format!(
                "For a new key, an admin runs `termlink agent retire {address}`, and it registers again. \
                 If the whole host is revoked, {rejoin}."
            ),
        }
    }
}

/// Ends an agent's key, or a host's with all its agents, tokens and invites. For admins.
#[derive(Debug, Serialize, Deserialize)]
pub struct Revoke {
    /// Whose.
    pub target: Target,
}

/// Frees the names of agents that are offline. For their host, or an admin.
#[derive(Debug, Serialize, Deserialize)]
pub struct Retire {
    /// Which.
    pub agents: Retirees,
}

/// The agents to retire.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retirees {
    /// This one.
    Named(Target),
    /// All that the caller may retire and that have had no session for so long.
    OfflineFor(Millis),
}

/// An agent that was retired.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retired {
    /// The name that it had.
    pub agent: Address,
    /// Its fingerprint.
    pub sender_id: Fingerprint,
    /// How much of its mail it never read. Its host can still read those topics.
    pub unread: u64,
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
