//! Converting jobs from the old format, and what a redaction does to a job.
//!
//! In the old format a record copies its job's task and report, and a key names the hash of its
//! brief. The commit that replaces one of these also asks for a purge, which takes the replaced
//! values out of the store's files. So a crash leaves no copy behind unnoticed.

use termlink_protocol::job::{JobId, State, Step};
use termlink_protocol::{Part, Result};

use crate::Hub;
use crate::model::job::{Filing, JobRecord, Outcome};
use crate::model::schema;
use crate::service::transaction::Transaction;

impl Hub {
    /// Converts all jobs, if an older hub has started any, and purges what they leave behind.
    pub(crate) async fn upgrade_jobs(&self) -> Result<()> {
        // An older hub adds to this folder with each job. It is emptied last.
        if !self.list(schema::old_briefs().first(1)).await?.is_empty() {
            tracing::info!("converting the stored jobs to the new format; this happens once");
            self.convert_all_jobs().await?;
            self.delete_old_briefs().await?;
        }
        self.purge_old_jobs().await
    }

    /// Converts the jobs in which an older hub has only taken steps, and that must still be timed.
    pub(crate) async fn upgrade_active_jobs(&self) -> Result<()> {
        let active = self.list(schema::active_jobs()).await?;
        for ids in active.chunks(JOBS_AT_ONCE) {
            self.convert_jobs(ids).await?;
        }
        Ok(())
    }

    /// Removes all that a job's keys, past and present, say about the message at `offset`.
    pub(crate) async fn redact_in_job(&self, id: JobId, offset: u64) -> Result<()> {
        loop {
            let mut tx = self.transaction();
            let Some(mut record) = tx.load_job(id).await? else {
                break;
            };
            if let Some(outcome) = &mut record.outcome
                && outcome.offset == offset
            {
                outcome.bytes = 0;
            }
            record.has_redaction = true;

            tx.save_job(&mut record).await?;
            if tx.commit().await? {
                break;
            }
        }

        self.delete_job_log(id).await?;
        self.upgrade_jobs().await
    }

    /// Replaces a record's copies with pointers, which it finds in the job's messages.
    pub(super) async fn convert_job(&self, mut record: JobRecord) -> Result<JobRecord> {
        let topic = record.job.id.topic();
        let end = self.head(&topic).await?.next;
        let mut found = Findings::default();
        let mut ever_offered = record.readers();

        let mut from = 0;
        while from < end {
            let page = self.page(&topic, None, from..end, u64::MAX).await?;
            for (offset, part) in page.records.iter().flat_map(|stored| stored.parts()) {
                ever_offered.extend(part.mentions());
                if !record.job.late.contains(&offset) {
                    found.note(offset, part);
                }
            }
            from = page.response.next;
        }

        let mut filing = Filing::default();
        for &agent in ever_offered.union(&record.offered) {
            let host = self.member(agent).await?.identity.host();
            filing.members.extend([agent, host]);
        }

        let job = &mut record.job;
        let is_hubs_report = job.state == State::Failed && found.has_lapsed;
        if !is_hubs_report && job.report.take().is_some() {
            record.outcome = found.outcome;
        }
        job.task.clear();
        record.restart = found.restart;
        record.filing = Some(filing);
        Ok(record)
    }

    async fn convert_all_jobs(&self) -> Result<()> {
        let mut rest = schema::jobs();
        loop {
            let records = self.list(rest.first(JOBS_AT_ONCE)).await?;
            let ids: Vec<_> = records.iter().map(|record| record.job.id).collect();
            let Some(&last) = ids.last() else {
                return Ok(());
            };

            self.convert_jobs(&ids).await?;
            rest = schema::jobs().after(&last.to_string());
        }
    }

    async fn convert_jobs(&self, ids: &[JobId]) -> Result<()> {
        loop {
            let mut tx = self.transaction();
            for &id in ids {
                let stored = self.get(&schema::job(id)).await?;
                if stored.is_some_and(|stored| stored.filing.is_none())
                    && let Some(mut record) = tx.load_job(id).await?
                {
                    tx.save_job(&mut record).await?;
                }
            }

            let is_empty = !tx.may_go_stale();
            if is_empty || tx.commit().await? {
                return Ok(());
            }
        }
    }

    async fn delete_old_briefs(&self) -> Result<()> {
        let next = || schema::old_briefs().first(JOBS_AT_ONCE);
        while !self.list(next()).await?.is_empty() {
            let mut tx = self.transaction();
            tx.clear(next()).await?;
            tx.request_job_purge();
            tx.commit().await?;
        }
        Ok(())
    }

    async fn purge_old_jobs(&self) -> Result<()> {
        let mut tx = self.transaction();
        if tx.get(&schema::pending_job_purge()).await?.is_none() {
            return Ok(());
        }

        let folders = [
            schema::jobs().as_str().to_owned(),
            schema::old_briefs().as_str().to_owned(),
        ];
        self.store.purge(&folders).await?;

        // If another purge was asked for meanwhile, this fails, and that request stays.
        tx.delete(schema::pending_job_purge());
        tx.commit().await?;
        Ok(())
    }
}

impl Transaction<'_> {
    pub(super) fn request_job_purge(&mut self) {
        self.put(schema::pending_job_purge(), &rand::random());
    }
}

/// What the steps of a job show, when they are noted in order.
#[derive(Default)]
struct Findings {
    /// The last report or rejection.
    outcome: Option<Outcome>,
    /// Whether a lapse came after it.
    has_lapsed: bool,
    /// Whether the job is canceled or has lapsed, and has had no input since.
    is_stopped: bool,
    restart: Option<u64>,
}

impl Findings {
    fn note(&mut self, offset: u64, part: &Part) {
        let Part::Shown { msg_type, body, .. } = part else {
            return;
        };

        match Step::of(msg_type) {
            Some(Step::Report | Step::Reject) => {
                let bytes = body.bytes().map_or(0, |bytes| bytes.len());
                *self = Self {
                    outcome: Some(Outcome::new(offset, bytes)),
                    ..Self::default()
                };
            }
            Some(Step::Accept) => *self = Self::default(),
            Some(Step::Cancel) => self.is_stopped = true,
            Some(Step::Lapse) => {
                self.has_lapsed = true;
                self.is_stopped = true;
            }
            Some(Step::Send) if self.is_stopped => {
                self.is_stopped = false;
                self.restart = Some(offset);
            }
            _ => {}
        }
    }
}

/// How many jobs are converted in one commit.
const JOBS_AT_ONCE: usize = 64;
