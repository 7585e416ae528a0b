//! Finding the hub's members.

pub(crate) mod claims;
pub(crate) mod hosts;
mod owners;
pub(crate) mod session;

use std::collections::BTreeMap;

use termlink_protocol::api::{
    self, Discover, GetWorkers, Member, PageAgents, PageMembers, Presence, WorkerStatus,
};
use termlink_protocol::limits::LIST_ITEMS;
use termlink_protocol::{Address, Code, Fingerprint, Identity, Message, PublicKey, Result, Target};

use crate::{Client, lock};

impl Client {
    /// The agents that fit `filter`; by default, all who are online.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, api::Discover};
    /// # async fn example(client: Client) -> Result<()> {
    /// for agent in client.discover(Discover::default()).await? {
    ///     println!("{} is online", agent.address);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn discover(&self, filter: Discover) -> Result<Vec<Presence>> {
        let page = |after| {
            let mut request = PageAgents::default();
            request.filter = filter.clone();
            request.after = after;
            request
        };
        let mut agents = self.all_pages(page).await?;
        agents.sort_by_cached_key(|agent| agent.address.to_string());
        Ok(agents)
    }

    /// What those of `agents` that are workers offer, and how busy they are.
    pub async fn workers(
        &self,
        agents: &[Presence],
    ) -> Result<BTreeMap<Fingerprint, WorkerStatus>> {
        let mut workers = BTreeMap::new();

        let ids: Vec<_> = agents
            .iter()
            .filter(|agent| agent.is_worker())
            .filter_map(|agent| agent.fingerprint)
            .collect();
        for some in ids.chunks(LIST_ITEMS) {
            let mut request = GetWorkers::default();
            request.agents = some.to_vec();
            workers.extend(self.call(request).await?);
        }
        Ok(workers)
    }

    /// The hosts and agents that are not retired, by address.
    pub async fn members(&self) -> Result<Vec<Member>> {
        let page = |after| {
            let mut request = PageMembers::default();
            request.after = after;
            request
        };
        self.all_pages(page).await
    }

    /// The one identity that `target` means.
    pub async fn resolve(&self, target: Target) -> Result<Identity> {
        self.call(api::Resolve { target }).await
    }

    /// Whom a private message is for. A message on a channel has no one recipient.
    pub async fn recipient_of(&self, message: &Message) -> Result<Option<Address>> {
        let Some(fingerprint) = message.topic.other_side(message.sender_id) else {
            return Ok(None);
        };
        if let Some(known) = lock(&self.inner.recipients).get(&fingerprint) {
            return Ok(Some(known.clone()));
        }

        let address = self.call(api::Identify { fingerprint }).await?.address;
        lock(&self.inner.recipients).insert(fingerprint, address.clone());
        Ok(Some(address))
    }

    /// The identity behind a key that signed something, checked against its host's certificate.
    /// With `waits`, the look-up outlasts an outage.
    pub(crate) async fn author(&self, key: PublicKey, waits: bool) -> Result<Identity> {
        if let Some(known) = lock(&self.inner.authors).get(&key) {
            return Ok(known.clone());
        }

        let fingerprint = key.fingerprint();
        let request = api::Identify { fingerprint };
        let (author, _no_payload) = self.exchange(request, &[], waits).await?;
        if author.key != key || !author.is_certified(&self.hub_key()) {
            let message = format!("the hub's name for key {fingerprint} is not signed by a host");
            return Err(Code::Damaged.error(message));
        }

        lock(&self.inner.authors).insert(key, author.clone());
        Ok(author)
    }
}
