//! How members stop counting. All that depends on a member checks its standing, so one write
//! ends its connections, agents, tokens and invites.

use termlink_protocol::api::{Member, Retired, Retirees, Standing};
use termlink_protocol::{Code, Identity, Millis, Result, Target};

use super::Caller;
use crate::model::schema;
use crate::now;
use crate::service::roster::ambiguous;
use crate::service::transaction::Transaction;

impl Caller {
    pub(super) async fn revoke(&self, target: &Target) -> Result<Identity> {
        self.require_admin("revoke")?;
        let who = self.hub.resolve(target).await?.identity;
        if who.key == self.hub.key {
            return Err(Code::Invalid
                .error("the hub cannot be revoked")
                .hint("`termlink hub members` lists the hosts."));
        }
        let slot = || schema::members().at(who.fingerprint());
        loop {
            let mut change = self.hub.transaction();
            let active = change
                .get(&slot())
                .await?
                .filter(|member| member.standing == Standing::Active);
            let Some(member) = active else { return Ok(who) };
            if who.admin {
                change.require_another_admin(&who).await?;
            }
            change.put(
                slot(),
                &Member {
                    standing: Standing::Revoked,
                    ..member
                },
            );
            change.audit(
                &self.me,
                "revoke",
                format_args!("revoked {} ({})", who.address, who.fingerprint()),
            )?;
            if change.commit().await? {
                return Ok(who);
            }
        }
    }

    pub(super) async fn retire(&self, agents: Retirees) -> Result<Vec<Retired>> {
        let chosen = match agents {
            Retirees::Named(target) => vec![self.retiree(&target).await?],
            Retirees::OfflineFor(length) => self.absent_for(length).await?,
        };
        let mut retired = Vec::new();
        for member in chosen {
            let (agent, id) = (
                member.identity.address.clone(),
                member.identity.fingerprint(),
            );
            loop {
                let mut change = self.hub.transaction();
                let mut holders = change
                    .get(&schema::address(&agent))
                    .await?
                    .unwrap_or_default();
                holders.retain(|&holder| holder != id);
                change.put(schema::address(&agent), &holders);
                change.put(
                    schema::members().at(id),
                    &Member {
                        standing: Standing::Retired,
                        ..member.clone()
                    },
                );
                change.audit(&self.me, "retire", format_args!("retired {agent} ({id})"))?;
                if change.commit().await? {
                    break;
                }
            }
            retired.push(Retired {
                agent,
                sender_id: id,
                unread: self.hub.unread(&member.identity).await?.len() as u64,
            });
        }
        Ok(retired)
    }

    async fn retiree(&self, target: &Target) -> Result<Member> {
        // Where a host came back under its old name, the address fits the old and the new.
        if let Target::Address(address) = target {
            let mut holders = self.hub.roster(&address.to_string()).await?;
            holders.retain(|holder| holder.identity.address == *address);
            if holders.len() > 1 {
                return Err(
                    ambiguous(target, &holders).hint("Name the one to retire by its fingerprint.")
                );
            }
        }
        let member = self.hub.resolve(target).await?;
        let who = &member.identity;
        if who.address.agent.is_none() {
            return Err(Code::Invalid
                .error(format!("{} is a host", who.address))
                .hint("Use `termlink hub revoke` for a host."));
        }
        if !self.owns(&member) {
            self.require_admin("retire a revoked agent, or another host's")?;
        }
        if self.hub.is_online(who.fingerprint()).await? {
            return Err(Code::Conflict
                .error(format!("{} is online", who.address))
                .hint("End its session first."));
        }
        Ok(member)
    }

    /// A host must not undo an admin's revocation by freeing the name.
    fn owns(&self, agent: &Member) -> bool {
        agent.identity.host() == self.me.fingerprint() && agent.standing != Standing::Revoked
    }

    async fn absent_for(&self, length: Millis) -> Result<Vec<Member>> {
        let mut absent = Vec::new();
        for member in self.hub.roster("").await? {
            let (who, id) = (&member.identity, member.identity.fingerprint());
            let mine = who.address.agent.is_some() && (self.me.admin || self.owns(&member));
            let seen = self.hub.get(&schema::last_seen(id)).await?;
            let away = match seen {
                Some(_) => self.hub.is_surely_offline(id).await?,
                None => true,
            };
            if mine && away && now().saturating_sub(seen.unwrap_or(member.joined)) >= length {
                absent.push(member);
            }
        }
        Ok(absent)
    }
}

impl Transaction<'_> {
    /// The other admin is read through the transaction, so two cannot revoke each other at once.
    async fn require_another_admin(&mut self, leaving: &Identity) -> Result<()> {
        for Member { identity, .. } in self.hub.roster("@").await? {
            if identity.admin && identity.key != leaving.key {
                let current = self
                    .get(&schema::members().at(identity.fingerprint()))
                    .await?;
                if current.is_some_and(|member| member.standing == Standing::Active) {
                    return Ok(());
                }
            }
        }
        Err(Code::Conflict
            .error(format!("{} is the last admin", leaving.address))
            .hint("First add another with `termlink hub invite --admin`."))
    }
}
