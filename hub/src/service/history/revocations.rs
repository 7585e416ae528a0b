//! Revoking members again whom a restore or a rollback has brought back.

use termlink_protocol::api::{Member, RepeatRevocations, Standing};
use termlink_protocol::limits::{self, LIST_ITEMS};
use termlink_protocol::{Address, Identity, Result};

use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    pub(crate) async fn repeat_revocations(
        &self,
        request: RepeatRevocations,
    ) -> Result<Vec<Address>> {
        self.require_admin("revoke")?;
        limits::check("members", request.members.len(), LIST_ITEMS)?;
        self.hub
            .revoke_again_as(&self.identity, &request.members)
            .await
    }
}

impl Hub {
    /// Revokes, in the hub's own name, those of `members` that could use it, and returns them.
    pub async fn revoke_again(&self, members: &[Identity]) -> Result<Vec<Address>> {
        let itself = self.member(self.key.fingerprint()).await?.identity;
        self.revoke_again_as(&itself, members).await
    }

    async fn revoke_again_as(&self, by: &Identity, members: &[Identity]) -> Result<Vec<Address>> {
        let mut revoked = Vec::new();
        for who in members {
            let is_exempt = who.key == by.key || who.key == self.key;
            if !is_exempt && self.revoke_one_again(by, who).await? {
                revoked.push(who.address.clone());
            }
        }
        Ok(revoked)
    }

    async fn revoke_one_again(&self, by: &Identity, who: &Identity) -> Result<bool> {
        let id = who.fingerprint();
        self.transact(async |tx| {
            // Two admins who repeat each other's revocation must not both succeed.
            if let Some(revoker) = tx.get(&schema::members().at(by.fingerprint())).await? {
                revoker.active()?;
            }

            let mut member = match tx.member_or_new_agent(who).await? {
                Some(member) if member.standing == Standing::Active => member,
                _ => return Ok(false),
            };
            member.standing = Standing::Revoked;
            tx.put(schema::members().at(id), &member);
            tx.end_links(id).await?;

            let details = format!("revoked {} ({id}) again", member.identity.address);
            tx.audit(by, "revoke", details)?;
            Ok(true)
        })
        .await
    }
}

impl Transaction<'_> {
    /// The record of `who`. An agent that is newer than the backup is given one, because its host
    /// would enrol it again. A host that is newer cannot come back by itself.
    pub(super) async fn member_or_new_agent(&mut self, who: &Identity) -> Result<Option<Member>> {
        if let Some(member) = self.get(&schema::members().at(who.fingerprint())).await? {
            return Ok(Some(member));
        }

        let host = self.hub.find_member(who.host()).await?;
        let is_of_known_host =
            host.is_some_and(|host| host.identity.address.host == who.address.host);
        if !is_of_known_host || !who.is_certified(&self.hub.key) {
            return Ok(None);
        }

        let member = Member {
            identity: Identity {
                admin: false,
                ..who.clone()
            },
            standing: Standing::Active,
            joined: now(),
            invited_by: None,
        };
        self.put_forgotten_member(&member).await?;
        Ok(Some(member))
    }

    /// Stores a member that the backup lacks, even if its address has another holder there.
    pub(super) async fn put_forgotten_member(&mut self, member: &Member) -> Result<()> {
        let id = member.identity.fingerprint();
        let address = schema::address(&member.identity.address);
        let mut holders = self.get(&address).await?.unwrap_or_default();
        holders.push(id);

        self.put(address, &holders);
        self.put(schema::members().at(id), member);
        Ok(())
    }
}
