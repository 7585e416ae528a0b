//! Inviting hosts, leaving a hub, and seeing which hosts run an older version.

use std::collections::BTreeMap;
use std::time::Duration;

use semver::Version;
use termlink_protocol::api::{
    CreateEphemeralInvite, CreateInvite, GetAddresses, GetVersions, Leave, OpenInvite, PageInvites,
};
use termlink_protocol::limits::LIST_ITEMS;
use termlink_protocol::{
    Code, Detail, Endpoint, Fingerprint, Invite, InviteSecret, Result, statement,
};

use crate::{Internal, Members, Membership, blocking, millis};

impl Members<'_> {
    /// Opens an invite for `uses` hosts. Only an admin may.
    pub async fn invite(
        self,
        kind: InviteKind,
        whose: Whose,
        ttl: Duration,
        uses: u32,
    ) -> Result<(Invite, OpenInvite)> {
        let hub = self.client.hub_key();
        let is_ephemeral = matches!(kind, InviteKind::Ephemeral { .. });
        let is_mine = whose == Whose::Mine;
        let invite = Invite {
            hub,
            secret: InviteSecret(rand::random()),
            endpoints: self.client.internal().advertised().await?,
            owner: is_mine.then(|| self.client.identity().host()),
            seed: (is_mine || is_ephemeral).then(|| InviteSecret(rand::random())),
        };

        let key = invite.key().map(|key| key.public());
        let endorsed = key.filter(|_| !is_ephemeral);
        let request = CreateInvite {
            key,
            endorsement: endorsed.map(|key| {
                self.client
                    .inner
                    .key
                    .sign(&statement::endorsement(&hub, &key))
            }),
            digest: invite.secret.digest(),
            ttl: millis(ttl),
            uses,
            admin: kind == InviteKind::Admin,
        };

        let open = match kind {
            InviteKind::Member | InviteKind::Admin => self.client.call(request).await?,
            InviteKind::Ephemeral { retire_after } => {
                let request = CreateEphemeralInvite::new(request, millis(retire_after));
                self.client.call(request).await?
            }
        };
        Ok((invite, open))
    }

    /// The invites that can still be used. Only an admin may ask.
    pub async fn open_invites(self) -> Result<Vec<OpenInvite>> {
        self.client.all_pages(|after| PageInvites { after }).await
    }
}

impl Internal<'_> {
    /// The addresses that the hub advertises, including those of reverse proxies.
    pub async fn advertised(self) -> Result<Vec<Endpoint>> {
        self.client.call(GetAddresses::default()).await
    }

    /// The versions of termlink that these hosts and agents run, as far as the hub knows them.
    pub async fn versions(
        self,
        members: &[Fingerprint],
    ) -> Result<BTreeMap<Fingerprint, MemberVersion>> {
        let mut found = BTreeMap::new();

        for some in members.chunks(LIST_ITEMS) {
            let members = some.to_vec();
            let versions = self.client.call(GetVersions { members }).await?;

            for (member, version) in versions.members {
                let is_outdated = is_older(&version, &versions.hub) || is_older(&version, VERSION);
                found.insert(
                    member,
                    MemberVersion {
                        version,
                        is_outdated,
                    },
                );
            }
        }
        Ok(found)
    }
}

impl Membership {
    /// Retires this host with all its agents, and takes the hub out of the home. Its messages stay
    /// on the hub. It fails, and changes nothing, while the outbox holds a message.
    pub async fn leave(self) -> Result<()> {
        let outbox = self.outbox();
        let waiting = blocking::run_brief(move || Ok(outbox.entries()?.count())).await?;
        if waiting > 0 {
            return Err(Code::Conflict
                .error("the outbox holds messages that the hub has not confirmed")
                .detail(Detail::OutboxNotEmpty));
        }

        let leave = async || self.connect().await?.call(Leave::default()).await;
        let outcome = match leave().await {
            // The hub ends a retired host's connections, which may come before its reply.
            Err(error) if error.code == Code::OutcomeUnknown => leave().await,
            outcome => outcome,
        };
        match outcome {
            Ok(()) => {}
            Err(error) if matches!(error.code, Code::Retired | Code::Revoked) => {}
            Err(error) => return Err(error),
        }
        blocking::run_brief(move || self.forget()).await
    }
}

/// What the hosts that use an invite become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum InviteKind {
    /// Ordinary members.
    Member,
    /// Admins.
    Admin,
    /// Short-lived hosts, such as CI runners. Each gets a unique name.
    Ephemeral {
        /// A host is retired once it has had no connection for this long.
        retire_after: Duration,
    },
}

/// To whom the hosts that use an invite belong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whose {
    /// They name the inviter as their owner. Unless they are ephemeral, they are its person's own.
    Mine,
    /// Each is another person.
    Theirs,
}

/// The version of termlink that a host or an agent runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MemberVersion {
    /// The version, such as `0.1.0`.
    pub version: String,
    /// Whether it is older than the hub's or than this program's.
    pub is_outdated: bool,
}

/// Whether `version` is an earlier version of termlink than `other`.
pub fn is_older(version: &str, other: &str) -> bool {
    match (Version::parse(version), Version::parse(other)) {
        (Ok(version), Ok(other)) => version < other,
        _ => false,
    }
}

const VERSION: &str = env!("CARGO_PKG_VERSION");
