//! Checking a stored topic, and vouching for its ends so that others can.

use termlink_protocol::export::Seal;
use termlink_protocol::invariant::{Audit, Invariant, Violation};
use termlink_protocol::{Code, Record, Result, Signature, Topic, statement};

use super::Caller;
use crate::Hub;
use crate::model::access::Need;
use crate::model::schema;

impl Caller {
    pub(super) async fn verify(&self, topic: &Topic) -> Result<Vec<Violation>> {
        self.topic(topic, Need::See).await?;
        let mut audit = Audit::new(self.hub.key, topic.clone(), self.hub.floor(topic).await?);
        let mut end = self.hub.head(topic).await?;
        while audit.next_offset() < end.next {
            let records = match self
                .hub
                .intact_page(topic, audit.next_offset(), end.next)
                .await
            {
                Err(error) if matches!(error.code, Code::Damaged | Code::NotFound) => {
                    let floor = self.hub.floor(topic).await?;
                    if floor.base.next > audit.next_offset() {
                        // What has been checked so far has expired meanwhile.
                        audit = Audit::new(self.hub.key, topic.clone(), floor);
                        end = self.hub.head(topic).await?;
                        continue;
                    }
                    audit.fail(Invariant::AppendOnly, audit.next_offset(), error.message);
                    break;
                }
                other => other?,
            };
            for record in &records {
                let author = self.hub.member(record.batch.author.fingerprint()).await?;
                audit.record(record, author.as_ref().map(|author| &author.identity));
                tokio::task::consume_budget().await;
            }
            // A body may have been redacted since the end was noted.
            if audit.awaits_redaction() {
                end = self.hub.head(topic).await?;
            }
        }
        Ok(audit.finish(&end))
    }

    pub(super) async fn seal(&self, topic: Topic) -> Result<Seal> {
        self.topic(&topic, Need::Read).await?;
        let (hub, mut authors) = (&self.hub, Vec::new());
        let (start, end) = (hub.floor(&topic).await?, hub.head(&topic).await?);
        for (id, _) in hub.entries(schema::posts(&topic)).await? {
            authors.push(hub.known(id.parse()?).await?.identity);
        }
        let (time, signature) = (crate::now(), Signature([0; 64]));
        let mut seal = Seal {
            hub: hub.key,
            topic,
            start,
            end,
            time,
            authors,
            signature,
        };
        seal.signature = hub.secret.sign(&statement::seal(&seal));
        Ok(seal)
    }
}

impl Hub {
    /// At least one record from `from` on. It fails only if that very record is at fault.
    async fn intact_page(&self, topic: &Topic, from: u64, end: u64) -> Result<Vec<Record>> {
        match self.store.read(topic, from..end).await {
            Ok(records) if !records.is_empty() => Ok(records),
            _ => Ok(vec![self.record(topic, from).await?]),
        }
    }
}
