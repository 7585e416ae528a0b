//! Revoking and retiring members. All that depends on a member checks its standing, so one write
//! ends its connections, agents, tokens and invites.

use termlink_protocol::api::{Member, Retired, Retirees, Standing};
use termlink_protocol::{Code, Detail, Identity, Millis, Result, Target};

use super::roster::ambiguous_target;
use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;

impl Principal {
    pub(crate) async fn revoke(&self, target: Target) -> Result<Identity> {
        self.require_admin("revoke")?;
        let who = self.hub.identify(target).await?;
        if who.key == self.hub.key {
            return Err(Code::Invalid
                .error("the hub cannot be revoked")
                .detail(Detail::NeedsHost));
        }

        self.hub
            .transact(async |tx| {
                let key = schema::members().at(who.fingerprint());
                let mut member = match tx.get(&key).await? {
                    Some(member) if member.standing == Standing::Active => member,
                    _ => return Ok(()),
                };
                if who.admin {
                    tx.require_another_admin(&who).await?;
                }

                if who.address.agent.is_none() {
                    tx.end_links(who.fingerprint()).await?;
                }
                member.standing = Standing::Revoked;
                tx.put(key, &member);
                let details = format!("revoked {} ({})", who.address, who.fingerprint());
                tx.audit(&self.identity, "revoke", details)
            })
            .await?;
        Ok(who)
    }

    /// Retires agents, which frees their names.
    pub(crate) async fn retire(&self, agents: Retirees) -> Result<Vec<Retired>> {
        let chosen = match agents {
            Retirees::Named(target) => vec![self.named_retiree(&target).await?],
            Retirees::OfflineFor(length) => self.agents_offline_for(length).await?,
        };

        let mut retired = Vec::new();
        for member in chosen {
            retired.push(self.retire_one(member).await?);
        }
        Ok(retired)
    }

    /// Retires the caller's own host.
    pub(crate) async fn leave(&self) -> Result<()> {
        self.require_person("leave")?;
        let me = &self.identity;
        self.hub.retire_host(me, me, "left the hub").await
    }

    async fn retire_one(&self, member: Member) -> Result<Retired> {
        let address = member.identity.address.clone();
        let id = member.identity.fingerprint();

        self.hub
            .transact(async |tx| {
                // An admin may have revoked the agent since it was chosen.
                if tx.retire_member(&member.identity).await? == Standing::Revoked {
                    self.require_admin("retire a revoked agent")?;
                }

                let details = format!("retired {address} ({id})");
                tx.audit(&self.identity, "retire", details)
            })
            .await?;

        Ok(Retired {
            agent: address,
            sender_id: id,
            unread: self.hub.count_unread(&member.identity).await?,
        })
    }

    /// The agent that `target` means, if this member may retire it now.
    async fn named_retiree(&self, target: &Target) -> Result<Member> {
        // If a host came back under its old name, an address fits both the old agent and the new.
        if let Target::Address(address) = target {
            let mut holders = self.hub.roster(&address.to_string()).await?;
            holders.retain(|holder| holder.identity.address == *address);
            if holders.len() > 1 {
                let error = ambiguous_target(target, &holders);
                return Err(error.hint("Name the one to retire by its fingerprint."));
            }
        }

        let member = self.hub.resolve(target).await?;
        let who = &member.identity;
        if who.address.agent.is_none() {
            return Err(Code::Invalid
                .error(format!("{} is a host", who.address))
                .detail(Detail::NeedsAgent));
        }
        if !self.may_retire_as_host(&member) {
            self.require_admin("retire a revoked agent, or another host's")?;
        }
        if self.hub.is_online(who.fingerprint()).await? {
            return Err(Code::Conflict
                .error(format!("{} is online", who.address))
                .hint("End its session first."));
        }
        Ok(member)
    }

    /// The agents that this member may retire, and that have been offline for at least `length`.
    async fn agents_offline_for(&self, length: Millis) -> Result<Vec<Member>> {
        let cutoff = self.hub.older_than(length).await?;
        let mut agents = Vec::new();
        for member in self.hub.roster("").await? {
            let is_agent = member.identity.address.agent.is_some();
            let may_retire = self.identity.admin || self.may_retire_as_host(&member);
            if !is_agent || !may_retire {
                continue;
            }

            let id = member.identity.fingerprint();
            let last_seen = self.hub.get(&schema::last_seen(id)).await?;
            let is_offline = last_seen.is_none() || self.hub.is_surely_offline(id).await?;
            if is_offline && last_seen.unwrap_or(member.joined) <= cutoff {
                agents.push(member);
            }
        }
        Ok(agents)
    }

    /// A host may retire its own agents. It must not undo an admin's revocation by freeing the name.
    fn may_retire_as_host(&self, agent: &Member) -> bool {
        agent.identity.host() == self.identity.fingerprint() && agent.standing != Standing::Revoked
    }
}

impl Hub {
    /// Retires a host with all its agents, which frees their names. `by` is named in the audit topic.
    pub(crate) async fn retire_host(
        &self,
        host: &Identity,
        by: &Identity,
        details: &str,
    ) -> Result<()> {
        let id = host.fingerprint();
        let is_retired = self
            .transact(async |tx| {
                // Another hub of the cluster may have been first.
                if tx.retire_member(host).await? == Standing::Retired {
                    tx.roll_back();
                    return Ok(false);
                }
                if host.admin {
                    tx.require_another_admin(host).await?;
                }

                for Member { identity, .. } in self.roster("").await? {
                    if identity.address.agent.is_some() && identity.host() == id {
                        tx.retire_member(&identity).await?;
                    }
                }
                tx.end_links(id).await?;
                tx.delete(schema::ephemeral_hosts().at(id));
                tx.audit(by, "retire", details)?;

                Ok(true)
            })
            .await?;

        if is_retired {
            self.forget_host(id);
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Retires a member and frees its address. Returns the standing that it had.
    pub(crate) async fn retire_member(&mut self, who: &Identity) -> Result<Standing> {
        let id = who.fingerprint();
        let Some(mut member) = self.get(&schema::members().at(id)).await? else {
            return Ok(Standing::Retired);
        };

        let earlier = std::mem::replace(&mut member.standing, Standing::Retired);
        self.put(schema::members().at(id), &member);
        if earlier == Standing::Revoked {
            self.put(schema::was_revoked(id), &true);
        }

        let address = schema::address(&who.address);
        let mut holders = self.get(&address).await?.unwrap_or_default();
        holders.retain(|&holder| holder != id);
        if holders.is_empty() {
            self.delete(address);
        } else {
            self.put(address, &holders);
        }
        Ok(earlier)
    }

    /// Fails if `leaving` is the last admin. The other admin is read through the transaction, so
    /// two admins cannot revoke each other at once.
    async fn require_another_admin(&mut self, leaving: &Identity) -> Result<()> {
        for Member { identity, .. } in self.hub.roster("@").await? {
            if !identity.admin || identity.key == leaving.key {
                continue;
            }
            let current = self
                .get(&schema::members().at(identity.fingerprint()))
                .await?;
            if current.is_some_and(|member| member.standing == Standing::Active) {
                return Ok(());
            }
        }

        Err(Code::Conflict
            .error(format!("{} is the last admin", leaving.address))
            .detail(Detail::LastAdmin))
    }
}
