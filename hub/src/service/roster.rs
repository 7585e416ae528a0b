//! The members of a hub: their records, their standing, and which one a name means.

use termlink_protocol::api::{Member, Standing};
use termlink_protocol::{Address, Code, Error, Fingerprint, Identity, PublicKey, Result, Target};

use crate::Hub;
use crate::model::schema;
use crate::service::transaction::Transaction;

impl Hub {
    /// The member with this fingerprint. An agent's standing is never better than its host's.
    pub(crate) async fn member(&self, id: Fingerprint) -> Result<Option<Member>> {
        let Some(mut member) = self.get(&schema::members().at(id)).await? else {
            return Ok(None);
        };
        if member.standing == Standing::Active && member.identity.address.agent.is_some() {
            let host = self
                .get(&schema::members().at(member.identity.host()))
                .await?;
            if host.is_none_or(|host| host.standing != Standing::Active) {
                member.standing = Standing::Revoked;
            }
        }
        Ok(Some(member))
    }

    pub(crate) async fn known(&self, id: Fingerprint) -> Result<Member> {
        let unknown = || Code::UnknownPeer.error(format!("no identity has the fingerprint {id}"));
        self.member(id).await?.ok_or_else(unknown)
    }

    /// Who holds `key`: none if it is not enrolled, an error if it no longer counts.
    pub(crate) async fn authenticate(&self, key: PublicKey) -> Result<Option<Identity>> {
        let member = self.member(key.fingerprint()).await?;
        member
            .filter(|member| member.identity.key == key)
            .map(Member::active)
            .transpose()
    }

    /// Returns when `who` may no longer act, or not through this connection, with the reason.
    pub(crate) async fn dismissal(&self, who: &Identity) -> Error {
        let (own, host) = (
            schema::members().at(who.fingerprint()),
            schema::members().at(who.host()),
        );
        let mut watch = self.store.watch(&[own.as_str(), host.as_str()]);
        let mut interruption = std::pin::pin!(self.node.interruption());
        loop {
            if let Err(reason) = self.ready().await.and(self.authenticate(who.key).await) {
                return reason;
            }
            tokio::select! { () = watch.changed() => {}, reason = &mut interruption => return reason }
        }
    }

    /// The members that are not retired and whose address starts with `start`, by address.
    pub(crate) async fn roster(&self, start: &str) -> Result<Vec<Member>> {
        let mut members = Vec::new();
        for id in self
            .list(schema::addresses().starting(start))
            .await?
            .concat()
        {
            members.push(self.known(id).await?);
        }
        Ok(members)
    }

    /// The one member that `target` means.
    pub(crate) async fn resolve(&self, target: &Target) -> Result<Member> {
        let found = match target {
            Target::Fingerprint(id) => return self.known(*id).await,
            // Only the newest holder of an address can be active.
            Target::Address(address) => match self.get(&schema::address(address)).await? {
                Some(holders) if !holders.is_empty() => {
                    vec![self.known(holders[holders.len() - 1]).await?]
                }
                _ => Vec::new(),
            },
            Target::Name(name) => self.roster(&format!("{name}@")).await?,
        };
        match <[Member; 1]>::try_from(found) {
            Ok([member]) => Ok(member),
            Err(none) if none.is_empty() => Err(unknown(target, &self.roster("").await?)),
            Err(several) => Err(ambiguous(target, &several)),
        }
    }
}

impl Transaction<'_> {
    /// Adds a member, unless its fingerprint or its address is taken.
    pub(crate) async fn enrol(
        &mut self,
        identity: &Identity,
        invited_by: Option<Address>,
    ) -> Result<()> {
        let (id, address) = (identity.fingerprint(), &identity.address);
        if let Some(holder) = self.get(&schema::members().at(id)).await? {
            let message = format!(
                "the fingerprint {id} belongs to {}",
                holder.identity.address
            );
            return Err(Code::Conflict.error(message).hint("Use another key."));
        }
        let mut holders = self
            .get(&schema::address(address))
            .await?
            .unwrap_or_default();
        if let Some(&latest) = holders.last() {
            let holder = self.hub.known(latest).await?;
            if address.agent.is_none() && holder.standing == Standing::Active {
                return Err(Code::Conflict
                    .error(format!("the host name {} is taken", address.host))
                    .hint(format!("Join with another `--name`; the invite is still good. If that host was this one \
                        and lost its keys, have an admin run `termlink hub revoke {}` first.", address.host)));
            }
            if holder.identity.host() == identity.host() {
                return Err(Code::Conflict
                    .error(format!("{address} already has another key ({latest})"))
                    .hint(format!(
                        "Put that key back, or free the name with `termlink agent retire {latest}`."
                    )));
            }
        }
        holders.push(id);
        self.put(schema::address(address), &holders);
        let (standing, joined) = (Standing::Active, crate::now());
        self.put(
            schema::members().at(id),
            &Member {
                identity: identity.clone(),
                standing,
                joined,
                invited_by,
            },
        );
        Ok(())
    }
}

fn unknown(target: &Target, members: &[Member]) -> Error {
    let typed = target.to_string();
    let error = Code::UnknownPeer.error(format!("no peer is called {typed}"));
    let spellings = members
        .iter()
        .filter(|member| member.standing == Standing::Active)
        .map(|member| {
            let address = &member.identity.address;
            if typed.contains('@') {
                address.to_string()
            } else {
                address.display_name()
            }
        });
    let scored = spellings.map(|name| (strsim::jaro_winkler(&typed, &name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness > 0.8 => {
            let hint = format!("Did you mean `{name}`? {}", error.hint);
            error.hint(hint)
        }
        _ => error,
    }
}

pub(crate) fn ambiguous(target: &Target, members: &[Member]) -> Error {
    let describe = |Member {
                        identity, standing, ..
                    }: &Member| {
        let note = if *standing == Standing::Active {
            ""
        } else {
            ", revoked"
        };
        format!("{} ({}{note})", identity.address, identity.fingerprint())
    };
    let list: Vec<_> = members.iter().map(describe).collect();
    Code::Ambiguous
        .error(format!("{target} is ambiguous: it fits {}", list.join(", ")))
        .hint("Name one in full, as name@host or by its fingerprint. `termlink agent retire` clears away one that is gone.")
}
