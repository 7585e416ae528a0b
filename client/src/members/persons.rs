//! Which hosts are one person: linking them, and checking those links without the hub's word.

use std::collections::BTreeMap;

use termlink_protocol::api::{
    AcceptHost, DropHost, GetPerson, Identify, Ownership, PageOwners, Person, RecoverNotes,
    SetOwner,
};
use termlink_protocol::job::{Job, meta};
use termlink_protocol::ownership::OwnerGrant;
use termlink_protocol::person::{self, Acceptance};
use termlink_protocol::{
    Address, Code, Draft, Fingerprint, Identity, Invite, Message, PublicKey, Result, Target,
    statement,
};

use crate::request::Wait;
use crate::{Client, lock};

impl Client {
    /// Links a person's hosts, and says whom that person trusts.
    pub fn persons(&self) -> Persons<'_> {
        Persons { client: self }
    }
}

/// The handle from [`Client::persons`]. Only the person at a host may change anything with it.
#[derive(Clone, Copy, Debug)]
pub struct Persons<'a> {
    pub(super) client: &'a Client,
}

impl Persons<'_> {
    /// The hosts of this identity's person, each after its owner.
    ///
    /// It fails only as [any request can](crate#errors). It only reads, so the future can be dropped.
    ///
    /// ```no_run
    /// # async fn example(client: termlink_client::Client) -> termlink_client::Result<()> {
    /// for host in client.persons().my_hosts().await? {
    ///     println!("{} is one of yours", host.address);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn my_hosts(self) -> Result<Vec<Identity>> {
        let me = self.client.identity();
        let mut person = self.of(me.host()).await?;
        let links = self.verify(&person);
        person
            .hosts
            .retain(|host| links.are_one(host.key, me.host_key()));
        Ok(person.hosts)
    }

    /// Whether the host with this key belongs to this identity's person, by the signatures of both sides.
    pub async fn is_mine(self, host: PublicKey) -> Result<bool> {
        let mine = self.client.identity().host_key();
        Ok(host == mine
            || self
                .verify(&self.of(mine.fingerprint()).await?)
                .are_one(host, mine))
    }

    /// Whether a host has joined with an invite for ephemeral hosts, and so is no person's own.
    pub async fn is_ephemeral(self, host: Fingerprint) -> Result<bool> {
        Ok(self.of(host).await?.guest.is_some())
    }

    /// The hosts whose mail reaches this identity's inbox besides its own.
    pub async fn hosts_below(self) -> Result<Vec<Fingerprint>> {
        let me = self.client.identity();
        let person = self.of(me.host()).await?;
        let links = self.verify(&person);

        let is_below =
            |host: &&Identity| links.chain(host.key).skip(1).any(|owner| owner == me.key);
        Ok(person
            .hosts
            .iter()
            .filter(is_below)
            .map(Identity::fingerprint)
            .collect())
    }

    /// Names the owner of this host, in place of any earlier one. The two are one person once
    /// that owner [accepts](Self::accept).
    pub async fn set_owner(self, owner: Target) -> Result<Identity> {
        let owner = self.host(owner).await?;
        self.client.call(self.naming(&owner)).await?;
        Ok(owner)
    }

    /// Names the owner that an invite asks for, who has accepted this host by making that invite.
    pub async fn follow_invite(self, invite: &Invite) -> Result<Option<Identity>> {
        let me = self.client.identity();
        let Some(inviter) = invite.owner.filter(|&inviter| inviter != me.host()) else {
            return Ok(None);
        };

        let owner = self.host(Target::Fingerprint(inviter)).await?;
        let mut request = self.naming(&owner);
        if let Some(key) = invite.key() {
            let signature = key.sign(&statement::acceptance(&invite.hub, &me.key));
            request.invite = Some((invite.secret.digest(), signature));
        }
        self.client.call(request).await?;
        Ok(Some(owner))
    }

    /// Leaves this host without an owner, at once. It is safe to repeat.
    pub async fn clear_owner(self) -> Result<()> {
        self.client.call(SetOwner::default()).await
    }

    /// Makes a host that has named this one as its owner one of this person's own.
    pub async fn accept(self, host: Target) -> Result<Identity> {
        let client = self.client;
        let host = self.host(host).await?;
        let acceptance = Acceptance::sign(&client.inner.key, &client.hub_key(), &host.key);
        client
            .call(AcceptHost {
                host: host.fingerprint(),
                acceptance,
            })
            .await?;
        Ok(host)
    }

    /// Ends the link of a host that this one owns, at once. It is safe to repeat.
    pub async fn drop_host(self, host: Target) -> Result<Identity> {
        let host = self.host(host).await?;
        self.client
            .call(DropHost {
                host: host.fingerprint(),
            })
            .await?;
        Ok(host)
    }

    /// Gives the notes of the revoked host `lost`, which was its person's last, to the person of the
    /// host `to`, and returns that host. Only an admin may. It is safe to repeat.
    pub async fn recover_notes(self, lost: Fingerprint, to: Target) -> Result<Identity> {
        let heir = self.host(to).await?;
        self.client
            .call(RecoverNotes {
                from: lost,
                to: heir.fingerprint(),
            })
            .await?;
        Ok(heir)
    }

    /// The link of every host that has an owner, accepted or not.
    pub async fn ownerships(self) -> Result<Vec<Ownership>> {
        self.client.all_pages(|after| PageOwners { after }).await
    }

    /// The hosts that have named this one as their owner, and that it could accept.
    pub async fn pending(self) -> Result<Vec<Address>> {
        let mut pending = Vec::new();
        for link in self.ownerships().await? {
            if link.owner_id == self.client.identity().host() && link.acceptance.is_none() {
                let person = self.of(link.host()).await?;
                let host = person
                    .hosts
                    .into_iter()
                    .next()
                    .filter(|_| person.guest.is_none());
                pending.extend(host.map(|host| host.address));
            }
        }
        Ok(pending)
    }

    /// Fills in what the author of each message is to this identity.
    pub async fn relate(
        self,
        messages: impl IntoIterator<Item = &mut Message> + Send,
    ) -> Result<()> {
        let me = self.client.identity();
        let messages: Vec<_> = messages.into_iter().collect();
        // Each was looked up when its message's signature was checked.
        let authors: BTreeMap<_, _> = {
            let known = lock(&self.client.inner.authors);
            known
                .values()
                .map(|author| (author.fingerprint(), author.clone()))
                .collect()
        };
        let author_of = |message: &Message| authors.get(&message.sender_id);

        let is_remote = |author: &Identity| author.host_key() != me.host_key();
        let mut links = person::Persons::default();
        if messages
            .iter()
            .any(|message| author_of(message).is_some_and(is_remote))
        {
            // The wait for the messages may have used up the caller's time.
            let client = self.client.with_timeout(crate::Timeout::default());
            let request = GetPerson { host: me.host() };
            links = self.verify(&client.exchange(request, &[], Wait::ForAnswer).await?.reply);
        }

        for message in messages {
            message.relation =
                author_of(message).map(|author| links.relation(me, author, &message.metadata));
        }
        Ok(())
    }

    /// Adds to a requester's step what shows that this person may take it in the requester's place.
    pub(crate) async fn show_right(self, job: &Job, step: Draft) -> Result<Draft> {
        let me = self.client.identity();
        if me.fingerprint() == job.requester_id || me.address.agent.is_some() {
            return Ok(step);
        }

        let mut hosts = Vec::new();
        for fingerprint in [job.requester_id].into_iter().chain(job.owner_id) {
            hosts.push(self.client.call(Identify { fingerprint }).await?.host_key());
        }

        let mut person = self.of(me.host()).await?;
        let links = self.verify(&person);
        if links.are_one(me.key, hosts[0]) {
            let needed: Vec<_> = links.chain(me.key).chain(links.chain(hosts[0])).collect();
            person
                .links
                .retain(|link| needed.contains(&link.grant.host()));
            return Ok(step.with(meta::LINKS, serde_json::json!(person.links)));
        }

        let mut all = self.ownerships().await?.into_iter();
        let owned =
            all.find(|link| link.owner_id == me.host() && hosts.contains(&link.grant.host()));
        Ok(match owned.filter(|_| !hosts.contains(&me.key)) {
            Some(link) => step.with(meta::OWNER_GRANT, link.grant),
            None => step,
        })
    }

    pub(crate) async fn of(self, host: Fingerprint) -> Result<Person> {
        self.client.call(GetPerson { host }).await
    }

    pub(crate) fn verify(self, person: &Person) -> person::Persons {
        person::Persons::verify(&self.client.hub_key(), &person.links)
    }

    /// The identity that `target` means, where a bare name is that of a host.
    pub(super) async fn host(self, target: Target) -> Result<Identity> {
        let target = match target {
            Target::Name(host) => Target::Address(Address::person(host)),
            other => other,
        };
        let host = self.client.members().resolve(target.clone()).await?;
        if matches!(target, Target::Fingerprint(wanted) if wanted != host.fingerprint()) {
            return Err(Code::Damaged.error(format!("the hub gave another key for {target}")));
        }
        Ok(host)
    }

    fn naming(self, owner: &Identity) -> SetOwner {
        let grant = OwnerGrant::sign(&self.client.inner.key, &self.client.hub_key(), &owner.key);
        SetOwner {
            owner: Some((owner.fingerprint(), grant)),
            invite: None,
        }
    }
}
