//! What workers offer, how busy they are, and what they have used.

use std::collections::BTreeMap;

use termlink_protocol::api::{DescribeWorker, PutJobUsage, WorkerStatus};
use termlink_protocol::job::State;
use termlink_protocol::limits::{self, LIST_ITEMS, NAME_BYTES, TEXT_BYTES};
use termlink_protocol::{Fingerprint, Result};

use super::records::unknown_job;
use crate::Hub;
use crate::model::schema;
use crate::service::Principal;
use crate::util::now;

impl Principal {
    pub(crate) async fn describe_worker(&self, request: DescribeWorker) -> Result<()> {
        limits::check("roots", request.roots.len(), LIST_ITEMS)?;
        limits::check(
            "bytes in the roots",
            request.roots.iter().map(String::len).sum(),
            2 * TEXT_BYTES,
        )?;
        limits::check(
            "bytes in the anchor",
            request.anchor.started.len(),
            NAME_BYTES,
        )?;

        let mut tx = self.hub.transaction();
        tx.put(schema::worker(self.identity.fingerprint()), &request);
        tx.commit().await?;
        Ok(())
    }

    pub(crate) async fn put_job_usage(&self, request: PutJobUsage) -> Result<()> {
        let id = request.job;
        self.hub
            .transact(async |tx| {
                let mut record = tx
                    .get(&schema::job(id))
                    .await?
                    .ok_or_else(|| unknown_job(id))?;
                record.note_usage(&self.identity, &request, now())?;
                tx.save_job(&mut record).await
            })
            .await
    }

    pub(crate) async fn get_workers(
        &self,
        agents: Vec<Fingerprint>,
    ) -> Result<BTreeMap<Fingerprint, WorkerStatus>> {
        limits::check("agents", agents.len(), LIST_ITEMS)?;

        let mut workers = BTreeMap::new();
        for agent in agents {
            if let Some(description) = self.hub.worker_description(agent).await? {
                let mut status = WorkerStatus::default();
                if self
                    .sees_details_of(&self.hub.member(agent).await?.identity)
                    .await?
                {
                    status.roots = description.roots;
                }
                status.max_jobs = description.max_jobs;
                status.running = self.hub.count_running_jobs(agent).await?;
                workers.insert(agent, status);
            }
        }
        Ok(workers)
    }
}

impl Hub {
    /// What an agent has said of itself as a worker, if that is about its latest session.
    async fn worker_description(&self, agent: Fingerprint) -> Result<Option<DescribeWorker>> {
        let Some(profile) = self.get(&schema::profile(agent)).await? else {
            return Ok(None);
        };
        let description = self.get(&schema::worker(agent)).await?;
        Ok(description.filter(|description| description.anchor == profile.anchor))
    }

    async fn count_running_jobs(&self, worker: Fingerprint) -> Result<u64> {
        let mut running = 0;
        for id in self.list(schema::active_jobs_of(worker)).await? {
            if let Some(record) = self.find_job(id).await?
                && record.job.state == State::Working
                && record.job.owner_id == Some(worker)
            {
                running += 1;
            }
        }
        Ok(running)
    }
}
