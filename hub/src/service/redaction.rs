//! Taking a body off the disk. The signed record comes first, so that a crash never leaves a gap
//! without its account; a note in the same commit has the erasure finished after one.

use bytes::Bytes;
use termlink_protocol::api::Delivered;
use termlink_protocol::{Code, Draft, MessageId, Part, Result, Topic};

use super::Caller;
use crate::Hub;
use crate::model::schema;
use crate::store::Commit;

impl Caller {
    pub(super) async fn redact(&self, attached: Bytes) -> Result<Delivered> {
        let batch = self.verified(attached)?;
        let (topic, offset) = (batch.topic.clone(), batch.parts[0].redacts().unwrap_or(0));
        // Nothing but the fixed form, since this reaches topics that the caller cannot post to.
        let Draft {
            msg_type,
            metadata,
            body,
        } = Draft::redaction(offset);
        let fixed = Part::Shown {
            msg_type,
            metadata,
            body: termlink_protocol::Body::Kept {
                salt: [0; 16],
                bytes: body,
            },
        };
        if !matches!(batch.parts.as_slice(), [only] if only.says_the_same(&fixed)) {
            return Err(Code::Invalid.error("the batch is not one redaction record"));
        }
        self.check_redaction(&topic, offset).await?;
        let writes = vec![
            schema::erasures()
                .at(MessageId::new(&topic, offset))
                .set(&(topic.clone(), offset)),
        ];
        let delivered = self
            .hub
            .store
            .commit(Commit {
                batch: Some(batch),
                writes,
                ..Commit::default()
            })
            .await?
            .delivered()?;
        if self.me.admin && !delivered.duplicate {
            let mut change = self.hub.transaction();
            change.audit(
                &self.me,
                "redact",
                format_args!("redacted offset {offset} of {topic}"),
            )?;
            change.commit().await?;
        }
        self.hub
            .erase(topic, offset)
            .await
            .map(|()| delivered)
            .map_err(|error| {
                error
                    .context("the redaction is recorded, but the body may still be on the disk")
                    .hint("Make room on the hub's disk, then redact it again.")
            })
    }

    async fn check_redaction(&self, topic: &Topic, offset: u64) -> Result<()> {
        let (stored, _) = self.hub.topic(topic).await?;
        let refusal = Code::Forbidden.error("only a message's author or an admin may redact it");
        // An author who has since been shut out may still take back its own words.
        let record = match self.hub.record(topic, offset).await {
            Err(_) if !stored.allows(&self.me, crate::model::access::Need::See) => {
                return Err(refusal);
            }
            other => other?,
        };
        if !self.me.admin && record.batch.author != self.me.key {
            return Err(refusal);
        }
        if *topic == Topic::audit()
            || record
                .parts()
                .any(|(at, part)| at == offset && part.is(Draft::REDACTION))
        {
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
            self.erase(topic, offset).await?;
        }
        Ok(())
    }

    async fn erase(&self, topic: Topic, offset: u64) -> Result<()> {
        self.store.erase(&topic, offset).await?;
        self.sweep.purge();
        let mut change = self.transaction();
        change.delete(schema::erasures().at(MessageId::new(&topic, offset)));
        change.commit().await.map(drop)
    }
}
