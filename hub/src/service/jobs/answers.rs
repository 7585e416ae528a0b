//! Who may act in a job besides its requester. The person at any of the requester's hosts may do all
//! that it can. The person at the other side's host, and the owner of either host, may answer a question.

use termlink_protocol::job::{Job, Step};
use termlink_protocol::ownership::answering_host;
use termlink_protocol::person::Persons;
use termlink_protocol::{Identity, Metadata, Result};

use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;

impl Principal {
    /// Whether this member may take `step` in the requester's place, with a message that has `metadata`.
    pub(super) async fn may_stand_in(
        &self,
        tx: &mut Transaction<'_>,
        job: &Job,
        step: Step,
        metadata: &Metadata,
    ) -> Result<bool> {
        let hub = &self.hub;
        let is_requesters_step = matches!(step, Step::Send | Step::Respond | Step::Cancel);
        if is_requesters_step && hub.controls(&self.identity, job).await? {
            // A worker goes by the links in the message alone, and must count the same steps.
            let requester = hub.member(job.requester_id).await?.identity;
            if Persons::shown_in(&hub.key, metadata)
                .are_one(self.identity.key, requester.host_key())
            {
                return Ok(true);
            }
        }
        Ok(step == Step::Respond && self.may_answer(tx, job, metadata).await?)
    }

    async fn may_answer(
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

impl Hub {
    /// Whether `who` is the person at one of the hosts of the job's requester.
    pub(crate) async fn controls(&self, who: &Identity, job: &Job) -> Result<bool> {
        if who.address.agent.is_some() {
            return Ok(false);
        }
        let requester = self.member(job.requester_id).await?.identity;
        self.are_one_person(who, &requester).await
    }
}
