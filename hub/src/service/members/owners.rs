//! A host's owner, who reads what the host's person reads. Only the host itself names it.

use termlink_protocol::api::{Ownership, Paged, SetOwner, Standing};
use termlink_protocol::ownership::OwnerGrant;
use termlink_protocol::{Code, Detail, Fingerprint, Identity, Result};

use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;

impl Principal {
    pub(crate) async fn set_owner(&self, request: SetOwner) -> Result<()> {
        let me = &self.identity;
        if me.address.agent.is_some() {
            return Err(Code::Forbidden
                .error(format!(
                    "{} is an agent, and only a host's person may name its owner",
                    me.address
                ))
                .detail(Detail::NeedsPerson {
                    host: me.address.host.clone(),
                }));
        }

        let wanted = match request.owner {
            Some((owner, grant)) => Some(self.check_grant(owner, grant).await?),
            None => None,
        };

        self.hub
            .transact(async |tx| {
                let earlier = tx.end_ownership(me.fingerprint()).await?;
                let details = match (&earlier, &wanted) {
                    (earlier, Some(new)) if *earlier != wanted => {
                        tx.put(schema::owners().at(new.host()), new);
                        tx.put(schema::owned_by(new.owner_id).at(new.host()), &new.host());
                        format!("named {} ({}) as its owner", new.owner, new.owner_id)
                    }
                    (Some(old), None) => {
                        format!("is no longer owned by {} ({})", old.owner, old.owner_id)
                    }
                    _ => {
                        tx.roll_back();
                        return Ok(());
                    }
                };

                tx.audit(me, "owner", details)
            })
            .await
    }

    async fn check_grant(&self, owner: Fingerprint, grant: OwnerGrant) -> Result<Ownership> {
        let owner = self.hub.require_recipient(owner).await?.identity;
        if owner.address.agent.is_some() || owner.key == self.identity.key {
            return Err(Code::Invalid
                .error(format!(
                    "{} cannot be the owner, which must be another host",
                    owner.address
                ))
                .detail(Detail::NeedsHost));
        }
        if grant.host() != self.identity.key || !grant.names(&self.hub.key, &owner.key) {
            return Err(Code::BadSignature.error("this host has not signed that grant"));
        }

        Ok(Ownership::new(
            owner.address.clone(),
            owner.fingerprint(),
            grant,
        ))
    }
}

impl Hub {
    pub(crate) async fn page_owners(&self, after: Option<String>) -> Result<Paged<Ownership>> {
        let page = self.page_of(schema::owners(), after.as_deref()).await?;

        let mut current = Vec::new();
        for (_, ownership) in page.items {
            let host = self.member(ownership.host()).await?;
            let owner = self.member(ownership.owner_id).await?;
            if host.standing == Standing::Active && owner.standing == Standing::Active {
                current.push(ownership);
            }
        }
        Ok(Paged::new(current, page.next))
    }

    /// The people whose view `who` shares as the owner of their hosts. None of them counts as an
    /// admin here, and what they own in turn is not passed on.
    pub(crate) async fn owned_hosts(&self, who: &Identity) -> Result<Vec<Identity>> {
        let mut hosts = Vec::new();
        if who.address.agent.is_some() {
            return Ok(hosts);
        }

        for id in self.list(schema::owned_by(who.fingerprint())).await? {
            let host = self.member(id).await?;
            if host.standing == Standing::Active {
                hosts.push(Identity {
                    admin: false,
                    ..host.identity
                });
            }
        }
        Ok(hosts)
    }

    /// The fingerprints of `who` and of the hosts that it owns.
    pub(crate) async fn self_and_owned(&self, who: &Identity) -> Result<Vec<Fingerprint>> {
        let mut ids = vec![who.fingerprint()];
        ids.extend(
            self.owned_hosts(who)
                .await?
                .iter()
                .map(Identity::fingerprint),
        );
        Ok(ids)
    }
}

impl Transaction<'_> {
    /// Leaves `host` without an owner, and returns the one that it had.
    pub(crate) async fn end_ownership(&mut self, host: Fingerprint) -> Result<Option<Ownership>> {
        let earlier = self.get(&schema::owners().at(host)).await?;
        if let Some(ownership) = &earlier {
            self.delete(schema::owners().at(host));
            self.delete(schema::owned_by(ownership.owner_id).at(host));
        }
        Ok(earlier)
    }
}
