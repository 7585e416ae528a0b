//! Requests about who belongs to a hub.

use serde::{Deserialize, Serialize};

use crate::{
    Address, Certificate, Code, Fingerprint, Hash, Identity, InviteSecret, Millis, Name, PublicKey,
    Result, Signature, Target,
};

/// Redeems an invite, which makes the connection's key a host. The hub then closes the connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Join {
    /// The invite's secret.
    pub secret: InviteSecret,
    /// The host's name, which no other host may hold.
    pub name: Name,
    /// If the invite carries a key: its signature over the [acceptance](crate::statement::acceptance) of this host.
    #[serde(default)]
    pub signature: Option<Signature>,
}

/// Makes the connection's key an agent of a host. The hub then closes the connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Enrol {
    /// The agent's name.
    pub name: Name,
    /// The certificate in which the host vouches for the agent's key.
    pub certificate: Certificate,
}

/// Creates an invite. Only an admin may do this.
#[derive(Debug, Serialize, Deserialize)]
pub struct CreateInvite {
    /// The hash of a secret that the caller chose.
    pub digest: Hash,
    /// How long the invite stays valid.
    pub ttl: Millis,
    /// How many hosts may join with the invite.
    pub uses: u32,
    /// Whether the hosts that join with the invite become admins.
    #[serde(default)]
    pub admin: bool,
    /// The public half of the key that the invite carries.
    #[serde(default)]
    pub key: Option<PublicKey>,
    /// The caller's [endorsement](crate::statement::endorsement) of that key, if the hosts are to be its own.
    #[serde(default)]
    pub endorsement: Option<Signature>,
}

/// An invite as the hub knows it, without its secret.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenInvite {
    /// The id by which the invite is listed and withdrawn.
    pub id: String,
    /// When the invite expires.
    pub expires: Millis,
    /// How many more hosts may join with the invite.
    pub uses: u32,
    /// Whether the hosts that join with the invite become admins.
    pub admin: bool,
    /// The admin who created the invite.
    pub invited_by: Address,
    /// Whether it is for ephemeral hosts, and so old that it has no key by which to trust them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_key: bool,
}

/// Lists the invites that can still be used. Only an admin may do this.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListInvites {}

/// Asks for a page of what [`ListInvites`] lists.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageInvites {
    /// The [`next`](super::Paged::next) of the page before.
    pub after: Option<String>,
}

/// Withdraws an invite, so that no more hosts can join with it. Only an admin may do this.
#[derive(Debug, Serialize, Deserialize)]
pub struct WithdrawInvite {
    /// The id of the invite to withdraw.
    pub invite: String,
}

/// Lists the hosts and agents that are not retired.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListMembers {}

/// Asks for a page of what [`ListMembers`] lists.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PageMembers {
    /// The [`next`](super::Paged::next) of the page before.
    pub after: Option<String>,
}

/// A host or agent that was enrolled. A hub never forgets one, so that its messages can always be
/// verified.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    /// The member's key and address.
    pub identity: Identity,
    /// Whether the member is active, revoked or retired.
    pub standing: Standing,
    /// When the member was enrolled.
    pub joined: Millis,
    /// The admin who invited the member, if the member is a host.
    pub invited_by: Option<Address>,
}

impl Member {
    /// Returns the member's identity, or an error if the member is revoked or retired.
    pub fn active(self) -> Result<Identity> {
        let address = &self.identity.address;
        let id = self.identity.fingerprint();
        let retired = || Code::Retired.error(format!("{address} ({id}) is retired"));
        let revoked = || Code::Revoked.error(format!("{address} ({id}) is revoked"));

        match self.standing {
            Standing::Active => Ok(self.identity),
            Standing::Retired if address.agent.is_none() => Err(self.explain_absence(retired())),
            Standing::Retired => Err(retired()),
            Standing::Revoked if address.agent.is_none() => Err(revoked()),
            Standing::Revoked => Err(self.explain_absence(revoked())),
        }
    }

    /// Adds to `error` how this revoked or retired member's name can come back into use.
    pub fn explain_absence(&self, error: crate::Error) -> crate::Error {
        let address = &self.identity.address;
        if address.agent.is_none() {
            error.detail(crate::Detail::HostHasLeft)
        } else if self.standing == Standing::Retired {
            error.hint(format!(
                "{address} gets a new key when it next registers; then use that name."
            ))
        } else {
            let agent = address.clone();
            error.detail(crate::Detail::AgentRevoked { agent })
        }
    }
}

/// Revokes an agent's key, or a host's key with all its agents, tokens and invites. Only an admin
/// may do this.
#[derive(Debug, Serialize, Deserialize)]
pub struct Revoke {
    /// The agent or host whose key is revoked.
    pub target: Target,
}

/// Retires agents that are offline, which frees their names. Their host or an admin may do this.
#[derive(Debug, Serialize, Deserialize)]
pub struct Retire {
    /// The agents to retire.
    pub agents: Retirees,
}

/// The choice of agents in a [`Retire`] request.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Retirees {
    /// Selects one agent by its name or fingerprint.
    Named(Target),
    /// Selects every agent that the caller may retire and that has had no session for this long.
    OfflineFor(Millis),
}

/// An agent that was retired.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Retired {
    /// The address that the retired agent had.
    pub agent: Address,
    /// The fingerprint of the retired agent's key.
    pub sender_id: Fingerprint,
    /// How many messages the agent never read. Its host can still read those topics.
    pub unread: u64,
}

/// Asks whose key has a fingerprint, whether or not it is still a member.
#[derive(Debug, Serialize, Deserialize)]
pub struct Identify {
    /// The fingerprint to look up.
    pub fingerprint: Fingerprint,
}

/// Asks which identity a name refers to. The hub refuses a name that fits more than one.
#[derive(Debug, Serialize, Deserialize)]
pub struct Resolve {
    /// The name, address or fingerprint to look up.
    pub target: Target,
}

/// Whether a member is active, revoked or retired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// The member may use the hub.
    Active,
    /// The member may do nothing, and still holds its name.
    Revoked,
    /// The member may do nothing, and its name is free for another key.
    Retired,
}
