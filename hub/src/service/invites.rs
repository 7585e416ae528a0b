//! How hosts and agents become members.

use termlink_protocol::api::{CreateInvite, Enrol, Join, OpenInvite, Standing};
use termlink_protocol::{Address, Code, Hash, Identity, PublicKey, Result, span};

use super::Caller;
use crate::model::invite::InviteRecord;
use crate::model::schema;
use crate::{Hub, now};

impl Caller {
    pub(super) async fn create_invite(&self, request: CreateInvite) -> Result<OpenInvite> {
        self.require_admin("invite")?;
        let CreateInvite {
            digest,
            ttl,
            uses,
            admin,
        } = request;
        if ttl == 0 || uses == 0 {
            return Err(Code::Invalid.error("an invite needs some time and at least one use"));
        }
        let (id, invited_by) = (invite_id(&digest), self.me.address.clone());
        let terms = OpenInvite {
            id,
            expires: now().saturating_add(ttl),
            uses,
            admin,
            invited_by,
        };
        loop {
            let mut change = self.hub.transaction();
            if let Some(made) = change.get(&schema::invites().at(&terms.id)).await? {
                return Ok(made.terms);
            }
            let invite = InviteRecord {
                digest,
                inviter: self.me.fingerprint(),
                terms: terms.clone(),
                withdrawn: false,
            };
            change.put(schema::invites().at(&terms.id), &invite);
            let role = if admin { "admin" } else { "member" };
            change.audit(
                &self.me,
                "invite",
                format_args!(
                    "opened {role} invite {} (uses: {uses}, for {})",
                    terms.id,
                    span(ttl)
                ),
            )?;
            if change.commit().await? {
                return Ok(terms);
            }
        }
    }

    pub(super) async fn list_invites(&self) -> Result<Vec<OpenInvite>> {
        self.require_admin("list invites")?;
        let mut open = Vec::new();
        for invite in self.hub.list(schema::invites()).await? {
            if self.hub.check_invite(&invite).await.is_ok() {
                open.push(invite.terms);
            }
        }
        Ok(open)
    }

    pub(super) async fn withdraw_invite(&self, id: &str) -> Result<()> {
        self.require_admin("withdraw an invite")?;
        let slot = || schema::invites().at(id.to_ascii_lowercase());
        loop {
            let mut change = self.hub.transaction();
            let mut invite = change.get(&slot()).await?.ok_or_else(|| {
                Code::NotFound
                    .error("no invite has that id")
                    .hint("`termlink hub invite --list` shows the ids.")
            })?;
            if std::mem::replace(&mut invite.withdrawn, true) {
                return Ok(());
            }
            change.put(slot(), &invite);
            change.audit(
                &self.me,
                "withdraw",
                format_args!("withdrew invite {}", invite.terms.id),
            )?;
            if change.commit().await? {
                return Ok(());
            }
        }
    }
}

impl Hub {
    pub(super) async fn join(
        &self,
        key: PublicKey,
        Join { secret, name }: Join,
    ) -> Result<Identity> {
        let (digest, address) = (secret.digest(), Address::person(name));
        let slot = || schema::invites().at(invite_id(&digest));
        loop {
            let mut change = self.transaction();
            let found = change
                .get(&slot())
                .await?
                .filter(|invite| invite.digest == digest);
            let mut invite = found
                .ok_or_else(|| Code::InviteRefused.error("the hub does not know this invite"))?;
            self.check_invite(&invite).await?;
            let host = Identity {
                key,
                address: address.clone(),
                certificate: None,
                admin: invite.terms.admin,
            };
            change
                .enrol(&host, Some(invite.terms.invited_by.clone()))
                .await?;
            invite.terms.uses -= 1;
            let OpenInvite { id, invited_by, .. } = &invite.terms;
            change.audit(
                &host,
                "join",
                format_args!("joined with invite {id} from {invited_by}"),
            )?;
            change.put(slot(), &invite);
            if change.commit().await? {
                tracing::info!("host {} joined", host.address);
                return Ok(host);
            }
        }
    }

    pub(super) async fn enrol(
        &self,
        key: PublicKey,
        Enrol { name, certificate }: Enrol,
    ) -> Result<Identity> {
        let host = self.authenticate(certificate.host_key).await?;
        let Some(Identity {
            address: Address { agent: None, host },
            ..
        }) = host
        else {
            return Err(Code::NotEnrolled.error("this host's key is not enrolled on the hub"));
        };
        let address = Address {
            agent: Some(name),
            host,
        };
        let agent = Identity {
            key,
            address,
            certificate: Some(certificate),
            admin: false,
        };
        if !agent.is_certified(&self.key) {
            return Err(Code::BadSignature.error("the host has not signed this agent's key"));
        }
        // Two first commands of one agent may race, and both must succeed.
        while self.authenticate(key).await?.is_none() {
            let mut change = self.transaction();
            match change.enrol(&agent, None).await {
                Ok(()) => _ = change.commit().await?,
                Err(error) if self.authenticate(key).await?.is_none() => return Err(error),
                Err(_) => {}
            }
        }
        Ok(agent)
    }

    async fn check_invite(&self, invite: &InviteRecord) -> Result<()> {
        let problem = if invite.withdrawn {
            "was withdrawn".to_owned()
        } else if invite.terms.uses == 0 {
            "has been used".to_owned()
        } else if let Some(late) = now().checked_sub(invite.terms.expires) {
            format!("expired {} ago", span(late))
        } else if self.known(invite.inviter).await?.standing != Standing::Active {
            "was made by a host that is now revoked".to_owned()
        } else {
            return Ok(());
        };
        Err(Code::InviteRefused.error(format!("this invite {problem}")))
    }
}

fn invite_id(digest: &Hash) -> String {
    format!("{digest:.12}")
}
