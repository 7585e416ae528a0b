//! Taking in a batch.

use std::future::ready;
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use termlink_protocol::api::{Activity, Delivered, Post, Retention, Standing};
use termlink_protocol::limits::WAKE_HOPS;
use termlink_protocol::{Batch, Code, Draft, Fingerprint, Part, Result, Verified, span};

use super::Caller;
use crate::model::access::{Need, TopicRecord};
use crate::model::schema;
use crate::now;
use crate::service::transaction::Transaction;

impl Caller {
    /// Checks and queues a batch. The future is ready once it is on disk.
    pub(super) async fn post(
        &self,
        post: Post,
        attached: Bytes,
    ) -> Result<impl Future<Output = Result<Delivered>>> {
        let size = attached.len();
        let batch = self.verified(attached)?;
        let (topic, stored) = self.hub.topic(&batch.topic).await?;
        let hops = self.hops_of(&batch).await?;
        let (checked, count) = (Instant::now(), batch.parts.len() as u64);
        let outcome = loop {
            let mut change = self.hub.transaction();
            let mut refusal = self.check_limits(&batch, size).err();
            if refusal.is_none() {
                refusal = self
                    .check_post(&mut change, &post, &batch, &topic)
                    .await
                    .err();
            }
            // Two first contacts that race write the same record.
            if !stored {
                change.put(schema::topic(&topic.name), &topic);
            }
            if hops > 1 {
                change.put(
                    schema::hops(&topic.name, self.me.fingerprint(), batch.id),
                    &hops,
                );
            }
            if !change.may_go_stale() {
                break change.append(batch, refusal).left_future();
            }
            // Awaited here, so that no later post overtakes a second try.
            if let Some(delivered) = change.append(batch.clone(), refusal).await? {
                break ready(Ok(Some(delivered))).right_future();
            }
        };
        Ok(async move {
            let stale = || Code::Other.error("the store has dropped a post");
            let delivered = outcome.await?.ok_or_else(stale)?;
            if !delivered.duplicate {
                self.hub.metrics.posts.inc();
                self.hub.metrics.messages.inc_by(count);
                self.hub
                    .metrics
                    .commits
                    .observe(checked.elapsed().as_secs_f64());
            }
            if topic.settings.retention != Retention::Forever {
                self.hub.sweep.trim(&topic.name);
            }
            Ok(Delivered {
                held: hops > WAKE_HOPS,
                ..delivered
            })
        })
    }

    /// The batch's place in a chain of wake-ups; 0 if it is no one's mail.
    async fn hops_of(&self, batch: &Batch) -> Result<u32> {
        let me = self.me.fingerprint();
        if batch
            .parts
            .iter()
            .all(|part| batch.recipients(part).is_empty())
        {
            return Ok(0);
        }
        let hooked = self
            .hub
            .activity(me)
            .await?
            .is_some_and(|activity| activity != Activity::Unknown);
        let first_try = self
            .hub
            .get(&schema::hops(&batch.topic, me, batch.id))
            .await?;
        Ok(first_try.unwrap_or(self.hub.mailbox(me).await?.next_hops(now(), hooked)))
    }

    pub(super) fn verified(&self, attached: Bytes) -> Result<Verified> {
        let batch = Batch::from_bytes(attached)?;
        if batch.author != self.me.key {
            let (author, me) = (batch.author.fingerprint(), self.me.fingerprint());
            let message = format!("the batch names {author} as its sender, but you are {me}");
            return Err(Code::BadSignature.error(message));
        }
        Verified::new(batch, &self.hub.key)
    }

    async fn check_post(
        &self,
        change: &mut Transaction<'_>,
        post: &Post,
        batch: &Batch,
        topic: &TopicRecord,
    ) -> Result<()> {
        topic.require(&self.me, Need::Write)?;
        if batch.parts.iter().any(|part| part.is(Draft::REDACTION)) {
            return Err(Code::Invalid
                .error("the type `redaction` is reserved")
                .hint("Use `termlink channel redact`, or another type."));
        }
        for part in &batch.parts {
            if let Part::Shown { metadata, .. } = part {
                self.attach(change, metadata).await?;
            }
        }
        for mentioned in batch.parts.iter().flat_map(Part::mentions) {
            self.check_peer(mentioned, false).await?;
            let peer = self.hub.known(mentioned).await?.identity;
            topic
                .require(&peer, Need::Read)
                .map_err(|error| error.context("cannot mention"))?;
        }
        match topic.name.other_side(self.me.fingerprint()) {
            Some(peer) => {
                self.check_reads_mail(peer, &batch.parts).await?;
                self.check_peer(peer, post.if_online).await
            }
            None => Ok(()),
        }
    }

    /// Refuses a message that its addressee could never read, or is not there for.
    pub(super) async fn check_peer(&self, id: Fingerprint, must_be_online: bool) -> Result<()> {
        let peer = self.hub.known(id).await?;
        let address = &peer.identity.address;
        if peer.identity.key == self.hub.key {
            return Err(
                Code::Invalid.error(format!("{address} is the hub itself, which reads no mail"))
            );
        }
        if peer.standing != Standing::Active {
            let message = format!(
                "{address} has no valid identity_fingerprint: its key {id} is no longer enrolled"
            );
            return Err(Code::PeerRevoked.error(message).hint(peer.recovery_hint()));
        }
        if !must_be_online || address.agent.is_none() || self.hub.is_online(id).await? {
            return Ok(());
        }
        let seen = match self.hub.presence(&peer).await?.last_seen {
            Some(seen) => format!("last seen {} ago", span(now().saturating_sub(seen))),
            None => "never seen online".to_owned(),
        };
        Err(Code::PeerOffline.error(format!("{address} is offline, {seen}")))
    }
}
