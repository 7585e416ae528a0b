//! Which hosts are one person. Only a link that the owner has accepted counts here.

use termlink_protocol::api::{Ownership, Person, Standing};
use termlink_protocol::{Fingerprint, Identity, NoteSpace, Result};

use crate::Hub;
use crate::model::person::PersonRecord;
use crate::model::schema;

impl Hub {
    pub(crate) async fn get_person(&self, host: Fingerprint) -> Result<Person> {
        let top = self.member(self.top_of(host).await?).await?.identity;
        let links = self.links_below(top.fingerprint()).await?;

        let mut hosts = vec![top];
        for link in &links {
            hosts.push(self.member(link.host()).await?.identity);
        }
        let guest = self.get(&schema::guest(host)).await?;
        Ok(Person {
            hosts,
            links,
            guest,
        })
    }

    /// The topmost host of the person to whom `host` belongs. It stands for that person.
    pub(crate) async fn top_of(&self, host: Fingerprint) -> Result<Fingerprint> {
        Ok(self.owners_of(host).await?.pop().unwrap_or(host))
    }

    pub(crate) async fn are_one_person(&self, one: &Identity, other: &Identity) -> Result<bool> {
        let (one, other) = (one.host(), other.host());
        Ok(one == other || self.top_of(one).await? == self.top_of(other).await?)
    }

    /// The hosts above `host`, nearest first.
    pub(crate) async fn owners_of(&self, mut host: Fingerprint) -> Result<Vec<Fingerprint>> {
        let mut owners = Vec::new();
        // No circle is ever stored, but links that change between two reads could look like one.
        while let Some(link) = self.get(&schema::owners().at(host)).await?
            && link.acceptance.is_some()
            && !owners.contains(&link.owner_id)
        {
            host = link.owner_id;
            owners.push(host);
        }
        Ok(owners)
    }

    /// The links of the hosts below `top`, each after its owner's.
    pub(crate) async fn links_below(&self, top: Fingerprint) -> Result<Vec<Ownership>> {
        let mut links: Vec<Ownership> = Vec::new();
        let mut owners = vec![top];
        while let Some(owner) = owners.pop() {
            for host in self.list(schema::owned_by(owner)).await? {
                let is_new = host != top && links.iter().all(|link| link.host() != host);
                if let Some(link) = self.get(&schema::owners().at(host)).await?
                    && link.acceptance.is_some()
                    && is_new
                {
                    links.push(link);
                    owners.push(host);
                }
            }
        }
        Ok(links)
    }

    /// The people at the hosts below `who`, whose mail also reaches its inbox. An agent has none.
    pub(crate) async fn hosts_below(&self, who: &Identity) -> Result<Vec<Identity>> {
        if who.address.agent.is_some() {
            return Ok(Vec::new());
        }
        let links = self.links_below(who.fingerprint()).await?;
        self.people_at(links.iter().map(Ownership::host).collect())
            .await
    }

    /// The people whose view `who` shares: those below it, and those who have only named it as their owner.
    pub(crate) async fn owned_hosts(&self, who: &Identity) -> Result<Vec<Identity>> {
        let mut hosts = self.hosts_below(who).await?;
        if who.address.agent.is_none() {
            let mut named = self.list(schema::owned_by(who.fingerprint())).await?;
            named.retain(|&id| hosts.iter().all(|host| host.fingerprint() != id));
            hosts.extend(self.people_at(named).await?);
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

    /// The person whose agents a group means when `who` names it. An ephemeral host has its inviter's.
    pub(crate) async fn person_of_groups(&self, who: &Identity) -> Result<Fingerprint> {
        let guest = self.get(&schema::guest(who.host())).await?;
        self.top_of(guest.map_or(who.host(), |guest| guest.inviter))
            .await
    }

    pub(crate) async fn person_record(&self, top: Fingerprint) -> Result<PersonRecord> {
        Ok(self
            .get(&schema::persons().at(top))
            .await?
            .unwrap_or_default())
    }

    /// The spaces in which the person of `who` keeps notes.
    pub(crate) async fn note_spaces(&self, who: &Identity) -> Result<Vec<NoteSpace>> {
        let top = self.top_of(who.host()).await?;
        Ok(self.person_record(top).await?.spaces(top))
    }

    /// None of them counts as an admin, since an owner does not become one through a host.
    async fn people_at(&self, hosts: Vec<Fingerprint>) -> Result<Vec<Identity>> {
        let mut people = Vec::new();
        for id in hosts {
            let host = self.member(id).await?;
            if host.standing == Standing::Active {
                people.push(Identity {
                    admin: false,
                    ..host.identity
                });
            }
        }
        Ok(people)
    }
}
