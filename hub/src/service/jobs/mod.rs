//! Starting a job, taking its steps, and waiting on it. The rules for each step are in the model.

mod offers;
mod removal;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use bytes::Bytes;
use termlink_protocol::api::{GetJob, ListJobs, Right, StepJob, TopicSettings};
use termlink_protocol::job::{Assignee, Brief, Job, JobId, State, Step, capability};
use termlink_protocol::limits::{self, LISTED_MESSAGES, TEXT_BYTES};
use termlink_protocol::{Code, Error, Fingerprint, Hash, Metadata, Part, Result, Verified, meta};

use super::Principal;
use super::topics::require_same_name;
use super::transaction::Transaction;
use crate::Hub;
use crate::model::access::{Need, TopicRecord};
use crate::model::job::{JobRecord, StepMessage, Terms};
use crate::model::schema;
use crate::util::now;

impl Principal {
    /// Stores one step's message together with the change that it makes to the job.
    pub(crate) async fn step_job(&self, request: StepJob, encoded: Bytes) -> Result<Job> {
        let size = encoded.len();
        let batch = self.verify_batch(encoded)?;
        let Some(id) = JobId::of(&batch.topic) else {
            return Err(Code::Invalid.error("the batch is not one step in a job's topic"));
        };

        let delivered = loop {
            let mut tx = self.hub.transaction();
            let planned = self.plan_step(&mut tx, id, &batch, request).await;
            let refusal = self.check_limits(&batch, size).and(planned).err();
            if let Some(delivered) = tx.commit_with_batch(batch.clone(), refusal).await? {
                break delivered;
            }
        };

        // Offers go out at once. If that fails, the step is stored all the same, and the job
        // scheduler sends them in its next round.
        let _ = self.hub.advance_job(id).await;

        let job = self.hub.job(id).await?.job;
        if job.late.contains(&delivered.offset) {
            let message = format!(
                "the report is too late, and changes nothing: job {id} is {}",
                job.state
            );
            let hint = format!(
                "Stop working on it. The requester can see the report in `termlink job get {id}`."
            );
            return Err(Code::Conflict.error(message).hint(hint));
        }
        Ok(job)
    }

    /// A job. If the request names a time, waits until the job has changed after it.
    pub(crate) async fn get_job(&self, request: GetJob) -> Result<Job> {
        let id = request.job;
        let mut watch = self.hub.store.watch(&[schema::job(id).as_str()]);

        loop {
            let job = self.hub.job(id).await?.job;
            self.require_topic(&id.topic(), Need::Read).await?;
            if request.after.is_none_or(|after| job.updated > after) {
                return Ok(job);
            }
            watch.changed().await;
        }
    }

    /// The member's jobs. If the request lists those that it knows, waits for one that differs.
    pub(crate) async fn list_jobs(&self, request: ListJobs) -> Result<Vec<Job>> {
        let own_jobs = schema::jobs_of(self.identity.fingerprint());
        let mut watch = self.hub.store.watch(&[own_jobs.as_str()]);

        loop {
            let jobs = self.readable_jobs(request.active).await?;
            let Some(known) = &request.known else {
                return Ok(jobs);
            };
            if jobs
                .iter()
                .any(|job| !known.contains(&(job.id, job.updated)))
            {
                return Ok(jobs);
            }
            watch.changed().await;
        }
    }

    /// The active or the latest jobs that this member may read, newest first.
    async fn readable_jobs(&self, only_active: bool) -> Result<Vec<Job>> {
        let ids = if only_active {
            schema::active_jobs()
        } else {
            schema::jobs_of(self.identity.fingerprint()).last(LISTED_MESSAGES)
        };

        let mut jobs = Vec::new();
        for id in self.hub.list(ids).await? {
            let topic = self.hub.topic(&id.topic()).await?;
            if topic.allows(&self.identity, Need::Read) {
                jobs.push(self.hub.job(id).await?.job);
            }
        }

        jobs.sort_by_key(|job| Reverse(job.created));
        Ok(jobs)
    }

    /// Checks a step, and adds the job's new state to `tx`.
    async fn plan_step(
        &self,
        tx: &mut Transaction<'_>,
        id: JobId,
        batch: &Verified,
        request: StepJob,
    ) -> Result<()> {
        let [
            part @ Part::Shown {
                msg_type,
                metadata,
                body,
            },
        ] = batch.parts.as_slice()
        else {
            return Err(Code::Invalid.error("a job's step is one message"));
        };
        let Some(step) = Step::of(msg_type) else {
            return Err(Code::Invalid.error("that type is no step of a job"));
        };
        let text = String::from_utf8_lossy(body.bytes().map_or(&[], |bytes| bytes));
        self.attach_uploads(tx, metadata).await?;

        let record = match tx.get(&schema::job(id)).await? {
            None if step == Step::Brief => self.new_job(tx, id, metadata, &text, request).await?,
            None => return Err(unknown_job(id)),
            Some(mut record) => {
                let head = tx
                    .get(&schema::head(&batch.topic))
                    .await?
                    .unwrap_or_default();
                let message = StepMessage {
                    step,
                    by: &self.identity,
                    metadata,
                    text: &text,
                    offset: head.next,
                };
                self.apply_step(&mut record, &message).await?;
                record
            }
        };

        // The client mentions those whom it takes to be in the job, and that may be out of date.
        let readers = record.readers();
        if !part.mentions().iter().all(|id| readers.contains(id)) {
            return Err(Code::Conflict
                .error(format!("job {id} has changed hands"))
                .hint("Try again."));
        }
        tx.save_job(&record).await
    }

    async fn apply_step(&self, record: &mut JobRecord, message: &StepMessage<'_>) -> Result<()> {
        if message.step == Step::Reject {
            limits::check("bytes in the reason", message.text.len(), TEXT_BYTES)?;
        }

        record.apply(message, now())?;

        if message.step.is_input() {
            self.hub.require_takes_follow_ups(&record.job).await?;
        }
        Ok(())
    }

    async fn new_job(
        &self,
        tx: &mut Transaction<'_>,
        id: JobId,
        metadata: &Metadata,
        text: &str,
        request: StepJob,
    ) -> Result<JobRecord> {
        let now = now();
        let terms = Terms::of(metadata)?;
        let brief: Brief = text.parse()?;

        let brief_key = schema::brief(self.brief_hash(&terms, metadata, text));
        if let Some(other) = tx.get(&brief_key).await?
            && !request.force
            && self.hub.job(other).await?.job.state.is_active()
        {
            return Err(duplicate_job(other));
        }
        tx.put(brief_key, &id);

        let (target, offered) = self.first_offer(&terms.assignee, request).await?;
        let job = Job {
            id,
            state: State::Submitted,
            task: brief.task.chars().take(TASK_SHOWN_CHARS).collect(),
            requester: self.identity.address.clone(),
            requester_id: self.identity.fingerprint(),
            target,
            owner: None,
            owner_id: None,
            fence: 0,
            turn: 1,
            report: None,
            late: Vec::new(),
            created: now,
            updated: now,
        };
        Ok(JobRecord::new(job, terms, offered))
    }

    /// Two jobs with the same hash ask the same of the same target.
    fn brief_hash(&self, terms: &Terms, metadata: &Metadata, text: &str) -> Hash {
        let files = metadata.get(meta::ATTACHMENTS).map_or("", String::as_str);
        Hash::of(&[
            &self.identity.fingerprint().0,
            terms.assignee.to_string().as_bytes(),
            text.as_bytes(),
            files.as_bytes(),
        ])
    }

    /// Checks that someone could take a new job. Returns the target's name, and those who may
    /// accept at once. A job for a tag starts with no one, and is then offered by the hub.
    async fn first_offer(
        &self,
        assignee: &Assignee,
        request: StepJob,
    ) -> Result<(String, BTreeSet<Fingerprint>)> {
        match assignee {
            Assignee::Key(key) if *key == self.identity.key => Err(Code::Invalid
                .error(format!(
                    "{} cannot delegate to itself",
                    self.identity.address
                ))
                .hint("`termlink whoami` shows who you act as; `--as` picks another.")),
            Assignee::Key(key) => {
                let peer = self.hub.require_recipient(key.fingerprint()).await?;
                if !request.allow_offline {
                    self.hub.require_online(&peer).await?;
                }
                let offered = BTreeSet::from([key.fingerprint()]);
                Ok((peer.identity.address.to_string(), offered))
            }
            Assignee::Tag(tag) => {
                let me = self.identity.fingerprint();
                if !request.allow_offline && self.hub.candidates(tag, me).await?.is_empty() {
                    let message = format!("no other agent with the tag {tag} is online");
                    return Err(Code::PeerOffline.error(message));
                }
                Ok((assignee.to_string(), BTreeSet::new()))
            }
        }
    }
}

impl Hub {
    /// Whether an agent's latest session listed its capabilities, and this one was not among them.
    pub(super) async fn lacks_capability(
        &self,
        agent: Fingerprint,
        capability: &str,
    ) -> Result<bool> {
        let Some(profile) = self.get(&schema::profile(agent)).await? else {
            return Ok(false);
        };
        let listed = profile.capabilities;
        Ok(!listed.is_empty() && listed.iter().all(|name| name.as_str() != capability))
    }

    async fn job(&self, id: JobId) -> Result<JobRecord> {
        let record = self.get(&schema::job(id)).await?;
        record.ok_or_else(|| unknown_job(id))
    }

    /// Refuses more input for a job whose owner would never act on it.
    async fn require_takes_follow_ups(&self, job: &Job) -> Result<()> {
        let (Some(owner), Some(id)) = (&job.owner, job.owner_id) else {
            return Ok(());
        };

        self.require_recipient(id).await?;
        if self.lacks_capability(id, capability::FOLLOW_UP).await? {
            let message = format!(
                "{owner} is start-only: it has no resume command, and so takes no follow-ups"
            );
            return Err(Code::Conflict
                .error(message)
                .hint("Start a new job whose brief holds all that it needs."));
        }
        Ok(())
    }
}

impl Transaction<'_> {
    /// Writes a job with all that follows from it: who may read it, and the lists that it is in.
    pub(super) async fn save_job(&mut self, record: &JobRecord) -> Result<()> {
        let job = &record.job;
        let id = job.id;
        let settings = TopicSettings {
            description: format!("a job from {} for {}", job.requester, job.target),
            private: true,
            ..TopicSettings::default()
        };
        let mut topic = TopicRecord::new(id.topic(), settings, None);

        let name_in_lists = format!("{:016x}-{id}", job.created);
        for reader in record.readers() {
            let reader = self.hub.member(reader).await?.identity;
            // No one gets the right to write, because every message here must be a step.
            topic.grant(&reader, Right::Read);
            self.put(
                schema::jobs_of(reader.fingerprint()).at(&name_in_lists),
                &id,
            );
            self.put(schema::jobs_of(reader.host()).at(&name_in_lists), &id);
        }

        let topic_key = schema::topic(&topic.name);
        if let Some(stored) = self.get(&topic_key).await? {
            require_same_name(&stored, &topic.name)?;
        }
        self.put(topic_key, &topic);
        self.put(schema::job(id), record);

        if job.state.is_active() {
            self.put(schema::active_jobs().at(id), &id);
        } else {
            self.delete(schema::active_jobs().at(id));
        }
        Ok(())
    }
}

fn unknown_job(id: JobId) -> Error {
    Code::NotFound
        .error(format!("there is no job {id}"))
        .hint("`termlink job list` shows yours.")
}

fn duplicate_job(other: JobId) -> Error {
    let message = format!("the same brief is already active for that target, as job {other}");
    let hint =
        format!("Wait for it with `termlink job wait {other}`, or add `--force` for a second one.");
    Code::Conflict.error(message).hint(hint)
}

/// How much of a task the job's record holds, for lists of jobs.
const TASK_SHOWN_CHARS: usize = 200;

/// What a hub keeps about jobs in memory only.
#[derive(Default)]
pub(crate) struct JobCache {}
