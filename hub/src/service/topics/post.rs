//! Taking in a batch.

use std::collections::BTreeSet;
use std::future::ready;
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use termlink_protocol::api::{Activity, Addressee, Delivered, Member, Post, Retention, Standing};
use termlink_protocol::job::capability;
use termlink_protocol::limits::WAKE_HOPS;
use termlink_protocol::trust::Level;
use termlink_protocol::{
    Batch, Code, Detail, Draft, Fingerprint, MessageHash, MessageId, Part, Reference, Result,
    Target, Topic, Verified, meta, span,
};

use crate::Hub;
use crate::model::access::{Need, TopicRecord};
use crate::model::schema;
use crate::service::Principal;
use crate::service::mail::NO_WAKE_HOPS;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    /// Checks a batch and queues it in the store. The returned future is ready once it is on disk.
    ///
    /// Posts are stored in the order in which they are queued. So await this call before the
    /// next post begins; the returned futures may then finish in any order.
    pub(crate) async fn queue_post(
        &self,
        request: Post,
        encoded: Bytes,
    ) -> Result<impl Future<Output = Result<Delivered>>> {
        let size = encoded.len();
        let batch = self.verify_batch(encoded)?;
        let (topic, topic_is_stored) = self.hub.topic_or_implied(&batch.topic).await?;
        let recipients = recipients(&batch);
        let wakes_no_one = batch
            .parts
            .iter()
            .all(|part| part.meta(meta::NO_WAKE) == Some("true"));
        let hops = if recipients.is_empty() {
            0
        } else if wakes_no_one {
            NO_WAKE_HOPS
        } else {
            self.batch_hops(&batch).await?
        };
        let messages = batch.parts.len() as u64;
        let started = Instant::now();

        let outcome = loop {
            let mut tx = self.hub.transaction();
            let mut checked = self.check_limits(&batch, size);
            if checked.is_ok() {
                checked = self.check_post(&mut tx, &request, &batch, &topic).await;
            }

            if checked.is_ok() && !topic_is_stored && topic.name.holds_notes() {
                checked = self.hub.reserve_topic().await;
            }

            // If two first contacts race, both write the same record.
            if !topic_is_stored {
                tx.put(schema::topic(&topic.name), &topic);
            }
            if hops > 1 {
                let key = schema::hops(&topic.name, self.identity.fingerprint(), batch.id);
                tx.put(key, &hops);
            }

            if !tx.may_go_stale() {
                break tx.commit_with_batch(batch, checked.err()).left_future();
            }
            // This commit may need a second try, which no later post may overtake. So wait here.
            let delivered = tx.commit_with_batch(batch.clone(), checked.err()).await?;
            if delivered.is_some() {
                break ready(Ok(delivered)).right_future();
            }
        };

        Ok(async move {
            let Some(mut delivered) = outcome.await? else {
                return Err(Code::Other.error("the store has dropped a post"));
            };

            if delivered.duplicate {
                self.hub.require_not_deleted(&delivered).await?;
            } else {
                self.hub.metrics.record_post(messages, started.elapsed());
            }
            if topic.settings.retention != Retention::Forever || topic.name.holds_notes() {
                self.hub.sweeps.request_trim(&topic.name);
            }
            for recipient in recipients {
                self.hub.sweeps.request_indexing(recipient);
            }

            delivered.held = hops > WAKE_HOPS && !wakes_no_one;
            if request.to.is_some()
                && let Some(peer) = topic.name.other_side(self.identity.fingerprint())
            {
                // The message is stored, so a failure here must not look like a refusal.
                delivered.recipient = Box::pin(self.hub.addressee(peer)).await.ok();
            }
            Ok(delivered)
        })
    }

    /// Decodes a batch, and checks that this member signed it.
    pub(crate) fn verify_batch(&self, encoded: Bytes) -> Result<Verified> {
        let batch = Batch::from_bytes(encoded)?;
        if batch.author != self.identity.key {
            let author = batch.author.fingerprint();
            let me = self.identity.fingerprint();
            let message = format!("the batch names {author} as its sender, but you are {me}");
            return Err(Code::BadSignature.error(message));
        }

        Verified::new(batch, &self.hub.key)
    }

    /// The place in a chain of wake-ups of a batch that is someone's mail.
    async fn batch_hops(&self, batch: &Batch) -> Result<u32> {
        // A retry keeps the place that its first try had.
        let me = self.identity.fingerprint();
        let first_try = schema::hops(&batch.topic, me, batch.id);
        if let Some(hops) = self.hub.get(&first_try).await? {
            return Ok(hops);
        }

        let activity = self.hub.activity(me).await?;
        let reports_prompts = activity.is_some_and(|activity| activity != Activity::Unknown);
        let mailbox = self.hub.mailbox(me).await?;
        Ok(mailbox.next_hops(now(), reports_prompts))
    }

    async fn check_post(
        &self,
        tx: &mut Transaction<'_>,
        request: &Post,
        batch: &Batch,
        topic: &TopicRecord,
    ) -> Result<()> {
        if let Some(name) = &request.to {
            Box::pin(self.require_other_side(name, &topic.name)).await?;
        }
        self.hub.require(topic, &self.identity, Need::Write).await?;
        if batch.parts.iter().any(|part| part.is(Draft::REDACTION)) {
            return Err(Code::Invalid
                .error("the type `redaction` is reserved")
                .detail(Detail::ReservedType));
        }

        for part in &batch.parts {
            self.hub.require_as_shown(&topic.name, part).await?;
            if let Part::Shown { metadata, .. } = part {
                self.attach_uploads(tx, metadata).await?;
            }
        }

        if topic.name.holds_notes() && topic.name.note_space().is_none() {
            self.require_own_notes(tx, batch).await?;
        }

        for mentioned in batch.parts.iter().flat_map(Part::mentions) {
            let peer = self.hub.require_recipient(mentioned).await?;
            self.hub
                .require(topic, &peer.identity, Need::Read)
                .await
                .map_err(|error| error.context("cannot mention"))?;
            self.hub
                .require_trust(Level::Mail, &self.identity, &peer.identity)
                .await?;
        }

        if let Some(id) = topic.name.other_side(self.identity.fingerprint()) {
            self.hub.require_reads_mail(id, &batch.parts).await?;
            let peer = self.hub.require_recipient(id).await?;
            self.hub
                .require_trust(Level::Mail, &self.identity, &peer.identity)
                .await?;
            if request.if_online {
                self.hub.require_online(&peer).await?;
            }
        }
        Ok(())
    }

    /// Fails unless `name` now means the other side of the direct `topic`.
    async fn require_other_side(&self, name: &Target, topic: &Topic) -> Result<()> {
        let meant = self.resolve(name.clone()).await?;
        if topic.other_side(self.identity.fingerprint()) == Some(meant.fingerprint()) {
            return Ok(());
        }

        let message = format!("the message was signed for another key than {name} has now");
        Err(Code::Conflict.error(message).detail(Detail::StaleName))
    }
}

impl Hub {
    /// Fails if `part` names a message that its author was shown, and `topic` does not hold that.
    ///
    /// Call it only once the author is known to have a right in the topic.
    pub(crate) async fn require_as_shown(&self, topic: &Topic, part: &Part) -> Result<()> {
        let Some(text) = part.meta(meta::SHOWN) else {
            return Ok(());
        };
        let shown: Reference = text.parse()?;

        let is_as_shown = match self.message_hash(topic, shown.offset).await? {
            Some(hash) => hash == shown.hash,
            // No one can take an answer for that of a message which has expired.
            None => shown.offset < self.floor(topic).await?.offset,
        };
        if is_as_shown {
            return Ok(());
        }
        Err(MessageId::new(topic, shown.offset).not_as_shown())
    }

    /// The hash of the message at `offset`, if the topic has one there.
    pub(crate) async fn message_hash(
        &self,
        topic: &Topic,
        offset: u64,
    ) -> Result<Option<MessageHash>> {
        match self.record(topic, offset).await {
            Ok(record) => Ok(record.message_hash(offset)),
            Err(error) if error.code == Code::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The member that a message is for. Fails if that member could never read it.
    pub(crate) async fn require_recipient(&self, id: Fingerprint) -> Result<Member> {
        let peer = self.member(id).await?;
        let address = &peer.identity.address;

        if peer.identity.key == self.key {
            let message = format!("{address} is the hub itself, which reads no mail");
            return Err(Code::Invalid.error(message));
        }
        if peer.standing != Standing::Active {
            let message = format!(
                "{address} has no valid identity_fingerprint: its key {id} is no longer enrolled"
            );
            return Err(peer.explain_absence(Code::PeerRevoked.error(message)));
        }
        Ok(peer)
    }

    /// Fails if `peer` is an agent that is offline. A person is always reachable.
    pub(crate) async fn require_online(&self, peer: &Member) -> Result<()> {
        let address = &peer.identity.address;
        if address.agent.is_none() || self.is_online(peer.identity.fingerprint()).await? {
            return Ok(());
        }

        let seen = match self.presence(peer).await?.last_seen {
            Some(seen) => format!("last seen {} ago", span(now().saturating_sub(seen))),
            None => "never seen online".to_owned(),
        };
        Err(Code::PeerOffline.error(format!("{address} is offline, {seen}")))
    }

    async fn addressee(&self, id: Fingerprint) -> Result<Addressee> {
        let presence = self.presence(&self.member(id).await?).await?;
        Ok(Addressee {
            waits_for_prompt: presence.online && presence.waits_for_prompt(),
            waits_for_person: presence.is_waiting,
            address: presence.address,
        })
    }

    /// Refuses a plain message to a worker, which would never read it.
    async fn require_reads_mail(&self, peer: Fingerprint, parts: &[Part]) -> Result<()> {
        let only_probes = parts.iter().all(|part| part.is(Draft::PROBE));
        if only_probes || !self.lacks_capability(peer, capability::CONTACT).await? {
            return Ok(());
        }

        let address = self.member(peer).await?.identity.address;
        Err(Code::Invalid
            .error(format!(
                "{address} is a worker: it takes jobs, and reads no messages"
            ))
            .detail(Detail::PeerIsWorker { worker: address }))
    }
}

/// All to whom a message of the batch is mail.
fn recipients(batch: &Batch) -> BTreeSet<Fingerprint> {
    let parts = batch.parts.iter();
    parts.flat_map(|part| batch.recipients(part)).collect()
}
