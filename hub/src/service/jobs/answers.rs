//! Who may answer a job's question besides its requester: the person at the host of either side,
//! and the owner of that host.

use termlink_protocol::job::Job;
use termlink_protocol::ownership::answering_host;
use termlink_protocol::{Metadata, Result};

use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;

impl Principal {
    /// Whether this member may answer in the requester's place, with an answer that has `metadata`.
    pub(super) async fn may_stand_in(
        &self,
        tx: &mut Transaction<'_>,
        job: &Job,
        metadata: &Metadata,
    ) -> Result<bool> {
        let hub = &self.hub;
        let me = self.identity.fingerprint();
        let Some(worker) = job.owner_id.filter(|_| me != job.requester_id) else {
            return Ok(false);
        };

        let host = answering_host(&hub.key, self.identity.key, metadata).fingerprint();
        let requester_host = hub.member(job.requester_id).await?.identity.host();
        let worker = hub.member(worker).await?.identity;
        if host != requester_host && host != worker.host() {
            return Ok(false);
        }

        // A signed grant lasts for ever, so only the hub knows whether it was withdrawn.
        if host != me {
            let ownership = tx.get(&schema::owners().at(host)).await?;
            if ownership.is_none_or(|ownership| ownership.owner_id != me) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
