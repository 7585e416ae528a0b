//! How hosts and agents become members. A host joins with an invite, and then enrols its agents.

use termlink_protocol::api::{CreateInvite, Enrol, Join, OpenInvite, Paged, Standing};
use termlink_protocol::trust::Guest;
use termlink_protocol::{Address, Code, Detail, Hash, Identity, Millis, PublicKey, Result, span};

use super::ephemeral::{check_ephemeral_terms, unique_name};
use crate::Hub;
use crate::model::invite::{InviteRecord, invite_id};
use crate::model::schema;
use crate::service::Principal;
use crate::service::paging::all_pages;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    /// With `retire_after`, the hosts that join are ephemeral.
    pub(crate) async fn create_invite(
        &self,
        request: CreateInvite,
        retire_after: Option<Millis>,
    ) -> Result<OpenInvite> {
        self.require_admin("invite")?;
        let CreateInvite {
            digest,
            ttl,
            uses,
            admin,
            key,
            endorsement,
        } = request;
        if ttl == 0 || uses == 0 {
            return Err(
                Code::Invalid.error("an invite's lifetime and number of uses must be above 0")
            );
        }

        if let Some(length) = retire_after {
            check_ephemeral_terms(length, admin)?;
        }

        let id = invite_id(&digest);
        let terms = OpenInvite {
            id: id.clone(),
            expires: now().saturating_add(ttl),
            uses,
            admin,
            invited_by: self.identity.address.clone(),
            lacks_key: false,
        };
        let invite = InviteRecord {
            digest,
            inviter: self.identity.fingerprint(),
            terms,
            withdrawn: false,
            retire_after,
            key,
            endorsement,
        };
        let role = if admin {
            "admin"
        } else if retire_after.is_some() {
            "ephemeral"
        } else {
            "member"
        };
        let details = format!(
            "opened {role} invite {id} (uses: {uses}, for {})",
            span(ttl)
        );

        self.hub
            .transact(async |tx| {
                let key = schema::invites().at(&id);
                // A retry gets the invite that its first try made.
                if let Some(existing) = tx.get(&key).await? {
                    return Ok(existing.terms);
                }

                tx.put(key, &invite);
                tx.audit(&self.identity, "invite", &details)?;
                Ok(invite.terms.clone())
            })
            .await
    }

    /// The invites that can still be used.
    pub(crate) async fn list_invites(&self) -> Result<Vec<OpenInvite>> {
        all_pages(|after| self.page_invites(after)).await
    }

    pub(crate) async fn page_invites(&self, after: Option<String>) -> Result<Paged<OpenInvite>> {
        self.require_admin("list invites")?;
        let hub = &self.hub;
        let page = hub.page_of(schema::invites(), after.as_deref()).await?;

        let mut open = Vec::new();
        for (_, invite) in page.items {
            if hub.require_usable(&invite).await.is_ok() {
                open.push(OpenInvite {
                    lacks_key: invite.retire_after.is_some() && invite.key.is_none(),
                    ..invite.terms
                });
            }
        }
        Ok(Paged::new(open, page.next))
    }

    pub(crate) async fn withdraw_invite(&self, id: String) -> Result<()> {
        self.require_admin("withdraw an invite")?;

        self.hub
            .transact(async |tx| {
                let key = schema::invites().at(id.to_ascii_lowercase());
                let Some(mut invite) = tx.get(&key).await? else {
                    return Err(Code::NotFound
                        .error("no invite has that id")
                        .detail(Detail::UnknownInvite));
                };
                if invite.withdrawn {
                    return Ok(());
                }

                invite.withdrawn = true;
                tx.put(key, &invite);
                let details = format!("withdrew invite {}", invite.terms.id);
                tx.audit(&self.identity, "withdraw", details)
            })
            .await
    }
}

impl Hub {
    /// Makes the holder of `key` a host, which takes one use of its invite.
    pub(crate) async fn join(&self, key: PublicKey, request: Join) -> Result<Identity> {
        let digest = request.secret.digest();

        let host = self
            .transact(async |tx| {
                let invite_key = schema::invites().at(invite_id(&digest));
                let mut invite = tx.known_invite(digest).await?;
                self.require_usable(&invite).await?;

                let OpenInvite {
                    id,
                    invited_by,
                    admin,
                    ..
                } = &invite.terms;
                let mut name = request.name.clone();
                if let Some(length) = invite.retire_after {
                    name = unique_name(&name, &key)?;
                    tx.put(schema::ephemeral_hosts().at(key.fingerprint()), &length);
                    tx.put(schema::last_seen(key.fingerprint()), &now());
                    let guest = Guest {
                        invite: id.clone(),
                        inviter: invite.inviter,
                        signature: request.signature,
                    };
                    tx.put(schema::guest(key.fingerprint()), &guest);
                } else if invite.endorsement.is_some() {
                    tx.put(schema::unused_acceptance(key.fingerprint()), id);
                }
                let host = Identity {
                    key,
                    address: Address::person(name),
                    certificate: None,
                    admin: *admin,
                };
                tx.add_member(&host, Some(invited_by.clone())).await?;
                tx.audit(
                    &host,
                    "join",
                    format!("joined with invite {id} from {invited_by}"),
                )?;

                invite.terms.uses -= 1;
                tx.put(invite_key, &invite);
                Ok(host)
            })
            .await?;

        tracing::info!("host {} joined", host.address);
        Ok(host)
    }

    /// Makes the holder of `key` an agent of the host that signed its certificate.
    pub(crate) async fn enrol(&self, key: PublicKey, request: Enrol) -> Result<Identity> {
        let host = match self.authenticate(request.certificate.host_key).await? {
            Some(signer) if signer.address.agent.is_none() => signer.address.host,
            _ => return Err(Code::NotEnrolled.error("this host's key is not enrolled on the hub")),
        };

        let agent = Identity {
            key,
            address: Address {
                agent: Some(request.name),
                host,
            },
            certificate: Some(request.certificate),
            admin: false,
        };
        if !agent.is_certified(&self.key) {
            return Err(Code::BadSignature.error("the host has not signed this agent's key"));
        }

        while self.authenticate(key).await?.is_none() {
            let mut tx = self.transaction();
            if let Err(error) = tx.add_member(&agent, None).await {
                // Two first commands of one agent may race, and both must succeed.
                if self.authenticate(key).await?.is_some() {
                    break;
                }
                return Err(error);
            }
            tx.commit().await?;
        }
        Ok(agent)
    }

    pub(super) async fn require_usable(&self, invite: &InviteRecord) -> Result<()> {
        let problem = if invite.withdrawn {
            "was withdrawn".to_owned()
        } else if invite.terms.uses == 0 {
            "has been used".to_owned()
        } else if let Some(late) = now().checked_sub(invite.terms.expires) {
            format!("expired {} ago", span(late))
        } else if self.member(invite.inviter).await?.standing != Standing::Active {
            "was made by a host that has left or is now revoked".to_owned()
        } else {
            return Ok(());
        };

        Err(Code::InviteRefused.error(format!("this invite {problem}")))
    }
}

impl Transaction<'_> {
    /// The invite whose secret has this digest, whether or not it can still be used.
    pub(super) async fn known_invite(&mut self, digest: Hash) -> Result<InviteRecord> {
        match self.get(&schema::invites().at(invite_id(&digest))).await? {
            Some(invite) if invite.digest == digest => Ok(invite),
            _ => Err(Code::InviteRefused.error("the hub does not know this invite")),
        }
    }
}
