//! Checking a stored topic, and signing its two ends so that others can check an export.

use termlink_protocol::export::Seal;
use termlink_protocol::invariant::{Audit, Invariant, Violation};
use termlink_protocol::{Code, Record, Result, Signature, Topic, statement};

use crate::Hub;
use crate::model::access::Need;
use crate::model::schema;
use crate::service::Principal;
use crate::util::now;

impl Principal {
    /// Checks every record of a topic, and returns the invariants that are broken.
    pub(crate) async fn verify(&self, topic: Topic) -> Result<Vec<Violation>> {
        self.require_topic(&topic, Need::See).await?;
        let hub = &self.hub;
        let mut audit = Audit::new(hub.key, topic.clone(), hub.floor(&topic).await?);
        let mut end = hub.head(&topic).await?;

        while audit.next_offset() < end.next {
            let offset = audit.next_offset();
            match hub.intact_records(&topic, offset, end.next).await {
                Ok(records) => {
                    hub.audit_records(&mut audit, &records).await?;
                    // A body may have been redacted since the end was noted.
                    if audit.awaits_redaction() {
                        end = hub.head(&topic).await?;
                    }
                }
                Err(error) if matches!(error.code, Code::Damaged | Code::NotFound) => {
                    let floor = hub.floor(&topic).await?;
                    if floor.base.next <= offset {
                        audit.fail(Invariant::AppendOnly, offset, error.message);
                        break;
                    }
                    // All that has been checked so far has expired meanwhile, so start again.
                    audit = Audit::new(hub.key, topic.clone(), floor);
                    end = hub.head(&topic).await?;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(audit.finish(&end))
    }

    /// The hub's signed statement of where a topic starts and ends, and of who wrote in it.
    pub(crate) async fn seal_topic(&self, topic: Topic) -> Result<Seal> {
        self.require_topic(&topic, Need::Read).await?;
        let hub = &self.hub;
        let start = hub.floor(&topic).await?;
        let end = hub.head(&topic).await?;

        let mut authors = Vec::new();
        for (id, _) in hub.entries(schema::posts(&topic)).await? {
            authors.push(hub.member(id.parse()?).await?.identity);
        }

        let mut seal = Seal {
            hub: hub.key,
            topic,
            start,
            end,
            time: now(),
            authors,
            signature: Signature([0; 64]),
        };
        seal.signature = hub.secret.sign(&statement::seal(&seal));
        Ok(seal)
    }
}

impl Hub {
    /// At least one record from `from` on. It fails only if that very record is at fault.
    async fn intact_records(&self, topic: &Topic, from: u64, end: u64) -> Result<Vec<Record>> {
        match self.store.read(topic, from..end).await {
            Ok(records) if !records.is_empty() => Ok(records),
            _ => Ok(vec![self.record(topic, from).await?]),
        }
    }

    async fn audit_records(&self, audit: &mut Audit, records: &[Record]) -> Result<()> {
        for record in records {
            let author = self.find_member(record.batch.author.fingerprint()).await?;
            audit.record(record, author.as_ref().map(|author| &author.identity));
            // Checking signatures is slow, so other tasks get a turn.
            tokio::task::consume_budget().await;
        }
        Ok(())
    }
}
