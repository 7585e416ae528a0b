//! Taking a body off the disk.
//!
//! The signed redaction record is stored first, so that a body is never missing without a record
//! of why. The same commit notes the pending erasure, which the hub finishes after a crash.

use bytes::Bytes;
use termlink_protocol::api::Delivered;
use termlink_protocol::job::JobId;
use termlink_protocol::{
    Batch, Body, Code, Draft, MessageId, Part, Reference, Result, Topic, meta,
};

use crate::Hub;
use crate::model::access::Need;
use crate::model::schema;
use crate::service::Principal;
use crate::store::Commit;

impl Principal {
    pub(crate) async fn redact(&self, encoded: Bytes) -> Result<Delivered> {
        let batch = self.verify_batch(encoded)?;
        let topic = batch.topic.clone();
        let offset = redacted_offset(&batch)?;
        self.check_redaction(&topic, offset).await?;
        self.hub.require_as_shown(&topic, &batch.parts[0]).await?;

        let pending = schema::erasures().at(MessageId::new(&topic, offset));
        let commit = Commit {
            batch: Some(batch),
            writes: vec![pending.set(&(topic.clone(), offset))],
            ..Commit::default()
        };
        let delivered = self.hub.store.commit(commit).await?.delivered()?;

        if self.identity.admin && !delivered.duplicate {
            let details = format!("redacted offset {offset} of {topic}");
            let mut tx = self.hub.transaction();
            tx.audit(&self.identity, "redact", details)?;
            tx.commit().await?;
        }

        if let Err(error) = self.hub.erase(&topic, offset).await {
            return Err(error
                .context("the redaction is recorded, but the body may still be on the disk")
                .hint("Make room on the hub's disk, then redact it again."));
        }
        Ok(delivered)
    }

    async fn check_redaction(&self, name: &Topic, offset: u64) -> Result<()> {
        let topic = self.hub.topic(name).await?;
        let refusal = Code::Forbidden.error("only a message's author or an admin may redact it");

        // An author who has since been shut out may still take back its own words. But one who
        // may not see the topic must not learn which offsets it has.
        let record = match self.hub.record(name, offset).await {
            Ok(record) => record,
            Err(error) if topic.allows(&self.identity, Need::See) => return Err(error),
            Err(_) => return Err(refusal),
        };
        if !self.identity.admin && record.batch.author != self.identity.key {
            return Err(refusal);
        }

        let is_redaction = record
            .parts()
            .any(|(at, part)| at == offset && part.is(Draft::REDACTION));
        if is_redaction || *name == Topic::audit() {
            return Err(Code::Forbidden
                .error("the audit trail cannot be redacted")
                .hint("Name another message."));
        }
        Ok(())
    }
}

impl Hub {
    /// Erases the bodies whose redaction a crash interrupted.
    pub(crate) async fn finish_erasures(&self) -> Result<()> {
        for (topic, offset) in self.list(schema::erasures()).await? {
            self.erase(&topic, offset).await?;
        }
        Ok(())
    }

    pub(crate) async fn erase(&self, topic: &Topic, offset: u64) -> Result<()> {
        self.store.erase(topic, offset).await?;
        self.delete_uploads_of(topic, offset..offset + 1).await?;
        if let Some(job) = JobId::of(topic) {
            self.redact_in_job(job, offset).await?;
        }

        let mut tx = self.transaction();
        tx.delete(schema::erasures().at(MessageId::new(topic, offset)));
        tx.commit().await?;
        Ok(())
    }
}

/// The offset that a batch redacts. The batch may hold nothing but the fixed form of a redaction,
/// because it reaches topics that its author cannot post to.
fn redacted_offset(batch: &Batch) -> Result<u64> {
    let offset = batch.parts[0].redacts().unwrap_or(0);
    let draft = Draft::redaction(offset);
    let fixed_form = Part::Shown {
        msg_type: draft.msg_type,
        metadata: draft.metadata,
        body: Body::Kept {
            salt: [0; 16],
            bytes: draft.body,
        },
    };

    let names_only_that = |part: &Part| match part.meta(meta::SHOWN) {
        Some(text) => text
            .parse()
            .is_ok_and(|shown: Reference| shown.offset == offset),
        None => true,
    };

    match batch.parts.as_slice() {
        [only] if only.says_the_same(&fixed_form) && names_only_that(only) => Ok(offset),
        _ => Err(Code::Invalid.error("the batch is not one redaction record")),
    }
}
