//! The members of a hub: their records, their standing, and which one a name means.

use termlink_protocol::api::{Member, Paged, Standing};
use termlink_protocol::{
    Address, Code, Detail, Error, Fingerprint, Identity, PublicKey, Result, Target,
};

use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::service::paging::all_pages;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    /// Whom this member means by `target`. A bare name is its own person's agent, if there is one.
    pub(crate) async fn resolve(&self, target: Target) -> Result<Identity> {
        let hub = &self.hub;
        let Target::Name(name) = &target else {
            return hub.identify(target).await;
        };

        let mut own = Vec::new();
        for namesake in hub.roster(&format!("{name}@")).await? {
            if namesake.standing == Standing::Active
                && hub
                    .are_one_person(&self.identity, &namesake.identity)
                    .await?
            {
                own.push(namesake);
            }
        }
        // One project on two machines gives two agents one name, and neither means itself.
        if own.len() > 1 {
            own.retain(|namesake| namesake.identity.key != self.identity.key);
        }

        match own.len() {
            0 => hub.identify(target).await,
            1 => Ok(own.remove(0).identity),
            _ => Err(ambiguous_target(&target, &own)),
        }
    }
}

impl Hub {
    /// The member who holds `key`, or `None` if it is not enrolled. Fails if it is revoked or retired.
    pub(crate) async fn authenticate(&self, key: PublicKey) -> Result<Option<Identity>> {
        match self.find_member(key.fingerprint()).await? {
            Some(member) if member.identity.key == key => member.active().map(Some),
            _ => Ok(None),
        }
    }

    /// Returns when a member's connection must end, with the reason. Either the member no longer
    /// counts, or the hub has lost touch with its store and could miss a revocation.
    pub(crate) async fn access_ended(&self, who: &Identity) -> Error {
        let own_key = schema::members().at(who.fingerprint());
        let host_key = schema::members().at(who.host());
        let mut watch = self.store.watch(&[own_key.as_str(), host_key.as_str()]);
        let mut term_ended = std::pin::pin!(self.node.term_ended());

        loop {
            if let Err(reason) = self.require_ready().await {
                return reason;
            }
            if let Err(reason) = self.authenticate(who.key).await {
                return reason;
            }

            tokio::select! {
                () = watch.changed() => {}
                reason = &mut term_ended => return reason,
            }
        }
    }

    /// The member with this fingerprint, who must exist.
    pub(crate) async fn member(&self, id: Fingerprint) -> Result<Member> {
        let member = self.find_member(id).await?;
        member
            .ok_or_else(|| Code::UnknownPeer.error(format!("no identity has the fingerprint {id}")))
    }

    /// The member with this fingerprint, if any. An agent's standing is never better than its host's.
    pub(crate) async fn find_member(&self, id: Fingerprint) -> Result<Option<Member>> {
        let Some(mut member) = self.get(&schema::members().at(id)).await? else {
            return Ok(None);
        };

        if member.standing == Standing::Active && member.identity.address.agent.is_some() {
            let host = self
                .get(&schema::members().at(member.identity.host()))
                .await?;
            member.standing = host.map_or(Standing::Revoked, |host| host.standing);
        }
        Ok(Some(member))
    }

    /// The members that are not retired and whose address starts with `prefix`, by address.
    pub(crate) async fn roster(&self, prefix: &str) -> Result<Vec<Member>> {
        let holders = self.list(schema::addresses().starting(prefix)).await?;

        self.unretired(holders.concat()).await
    }

    /// All members that are not retired, by address.
    pub(crate) async fn list_members(&self) -> Result<Vec<Member>> {
        all_pages(|after| self.roster_page("", after)).await
    }

    /// A page of the [roster](Self::roster).
    pub(crate) async fn roster_page(
        &self,
        prefix: &str,
        after: Option<String>,
    ) -> Result<Paged<Member>> {
        let addresses = schema::addresses().starting(prefix);
        let page = self.page_of(addresses, after.as_deref()).await?;

        let holders = page.items.into_iter().flat_map(|(_, holders)| holders);
        let members = self.unretired(holders.collect()).await?;
        Ok(Paged::new(members, page.next))
    }

    /// An agent that enrolled just as its host left still holds an address, and is left out here.
    async fn unretired(&self, ids: Vec<Fingerprint>) -> Result<Vec<Member>> {
        let mut members = Vec::new();
        for id in ids {
            let member = self.member(id).await?;
            if member.standing != Standing::Retired {
                members.push(member);
            }
        }
        Ok(members)
    }

    /// The identity of the one member that `target` means.
    pub(crate) async fn identify(&self, target: Target) -> Result<Identity> {
        Ok(self.resolve(&target).await?.identity)
    }

    /// The one member that `target` means.
    pub(crate) async fn resolve(&self, target: &Target) -> Result<Member> {
        let found = match target {
            Target::Fingerprint(id) => return self.member(*id).await,
            Target::Address(address) => self.newest_holder(address).await?,
            Target::Name(name) => {
                let mut namesakes = self.roster(&format!("{name}@")).await?;
                if namesakes.len() > 1 {
                    namesakes = self.without_departed(namesakes).await?;
                }
                if namesakes.len() > 1 {
                    return Err(ambiguous_target(target, &namesakes));
                }
                namesakes.pop()
            }
        };

        match found {
            Some(member) => Ok(member),
            None => Err(unknown_target(target, &self.roster("").await?)),
        }
    }

    /// Of all who have held an address, only the newest can be active.
    async fn newest_holder(&self, address: &Address) -> Result<Option<Member>> {
        let holders = self
            .get(&schema::address(address))
            .await?
            .unwrap_or_default();
        match holders.last() {
            Some(&id) => self.member(id).await.map(Some),
            None => Ok(None),
        }
    }
}

impl Transaction<'_> {
    /// Adds a member, unless its fingerprint or its address is taken.
    pub(crate) async fn add_member(
        &mut self,
        identity: &Identity,
        invited_by: Option<Address>,
    ) -> Result<()> {
        let id = identity.fingerprint();
        if let Some(holder) = self.get(&schema::members().at(id)).await? {
            let message = format!(
                "the fingerprint {id} belongs to {}",
                holder.identity.address
            );
            return Err(Code::Conflict.error(message).hint("Use another key."));
        }

        let address_key = schema::address(&identity.address);
        let mut holders = self.get(&address_key).await?.unwrap_or_default();
        if let Some(&newest) = holders.last() {
            require_address_free(identity, &self.hub.member(newest).await?)?;
        }
        holders.push(id);
        self.put(address_key, &holders);

        let member = Member {
            identity: identity.clone(),
            standing: Standing::Active,
            joined: now(),
            invited_by,
        };
        self.put(schema::members().at(id), &member);
        Ok(())
    }
}

/// Fails unless `newcomer` may take over the address that `holder` had last.
fn require_address_free(newcomer: &Identity, holder: &Member) -> Result<()> {
    let address = &newcomer.address;
    if address.agent.is_none() && holder.standing == Standing::Active {
        let host = &address.host;
        return Err(Code::Conflict
            .error(format!("the host name {host} is taken"))
            .detail(Detail::HostNameTaken { host: host.clone() }));
    }

    if holder.identity.host() == newcomer.host() {
        let id = holder.identity.fingerprint();
        return Err(Code::Conflict
            .error(format!("{address} already has another key ({id})"))
            .detail(Detail::AgentHasOtherKey { fingerprint: id }));
    }
    Ok(())
}

fn unknown_target(target: &Target, members: &[Member]) -> Error {
    let typed = target.to_string();
    let error = Code::UnknownPeer.error(format!("no peer is called {typed}"));

    let Some(name) = similar_name(&typed, members) else {
        return error;
    };
    error.detail(Detail::MisspelledPeer {
        similar: name.to_string(),
    })
}

/// The active member's name that is most like `typed`, if it is close enough to be a typo.
fn similar_name(typed: &str, members: &[Member]) -> Option<String> {
    let mut scored = Vec::new();
    for member in members {
        if member.standing != Standing::Active {
            continue;
        }
        let address = &member.identity.address;
        let name = if typed.contains('@') {
            address.to_string()
        } else {
            address.display_name()
        };
        scored.push((strsim::jaro_winkler(typed, &name), name));
    }

    let (similarity, name) = scored.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    (similarity > TYPO_SIMILARITY).then_some(name)
}

pub(crate) fn ambiguous_target(target: &Target, members: &[Member]) -> Error {
    let mut matches = Vec::new();
    for member in members {
        let identity = &member.identity;
        let note = if member.standing == Standing::Active {
            ""
        } else {
            ", revoked"
        };
        matches.push(format!(
            "{} ({}{note})",
            identity.address,
            identity.fingerprint()
        ));
    }

    Code::Ambiguous.error(format!(
        "{target} is ambiguous: it fits {}",
        matches.join(", ")
    ))
}

/// Above this Jaro-Winkler similarity, from 0 to 1, a name is suggested.
const TYPO_SIMILARITY: f64 = 0.8;
