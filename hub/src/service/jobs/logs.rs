//! The output of jobs' programs. It is kept apart from the log of messages, and need not survive.

use termlink_protocol::api::{GetJobLog, JobLog, JobLogReply, PutJobLog};
use termlink_protocol::job::JobId;
use termlink_protocol::limits::{self, JOB_LOG_BYTES};
use termlink_protocol::{Code, Detail, Result};

use crate::Hub;
use crate::model::access::Need;
use crate::model::schema;
use crate::service::Principal;

impl Principal {
    pub(crate) async fn put_job_log(&self, request: PutJobLog) -> Result<()> {
        let PutJobLog { job: id, log, .. } = request;
        limits::check("bytes in the log", log.text.len(), JOB_LOG_BYTES)?;
        if !log.text.chars().all(JobLog::allows) {
            return Err(Code::Invalid.error("a job's log cannot hold control characters"));
        }

        let record = self.hub.job(id).await?;
        if record.job.owner_id != Some(self.identity.fingerprint()) {
            return Err(
                Code::Forbidden.error(format!("only the owner of job {id} may write its log"))
            );
        }
        if !record.has_redaction {
            self.hub.save_job_log(id, &log).await?;
        }

        // A redaction or a deletion may have come in between.
        if self
            .hub
            .find_job(id)
            .await?
            .is_none_or(|record| record.has_redaction)
        {
            self.hub.delete_job_log(id).await?;
        }
        Ok(())
    }

    pub(crate) async fn get_job_log(&self, request: GetJobLog) -> Result<JobLogReply> {
        let id = request.job;
        let mut watch = self
            .hub
            .store
            .watch(&[schema::job(id).as_str(), schema::job_log(id).as_str()]);

        loop {
            // The job is read first, so that a log which is over is also whole.
            let record = self.hub.job(id).await?;
            self.require_topic(&id.topic(), Need::Read).await?;
            if record.has_redaction {
                return Err(Code::NotFound
                    .error(format!(
                        "job {id} has no log, because one of its messages was redacted"
                    ))
                    .detail(Detail::NoLog { job: id }));
            }

            let mut reply = JobLogReply::default();
            reply.is_over = record.job.state.is_stop_point();
            reply.log = self
                .hub
                .get(&schema::job_log(id))
                .await?
                .unwrap_or_default();
            if reply.is_over || request.known != Some(reply.log.position()) {
                return Ok(reply);
            }

            drop((record, reply));
            self.memory.wait_for(&mut watch).await;
        }
    }
}

impl Hub {
    pub(super) async fn delete_job_log(&self, id: JobId) -> Result<()> {
        if self.get(&schema::job_log(id)).await?.is_some() {
            let mut tx = self.transaction();
            tx.delete(schema::job_log(id));
            tx.commit().await?;
        }
        Ok(())
    }

    /// Saves a log. A job's first may take the place of the oldest.
    async fn save_job_log(&self, id: JobId, log: &JobLog) -> Result<()> {
        self.transact(async |tx| {
            if tx.get(&schema::job_log(id)).await?.is_none() {
                let mut logged = tx.get(&schema::logged_jobs()).await?.unwrap_or_default();
                logged.retain(|&other| other != id);
                if logged.len() >= LOGGED_JOBS {
                    tx.delete(schema::job_log(logged.remove(0)));
                }
                logged.push(id);
                tx.put(schema::logged_jobs(), &logged);
            }

            tx.put(schema::job_log(id), log);
            Ok(())
        })
        .await
    }
}

/// How many jobs have a log at once, which bounds the memory that logs take.
const LOGGED_JOBS: usize = 512;
