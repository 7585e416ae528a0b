//! The hub's members: finding them, inviting and revoking them, and their sessions and claims.

pub(crate) mod claims;
pub(crate) mod hosts;
pub(crate) mod persons;
pub(crate) mod session;
mod trust;

use std::collections::BTreeMap;

use termlink_protocol::Address;
use termlink_protocol::api::{
    self, Discover, GetWorkers, Member, PageAgents, PageMembers, Presence, WorkerStatus,
};
use termlink_protocol::limits::LIST_ITEMS;
use termlink_protocol::{Code, Fingerprint, Identity, PublicKey, Result, Target};

use crate::request::Wait;
use crate::{Client, blocking, lock};

impl Client {
    /// Finds, invites and revokes hosts and agents.
    pub fn members(&self) -> Members<'_> {
        Members { client: self }
    }
}

/// The handle from [`Client::members`].
#[derive(Clone, Copy, Debug)]
pub struct Members<'a> {
    client: &'a Client,
}

impl Members<'_> {
    /// The agents that fit `filter`; by default, all who are online.
    ///
    /// It fails only as [any request can](crate#errors). It only reads, so the future can be
    /// dropped.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::Discover};
    /// # async fn example(client: Client) -> Result<()> {
    /// for agent in client.members().discover(Discover::default()).await? {
    ///     println!("{} is online", agent.address);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn discover(self, filter: Discover) -> Result<Vec<Presence>> {
        let page = |after| PageAgents {
            filter: filter.clone(),
            after,
        };
        let mut agents = self.client.all_pages(page).await?;
        agents.sort_by_cached_key(|agent| agent.address.to_string());
        Ok(agents)
    }

    /// The agent at `address`, online or not, if there is one.
    pub async fn agent(self, address: &Address) -> Result<Option<Presence>> {
        let filter = Discover {
            name: address.agent.clone(),
            all: true,
            ..Discover::default()
        };
        let namesakes = self.discover(filter).await?;
        Ok(namesakes
            .into_iter()
            .find(|agent| agent.address == *address))
    }

    /// What those of `agents` that are workers offer, and how busy they are.
    pub async fn workers(self, agents: &[Presence]) -> Result<BTreeMap<Fingerprint, WorkerStatus>> {
        let mut workers = BTreeMap::new();

        let ids: Vec<_> = agents
            .iter()
            .filter(|agent| agent.is_worker())
            .filter_map(|agent| agent.fingerprint)
            .collect();
        for some in ids.chunks(LIST_ITEMS) {
            let agents = some.to_vec();
            workers.extend(self.client.call(GetWorkers { agents }).await?);
        }
        Ok(workers)
    }

    /// The hosts and agents that are not retired, by address.
    pub async fn list(self) -> Result<Vec<Member>> {
        self.client.all_pages(|after| PageMembers { after }).await
    }

    /// The one identity that `target` means.
    ///
    /// A bare name means the agent of this identity's own person, if there is one.
    /// It fails with [`Code::UnknownPeer`] if there is none, and with [`Code::Ambiguous`] if a bare
    /// name fits several.
    pub async fn resolve(self, target: Target) -> Result<Identity> {
        self.client.call(api::Resolve { target }).await
    }

    /// Ends a host's or an agent's key for good, and returns whose it was. Only an admin may.
    ///
    /// If a restore brings the key back, this host revokes it again when it next connects.
    pub async fn revoke(self, target: Target) -> Result<Identity> {
        let epoch = self.client.epoch();
        let member = self.client.call(api::Revoke { target }).await?;

        let hub = self.client.membership().clone();
        let revoked = member.clone();
        if let Err(error) = blocking::run(move || hub.note_revocation(revoked, epoch)).await {
            tracing::warn!("this host cannot repeat the revocation after a restore: {error}");
        }
        Ok(member)
    }
}

impl Client {
    /// The host of the author of a message whose signature this client has checked.
    pub(crate) fn host_of(&self, message: &termlink_protocol::Message) -> Result<Fingerprint> {
        let authors = lock(&self.inner.authors);
        let author = authors
            .values()
            .find(|author| author.fingerprint() == message.sender_id);
        author
            .map(Identity::host)
            .ok_or_else(|| Code::Other.error("that message was not read by this client"))
    }

    /// The identity behind a key that signed something, checked against its host's certificate.
    /// With [`Wait::ForEvent`], the look-up outlasts an outage.
    pub(crate) async fn author(&self, key: PublicKey, wait: Wait) -> Result<Identity> {
        if let Some(known) = lock(&self.inner.authors).get(&key) {
            return Ok(known.clone());
        }

        let fingerprint = key.fingerprint();
        let request = api::Identify { fingerprint };
        let author = self.exchange(request, &[], wait).await?.reply;
        if author.key != key || !author.is_certified(&self.hub_key()) {
            let message = format!("the hub's name for key {fingerprint} is not signed by a host");
            return Err(Code::Damaged.error(message));
        }

        lock(&self.inner.authors).insert(key, author.clone());
        Ok(author)
    }
}
