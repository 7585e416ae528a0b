//! Deleting finished jobs, on request or by their age.

use termlink_protocol::api::DeleteJob;
use termlink_protocol::job::JobId;
use termlink_protocol::{Code, Detail, Millis, Result};

use super::records::unknown_job;
use crate::Hub;
use crate::model::job::JobRecord;
use crate::model::schema;
use crate::service::Principal;

impl Principal {
    pub(crate) async fn delete_job(&self, request: DeleteJob) -> Result<()> {
        let hub = &self.hub;
        let id = request.job;

        let is_deleted = hub
            .transact(async |tx| {
                let Some(record) = tx.get(&schema::job(id)).await? else {
                    // A deleted job leaves the end of its topic, which tells a repeat from a wrong id.
                    let has_existed = hub.head(&id.topic()).await?.next > 0;
                    return if has_existed {
                        Ok(false)
                    } else {
                        Err(unknown_job(id))
                    };
                };
                self.check_deletion(&record).await?;

                tx.remove_job(&record).await?;
                if self.identity.admin {
                    tx.audit(&self.identity, "delete", format!("deleted job {id}"))?;
                }
                Ok(true)
            })
            .await?;

        if is_deleted {
            hub.sweeps.request_thorough();
            hub.delete_job_log(id).await?;
        }
        Ok(())
    }

    async fn check_deletion(&self, record: &JobRecord) -> Result<()> {
        let job = &record.job;
        let id = job.id;
        let me = self.identity.fingerprint();
        if !self.identity.admin
            && me != job.requester_id
            && !self.hub.controls(&self.identity, job).await?
        {
            return Err(Code::Forbidden
                .error(format!("{} may not delete job {id}", self.identity.address))
                .hint("Only its requester, that one's person, or an admin may."));
        }
        if job.state.is_active() {
            return Err(Code::Conflict
                .error(format!("job {id} has not ended: it is {}", job.state))
                .detail(Detail::JobIsActive { job: id }));
        }
        Ok(())
    }
}

impl Hub {
    /// Deletes the jobs that ended longer ago than the operator keeps them. Returns whether any did.
    pub(crate) async fn expire_jobs(&self) -> Result<bool> {
        let Some(keep) = self.options.keep_jobs else {
            return Ok(false);
        };
        let keep = Millis::try_from(keep.as_millis()).unwrap_or(Millis::MAX);
        let cutoff = self.older_than(keep).await?;

        let mut any_expired = false;
        loop {
            let oldest = schema::ended_jobs().numbered(0..cutoff).first(JOBS_AT_ONCE);
            let expired = self.entries(oldest).await?;
            if expired.is_empty() {
                return Ok(any_expired);
            }
            any_expired |= self.expire(expired, cutoff).await?;
        }
    }

    /// Takes these entries off the list of ended jobs, and deletes their jobs.
    async fn expire(&self, entries: Vec<(String, JobId)>, cutoff: Millis) -> Result<bool> {
        let mut tx = self.transaction();
        let mut removed = Vec::new();
        for (name, id) in entries {
            tx.delete(schema::ended_jobs().at(name));
            // A follow-up may have taken the job up again.
            if let Some(record) = tx.get(&schema::job(id)).await?
                && !record.job.state.is_active()
                && record.since < cutoff
            {
                tx.remove_job(&record).await?;
                removed.push(id);
            }
        }
        if !tx.commit().await? {
            return Ok(false);
        }

        for &id in &removed {
            let end = self.head(&id.topic()).await?.next;
            self.delete_uploads_of(&id.topic(), 0..end).await?;
            self.delete_job_log(id).await?;
        }
        Ok(!removed.is_empty())
    }
}

/// How many jobs expire in one commit.
const JOBS_AT_ONCE: usize = 64;
