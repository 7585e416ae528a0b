//! Linking a host to its owner. The host names its owner, the owner accepts it, and either ends that.

use termlink_protocol::api::{AcceptHost, Ownership, Paged, SetOwner, Standing};
use termlink_protocol::ownership::OwnerGrant;
use termlink_protocol::person::Acceptance;
use termlink_protocol::{Code, Detail, Error, Fingerprint, Hash, Identity, Result, Signature};

use crate::Hub;
use crate::model::invite::invite_id;
use crate::model::person::PersonRecord;
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;

impl Principal {
    pub(crate) async fn set_owner(&self, request: SetOwner) -> Result<()> {
        self.require_person("name its owner")?;
        let me = &self.identity;
        let Some((owner, grant)) = request.owner else {
            return self.unlink(me).await;
        };
        let owner = self.check_grant(owner, &grant).await?;
        let id = owner.fingerprint();

        self.hub
            .transact(async |tx| {
                let earlier = tx.get(&schema::owners().at(me.fingerprint())).await?;
                if let Some(link) = earlier.filter(|link| link.owner_id == id)
                    && (link.acceptance.is_some() || request.invite.is_none())
                {
                    return Ok(());
                }

                tx.refuse_circle(me, &owner).await?;
                let acceptance = match request.invite {
                    Some((digest, signature)) => {
                        tx.use_invite(me, &owner, digest, signature).await?
                    }
                    None => None,
                };
                let link = Ownership {
                    owner: owner.address.clone(),
                    owner_id: id,
                    grant: grant.clone(),
                    acceptance,
                };
                tx.end_ownership(me.fingerprint()).await?;
                tx.put_link(&link).await?;
                tx.audit(
                    me,
                    "owner",
                    format!("named {} ({id}) as its owner", owner.address),
                )
            })
            .await
    }

    pub(crate) async fn accept_host(&self, request: AcceptHost) -> Result<()> {
        self.require_person("accept a host")?;
        let me = &self.identity;
        let host = self.hub.require_recipient(request.host).await?.identity;
        let acceptance = request.acceptance;
        if acceptance.owner != me.key || !acceptance.is_for(&self.hub.key, &host.key) {
            return Err(Code::BadSignature.error("this host has not signed that acceptance"));
        }
        for side in [me, &host] {
            if self.hub.is_ephemeral(side.host()).await? {
                let message = format!(
                    "{} is ephemeral, and so is no person's own host",
                    side.address
                );
                return Err(Code::Invalid
                    .error(message)
                    .hint("Trust the hosts of its invite instead."));
            }
        }

        self.hub
            .transact(async |tx| {
                let mut link = match tx.get(&schema::owners().at(request.host)).await? {
                    Some(link) if link.owner_id == me.fingerprint() => link,
                    _ => return Err(not_owned(&host, me)),
                };
                if link.acceptance.is_some() {
                    return Ok(());
                }

                tx.refuse_circle(&host, me).await?;
                link.acceptance = Some(acceptance.clone());
                tx.put_link(&link).await?;
                tx.audit(
                    me,
                    "owner",
                    format!("accepted {} ({}) as its own", host.address, request.host),
                )
            })
            .await
    }

    pub(crate) async fn drop_host(&self, host: Fingerprint) -> Result<()> {
        self.require_person("drop a host")?;
        let me = &self.identity;
        let has_owner = self.hub.get(&schema::owners().at(host)).await?.is_some();
        let host = self.hub.member(host).await?.identity;
        let owned = self.hub.owned_hosts(me).await?;

        if owned.iter().any(|owned| owned.key == host.key) {
            return self.unlink(&host).await;
        }
        // A repeat finds the host alone.
        if !has_owner && !self.hub.are_one_person(me, &host).await? {
            return Ok(());
        }
        Err(Code::Forbidden
            .error(format!("{} does not own {}", me.address, host.address))
            .hint("Only a host's owner can drop it. A host leaves its own owner by clearing that."))
    }

    async fn unlink(&self, host: &Identity) -> Result<()> {
        self.hub
            .transact(async |tx| {
                let Some(old) = tx.end_ownership(host.fingerprint()).await? else {
                    return Ok(());
                };
                let details = format!(
                    "said that {} is no longer owned by {} ({})",
                    host.address, old.owner, old.owner_id
                );
                tx.audit(&self.identity, "owner", details)
            })
            .await
    }

    /// Returns the owner that `grant` names.
    async fn check_grant(&self, owner: Fingerprint, grant: &OwnerGrant) -> Result<Identity> {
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
        Ok(owner)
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
}

impl Transaction<'_> {
    /// Leaves `host` without an owner, and returns the link that it had. Its notes stay with the
    /// owner, and both keep their blocks.
    pub(crate) async fn end_ownership(&mut self, host: Fingerprint) -> Result<Option<Ownership>> {
        let Some(link) = self.get(&schema::owners().at(host)).await? else {
            return Ok(None);
        };

        if link.acceptance.is_some() {
            let top = self.top_of(link.owner_id).await?;
            let left = self.person_record(top).await?;
            let mut alone = self.person_record(host).await?;
            alone.keep_blocks(host, &left);
            self.put(schema::persons().at(host), &alone);
        }
        self.delete(schema::owners().at(host));
        self.delete(schema::owned_by(link.owner_id).at(host));
        Ok(Some(link))
    }

    /// Ends all links of a host that is revoked or retired. If it was the topmost of its person,
    /// each host that it owned keeps that person's notes and blocks.
    pub(crate) async fn end_links(&mut self, host: Fingerprint) -> Result<()> {
        let own_link = self.end_ownership(host).await?;
        let mut was_last = own_link.is_none_or(|link| link.acceptance.is_none());
        let mut estate = self.person_record(host).await?;

        for owned in self.hub.list(schema::owned_by(host)).await? {
            let link = self.end_ownership(owned).await?;
            if link.is_some_and(|link| link.acceptance.is_some()) {
                let mut heir = self.person_record(owned).await?;
                heir.inherit(host, &estate);
                self.put(schema::persons().at(owned), &heir);
                was_last = false;
            }
        }

        if was_last {
            estate.has_lost_notes = true;
            self.put(schema::persons().at(host), &estate);
        }
        Ok(())
    }

    /// Stores a link. With an acceptance, the host's notes and trust pass to the owner's person.
    async fn put_link(&mut self, link: &Ownership) -> Result<()> {
        let host = link.host();
        self.put(schema::owners().at(host), link);
        self.put(schema::owned_by(link.owner_id).at(host), &host);
        if link.acceptance.is_none() {
            return Ok(());
        }

        // A revocation that comes in between would miss this link.
        for side in [host, link.owner_id] {
            if let Some(member) = self.get(&schema::members().at(side)).await? {
                member.active()?;
            }
        }

        let top = self.top_of(link.owner_id).await?;
        let mut person = self.person_record(top).await?;
        let brought = self.person_record(host).await?;
        person.inherit(host, &brought);
        self.put(schema::persons().at(top), &person);
        self.put(schema::persons().at(host), &brought.handed_over());
        Ok(())
    }

    /// What is stored of the person whose topmost host is `top`.
    pub(crate) async fn person_record(&mut self, top: Fingerprint) -> Result<PersonRecord> {
        let record = self.get(&schema::persons().at(top)).await?;
        Ok(record.unwrap_or_default())
    }

    /// Like [`Hub::top_of`]. The commit fails if a link on the way has changed.
    pub(crate) async fn top_of(&mut self, host: Fingerprint) -> Result<Fingerprint> {
        Ok(self.chain_from(host).await?.pop().unwrap_or(host))
    }

    async fn chain_from(&mut self, mut host: Fingerprint) -> Result<Vec<Fingerprint>> {
        let mut chain = vec![host];
        while let Some(link) = self.get(&schema::owners().at(host)).await?
            && link.acceptance.is_some()
            && !chain.contains(&link.owner_id)
        {
            host = link.owner_id;
            chain.push(host);
        }
        Ok(chain)
    }

    async fn refuse_circle(&mut self, host: &Identity, owner: &Identity) -> Result<()> {
        if !self
            .chain_from(owner.fingerprint())
            .await?
            .contains(&host.fingerprint())
        {
            return Ok(());
        }
        Err(Code::Conflict
            .error(format!(
                "{} already owns {}, so it cannot be the other way round too",
                host.address, owner.address
            ))
            .hint("The two are one person as they are."))
    }

    /// The acceptance that an invite of `owner` gives to `host`, if it is one for the owner's own hosts.
    /// It takes a use of the invite, unless the host has just taken one to join.
    async fn use_invite(
        &mut self,
        host: &Identity,
        owner: &Identity,
        digest: Hash,
        signature: Signature,
    ) -> Result<Option<Acceptance>> {
        let id = invite_id(&digest);
        let mut invite = self.known_invite(digest).await?;
        let Some(endorsed_key) = invite.key.zip(invite.endorsement) else {
            return Ok(None);
        };
        if self.hub.is_ephemeral(host.fingerprint()).await? {
            return Ok(None);
        }

        let acceptance = Acceptance {
            owner: owner.key,
            signature,
            invite: Some(endorsed_key),
        };
        if !acceptance.is_for(&self.hub.key, &host.key) {
            return Err(Code::BadSignature.error("the invite has not signed this host's key"));
        }

        let unused = schema::unused_acceptance(host.fingerprint());
        if self.get(&unused).await?.as_ref() == Some(&id) && !invite.withdrawn {
            self.delete(unused);
        } else {
            self.hub.require_usable(&invite).await?;
            invite.terms.uses -= 1;
            self.put(schema::invites().at(id), &invite);
        }
        Ok(Some(acceptance))
    }
}

fn not_owned(host: &Identity, owner: &Identity) -> Error {
    Code::Conflict
        .error(format!(
            "{} has not named {} as its owner",
            host.address, owner.address
        ))
        .detail(Detail::NotOwned {
            host: host.address.host.clone(),
            owner: owner.address.host.clone(),
        })
}
