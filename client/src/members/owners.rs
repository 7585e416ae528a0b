//! A host's owner: another host, whose person reads and answers what this host's person does.

use termlink_protocol::api::{Identify, Ownership, PageOwners, SetOwner};
use termlink_protocol::job::Job;
use termlink_protocol::ownership::OwnerGrant;
use termlink_protocol::{Address, Code, Identity, Result, Target};

use crate::{Client, Members};

impl Members<'_> {
    /// Names the owner of this host, in place of any earlier one. Only the host's person may.
    pub async fn set_owner(self, owner: Target) -> Result<Identity> {
        // An owner is always a host, so a bare name means one.
        let target = match owner {
            Target::Name(host) => Target::Address(Address::person(host)),
            other => other,
        };
        let owner = self.resolve(target.clone()).await?;
        if matches!(target, Target::Fingerprint(wanted) if wanted != owner.fingerprint()) {
            return Err(Code::Damaged.error(format!("the hub gave another key for {target}")));
        }

        let grant = OwnerGrant::sign(&self.client.inner.key, &self.client.hub_key(), &owner.key);
        self.client
            .call(SetOwner::new(Some((owner.fingerprint(), grant))))
            .await?;
        Ok(owner)
    }

    /// Leaves this host without an owner, at once. It is safe to repeat.
    pub async fn clear_owner(self) -> Result<()> {
        self.client.call(SetOwner::new(None)).await
    }

    /// Every host that has an owner.
    pub async fn ownerships(self) -> Result<Vec<Ownership>> {
        self.client.all_pages(|after| PageOwners { after }).await
    }
}

impl Client {
    /// The grant by which this person answers a job's question as the owner of either side's host.
    pub(crate) async fn grant_for(&self, job: &Job) -> Result<Option<OwnerGrant>> {
        let me = self.identity().fingerprint();
        if me == job.requester_id || self.identity().address.agent.is_some() {
            return Ok(None);
        }

        let mut hosts = Vec::new();
        for fingerprint in [job.requester_id].into_iter().chain(job.owner_id) {
            hosts.push(self.call(Identify { fingerprint }).await?.host());
        }
        if hosts.contains(&me) {
            return Ok(None);
        }

        let mut all = self.members().ownerships().await?.into_iter();
        let mine = all.find(|one| one.owner_id == me && hosts.contains(&one.host()));
        Ok(mine.map(|ownership| ownership.grant))
    }
}
