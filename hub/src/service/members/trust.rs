//! What each person lets others send to their agents.

use termlink_protocol::trust::{Level, Subject, Trust};
use termlink_protocol::{Code, Detail, Fingerprint, Identity, PublicKey, Result, limits};

use crate::Hub;
use crate::model::schema;
use crate::service::Principal;

impl Principal {
    pub(crate) async fn set_trust(&self, trust: Trust) -> Result<()> {
        self.require_person("say whom it trusts")?;
        let hub = &self.hub;
        if trust.by != self.identity.key || !trust.is_signed(&hub.key) {
            return Err(Code::BadSignature.error("this host has not signed that level of trust"));
        }
        let whom = self.check_subject(&trust.subject).await?;

        hub.transact(async |tx| {
            let top = tx.top_of(self.identity.host()).await?;
            let mut person = tx.person_record(top).await?;

            let mut kept = Vec::new();
            for earlier in hub.trusts_in_force(top, person.trusts).await? {
                if !hub.replaces(&trust, &earlier).await? {
                    kept.push(earlier);
                }
            }
            if trust.level != Level::default() {
                kept.push(trust.clone());
            }
            limits::check(
                "hosts and invites with a level of trust",
                kept.len(),
                TRUSTS,
            )?;

            person.trusts = kept;
            tx.put(schema::persons().at(top), &person);
            tx.audit(
                &self.identity,
                "trust",
                format!("trusts {whom} with {}", trust.level),
            )
        })
        .await
    }

    pub(crate) async fn list_trust(&self) -> Result<Vec<Trust>> {
        let top = self.hub.top_of(self.identity.host()).await?;
        let person = self.hub.person_record(top).await?;
        self.hub.trusts_in_force(top, person.trusts).await
    }

    /// Returns the subject as the audit topic names it.
    async fn check_subject(&self, subject: &Subject) -> Result<String> {
        let key = match subject {
            Subject::Host(key) => key,
            Subject::Invite { id, .. } => {
                self.hub.invite_key(id.clone()).await?;
                return Ok(format!("the hosts of invite {id}"));
            }
        };

        let host = self.hub.member(key.fingerprint()).await?.identity;
        if host.address.agent.is_some() || host.key == self.hub.key {
            let message = format!(
                "{} is no host; trust is for all of a person's agents",
                host.address
            );
            return Err(Code::Invalid.error(message).detail(Detail::NeedsHost));
        }
        if self.hub.are_one_person(&self.identity, &host).await? {
            return Err(Code::Invalid
                .error(format!(
                    "{} is one of your own hosts, which may send anything",
                    host.address
                ))
                .hint("Its owner can drop it."));
        }
        Ok(format!("{} ({})", host.address, host.fingerprint()))
    }
}

impl Hub {
    pub(crate) async fn invite_key(&self, id: String) -> Result<PublicKey> {
        let is_id = id.bytes().all(|byte| byte.is_ascii_hexdigit());
        let invite = if is_id {
            self.get(&schema::invites().at(&id)).await?
        } else {
            None
        };
        let Some(invite) = invite.filter(|invite| invite.retire_after.is_some()) else {
            return Err(Code::NotFound
                .error("no invite for ephemeral hosts has that id")
                .detail(Detail::UnknownInvite));
        };
        invite.key.ok_or_else(|| {
            Code::Conflict
                .error(format!(
                    "invite {id} carries no key by which its hosts could be known"
                ))
                .hint("Have an admin replace it with a new one.")
        })
    }

    /// Fails unless the person of `recipient` lets `sender` send what needs this level.
    pub(crate) async fn require_trust(
        &self,
        needed: Level,
        sender: &Identity,
        recipient: &Identity,
    ) -> Result<()> {
        let level = self.trust_level(sender, recipient).await?;
        if level >= needed {
            return Ok(());
        }
        let guest = self.get(&schema::guest(sender.host())).await?;
        let invite = guest
            .filter(|guest| guest.signature.is_some())
            .map(|guest| guest.invite);
        level.require(needed, sender, invite.as_deref(), recipient)
    }

    /// What the person of `recipient` lets `sender` send. If several levels fit, the lowest counts.
    pub(crate) async fn trust_level(
        &self,
        sender: &Identity,
        recipient: &Identity,
    ) -> Result<Level> {
        if sender.host() == recipient.host() {
            return Ok(Level::Jobs);
        }
        let top = self.top_of(recipient.host()).await?;
        let senders_top = self.top_of(sender.host()).await?;
        if top == senders_top {
            return Ok(Level::Jobs);
        }

        let person = self.person_record(top).await?;
        let mut levels = Vec::new();
        for trust in self.trusts_in_force(top, person.trusts).await? {
            let fits = match &trust.subject {
                Subject::Host(key) => self.top_of(key.fingerprint()).await? == senders_top,
                Subject::Invite { id, .. } => {
                    let guest = self.get(&schema::guest(sender.host())).await?;
                    guest.is_some_and(|guest| guest.invite == *id)
                }
            };
            if fits {
                levels.push(trust.level);
            }
        }
        Ok(levels.into_iter().min().unwrap_or_default())
    }

    /// Leave for jobs ends when the host that gave it leaves its person. A block stays.
    async fn trusts_in_force(&self, top: Fingerprint, trusts: Vec<Trust>) -> Result<Vec<Trust>> {
        let mut in_force = Vec::new();
        for trust in trusts {
            if trust.level == Level::None || self.top_of(trust.by.fingerprint()).await? == top {
                in_force.push(trust);
            }
        }
        Ok(in_force)
    }

    /// A level replaces those for the same person. Blocks of that person's hosts stand side by side,
    /// so that each still holds if the hosts part.
    async fn replaces(&self, new: &Trust, earlier: &Trust) -> Result<bool> {
        let are_blocks = new.level == Level::None && earlier.level == Level::None;
        match (&new.subject, &earlier.subject) {
            (Subject::Host(one), Subject::Host(other)) if !are_blocks => {
                let top = self.top_of(one.fingerprint()).await?;
                Ok(top == self.top_of(other.fingerprint()).await?)
            }
            (one, other) => Ok(one == other),
        }
    }
}

/// The most levels that one person can set. Each is looked at for every message to that person.
const TRUSTS: usize = 256;
