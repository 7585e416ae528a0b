//! Loading and saving a job's record, with all the keys that follow from it.

use std::collections::BTreeSet;

use termlink_protocol::api::{Right, TopicSettings};
use termlink_protocol::job::{Job, JobId};
use termlink_protocol::{Code, Detail, Error, Fingerprint, Metadata, Millis, Part, Result};

use crate::Hub;
use crate::model::access::TopicRecord;
use crate::model::job::{Filing, JobRecord};
use crate::model::schema;
use crate::service::topics::listing::require_same_name;
use crate::service::transaction::Transaction;

impl Hub {
    pub(super) async fn job(&self, id: JobId) -> Result<JobRecord> {
        self.find_job(id).await?.ok_or_else(|| unknown_job(id))
    }

    pub(super) async fn find_job(&self, id: JobId) -> Result<Option<JobRecord>> {
        self.get(&schema::job(id)).await
    }

    /// Removes all that a job's keys say about the message at `offset`.
    pub(crate) async fn redact_in_job(&self, id: JobId, offset: u64) -> Result<()> {
        self.transact(async |tx| {
            let Some(mut record) = tx.get(&schema::job(id)).await? else {
                return Ok(());
            };
            if let Some(outcome) = &mut record.outcome
                && outcome.offset == offset
            {
                outcome.bytes = 0;
            }
            record.has_redaction = true;
            tx.save_job(&mut record).await
        })
        .await?;

        self.delete_job_log(id).await
    }

    /// One of a job's messages, unless it is redacted or lost.
    pub(super) async fn step_text(&self, id: JobId, offset: u64) -> Result<Option<StepText>> {
        // Each step is a batch of its own.
        let mut batch = match self.record(&id.topic(), offset).await {
            Ok(record) => record.batch,
            Err(error) if error.code == Code::NotFound => return Ok(None),
            Err(error) => return Err(error),
        };
        let Some(Part::Shown { metadata, body, .. }) = batch.parts.pop() else {
            return Ok(None);
        };

        Ok(body.bytes().map(|bytes| StepText {
            author: batch.author.fingerprint(),
            metadata,
            text: String::from_utf8_lossy(bytes).into_owned(),
        }))
    }
}

/// A stored step that still has its text.
pub(super) struct StepText {
    pub(super) author: Fingerprint,
    pub(super) metadata: Metadata,
    pub(super) text: String,
}

impl Transaction<'_> {
    /// Writes a job with all that follows from it: who may read it, and the lists that it is in.
    pub(crate) async fn save_job(&mut self, record: &mut JobRecord) -> Result<()> {
        let id = record.job.id;
        let filing = Filing {
            members: self.save_job_topic(record).await?,
            ended: (!record.job.state.is_active()).then_some(record.since),
        };
        self.refile(record, &filing);

        match record.wait() {
            Some(wait) => self.put(schema::job_waits().at(id), &wait),
            None => self.delete(schema::job_waits().at(id)),
        }
        if record.job.state.is_active() {
            self.put(schema::active_jobs().at(id), &id);
        } else {
            self.delete(schema::active_jobs().at(id));
        }

        record.filing = filing;
        self.put(schema::job(id), record);
        Ok(())
    }

    /// Deletes all the keys of a job that has ended, and lets its messages expire.
    pub(super) async fn remove_job(&mut self, record: &JobRecord) -> Result<()> {
        let job = &record.job;
        self.refile(record, &Filing::default());
        self.delete(schema::job_waits().at(job.id));
        self.delete(schema::job(job.id));

        let last_job = schema::last_job_of(job.requester_id);
        if self.get(&last_job).await? == Some(job.id) {
            self.delete(last_job);
        }
        self.remove_topic(&job.id.topic()).await
    }

    /// Returns all who may read the topic: the job's readers, and their hosts.
    async fn save_job_topic(&mut self, record: &JobRecord) -> Result<BTreeSet<Fingerprint>> {
        let job = &record.job;
        let settings = TopicSettings {
            description: format!("a job from {} for {}", job.requester, job.target),
            private: true,
            ..TopicSettings::default()
        };
        let mut topic = TopicRecord::new(job.id.topic(), settings, None);

        let mut members = BTreeSet::new();
        for reader in record.readers() {
            let reader = self.hub.member(reader).await?.identity;
            // No one gets the right to write, because every message here must be a step.
            topic.grant(&reader, Right::Read);
            members.extend([reader.fingerprint(), reader.host()]);
        }

        let key = schema::topic(&topic.name);
        if let Some(stored) = self.get(&key).await? {
            require_same_name(&stored, &topic.name)?;
        }
        self.put(key, &topic);
        Ok(members)
    }

    /// Moves a job from the lists that it is in to those of `new`.
    fn refile(&mut self, record: &JobRecord, new: &Filing) {
        let Job { id, created, .. } = record.job;
        let old = &record.filing;
        let name = name_in_list(created, id);

        for &member in old.members.difference(&new.members) {
            self.delete(schema::jobs_of(member).at(&name));
            self.delete(schema::active_jobs_of(member).at(&name));
        }
        // An entry that stays is written too, which wakes those who wait for a change in that list.
        for &member in &new.members {
            self.put(schema::jobs_of(member).at(&name), &id);
            match new.ended {
                None => self.put(schema::active_jobs_of(member).at(&name), &id),
                Some(_) => self.delete(schema::active_jobs_of(member).at(&name)),
            }
        }

        if old.ended != new.ended {
            if let Some(time) = old.ended {
                self.delete(schema::ended_jobs().at(name_in_list(time, id)));
            }
            if let Some(time) = new.ended {
                self.put(schema::ended_jobs().at(name_in_list(time, id)), &id);
            }
        }
    }
}

fn name_in_list(time: Millis, id: JobId) -> String {
    format!("{time:016x}-{id}")
}

pub(super) fn unknown_job(id: JobId) -> Error {
    Code::NotFound
        .error(format!("there is no job {id}"))
        .detail(Detail::UnknownJob)
}
