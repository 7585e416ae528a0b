//! Starting a job, taking its steps, and waiting on it.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use bytes::Bytes;
use termlink_protocol::api::{GetJob, ListJobs, StepJob};
use termlink_protocol::job::{Assignee, Brief, Job, JobId, State, Step, capability};
use termlink_protocol::limits::{self, LISTED_MESSAGES, TEXT_BYTES};
use termlink_protocol::{Code, Draft, Error, Hash, Metadata, Part, Result, Verified, meta};

use super::Caller;
use crate::model::access::Need;
use crate::model::job::{JobRecord, Move, Terms};
use crate::model::schema;
use crate::now;
use crate::service::transaction::Transaction;

const TASK_SHOWN_CHARS: usize = 200;

impl Caller {
    pub(super) async fn step_job(&self, request: StepJob, attached: Bytes) -> Result<Job> {
        let size = attached.len();
        let batch = self.verified(attached)?;
        let not_a_step = || Code::Invalid.error("the batch is not one step in a job's topic");
        let id = JobId::of(&batch.topic).ok_or_else(not_a_step)?;
        let delivered = loop {
            let mut change = self.hub.transaction();
            let planned = self.plan_step(&mut change, id, &batch, request).await;
            let refusal = self.check_limits(&batch, size).and(planned).err();
            if let Some(delivered) = change.append(batch.clone(), refusal).await? {
                break delivered;
            }
        };
        // Offers go out now. If that fails, the step is stored all the same, and the next round sees to them.
        let _ = self.hub.tend(id).await;
        let job = self.hub.job(id).await?.job;
        if job.late.contains(&delivered.offset) {
            return Err(Code::Conflict
                .error(format!("the report is too late, and changes nothing: job {id} is {}", job.state))
                .hint(format!("Stop working on it. The requester can see the report in `termlink job get {id}`.")));
        }
        Ok(job)
    }

    pub(super) async fn get_job(&self, GetJob { job: id, after }: GetJob) -> Result<Job> {
        let mut watch = self.hub.store.watch(&[schema::job(id).as_str()]);
        loop {
            let job = self.hub.job(id).await?.job;
            self.topic(&id.topic(), Need::Read).await?;
            if Some(job.updated) > after {
                return Ok(job);
            }
            watch.changed().await;
        }
    }

    pub(super) async fn list_jobs(&self, ListJobs { active, known }: ListJobs) -> Result<Vec<Job>> {
        let mine = || schema::jobs_of(self.me.fingerprint());
        let mut watch = self.hub.store.watch(&[mine().as_str()]);
        loop {
            let ids = self
                .hub
                .list(if active {
                    schema::active_jobs()
                } else {
                    mine().last(LISTED_MESSAGES)
                })
                .await?;
            let mut jobs = Vec::new();
            for id in ids {
                if self
                    .hub
                    .topic(&id.topic())
                    .await?
                    .0
                    .allows(&self.me, Need::Read)
                {
                    jobs.push(self.hub.job(id).await?.job);
                }
            }
            jobs.sort_by_key(|job| Reverse(job.created));
            if known.as_ref().is_none_or(|known| {
                jobs.iter()
                    .any(|job| !known.contains(&(job.id, job.updated)))
            }) {
                return Ok(jobs);
            }
            watch.changed().await;
        }
    }

    async fn plan_step(
        &self,
        change: &mut Transaction<'_>,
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
        let step = Step::of(msg_type)
            .ok_or_else(|| Code::Invalid.error("that type is no step of a job"))?;
        let text = String::from_utf8_lossy(body.bytes().map_or(&[], |bytes| bytes));
        self.attach(change, metadata).await?;
        let record = match (step, change.get(&schema::job(id)).await?) {
            (Step::Brief, None) => self.new_job(change, id, metadata, &text, request).await?,
            (_, None) => return Err(unknown(id)),
            (_, Some(mut record)) => {
                if step == Step::Reject {
                    limits::check("bytes in the reason", text.len(), TEXT_BYTES)?;
                }
                let offset = change
                    .get(&schema::head(&batch.topic))
                    .await?
                    .unwrap_or_default()
                    .next;
                record.apply(
                    &Move {
                        step,
                        by: &self.me,
                        metadata,
                        text: &text,
                        offset,
                    },
                    now(),
                )?;
                if step.is_input() {
                    self.check_follow_up(&record.job).await?;
                }
                record
            }
        };
        if part
            .mentions()
            .iter()
            .any(|mentioned| !record.readers().contains(mentioned))
        {
            return Err(Code::Conflict
                .error(format!("job {id} has changed hands"))
                .hint("Try again."));
        }
        change.save_job(&record).await
    }

    async fn new_job(
        &self,
        change: &mut Transaction<'_>,
        id: JobId,
        metadata: &Metadata,
        text: &str,
        request: StepJob,
    ) -> Result<JobRecord> {
        let (hub, me, now) = (&self.hub, self.me.fingerprint(), now());
        let (terms, brief) = (Terms::of(metadata)?, text.parse::<Brief>()?);
        let files = metadata.get(meta::ATTACHMENTS).map_or("", String::as_str);
        let sameness = schema::brief(Hash::of(&[
            &me.0,
            terms.assignee.to_string().as_bytes(),
            text.as_bytes(),
            files.as_bytes(),
        ]));
        if let Some(other) = change.get(&sameness).await?.filter(|_| !request.force)
            && hub.job(other).await?.job.state.is_active()
        {
            return Err(Code::Conflict
                .error(format!("the same brief is already active for that target, as job {other}"))
                .hint(format!("Wait for it with `termlink job wait {other}`, or add `--force` for a second one.")));
        }
        change.put(sameness, &id);
        let (target, offered) = match &terms.assignee {
            Assignee::Key(key) if *key == self.me.key => {
                return Err(Code::Invalid
                    .error(format!("{} cannot delegate to itself", self.me.address))
                    .hint("`termlink whoami` shows who you act as; `--as` picks another."));
            }
            Assignee::Key(key) => {
                let peer = hub.known(key.fingerprint()).await?.identity;
                self.check_peer(key.fingerprint(), !request.allow_offline)
                    .await?;
                (
                    peer.address.to_string(),
                    BTreeSet::from([key.fingerprint()]),
                )
            }
            Assignee::Tag(tag)
                if request.allow_offline || !hub.candidates(tag, me).await?.is_empty() =>
            {
                (terms.assignee.to_string(), BTreeSet::new())
            }
            Assignee::Tag(tag) => {
                return Err(
                    Code::PeerOffline.error(format!("no other agent with the tag {tag} is online"))
                );
            }
        };
        let job = Job {
            id,
            state: State::Submitted,
            task: brief.task.chars().take(TASK_SHOWN_CHARS).collect(),
            requester: self.me.address.clone(),
            requester_id: me,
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
        Ok(JobRecord {
            job,
            terms,
            offered,
            declined: BTreeSet::new(),
            owners: BTreeSet::new(),
            since: now,
        })
    }

    async fn check_follow_up(&self, job: &Job) -> Result<()> {
        let Some((owner, id)) = job.owner.as_ref().zip(job.owner_id) else {
            return Ok(());
        };
        self.check_peer(id, false).await?;
        if self.hub.lacks(id, capability::FOLLOW_UP).await? {
            return Err(Code::Conflict
                .error(format!(
                    "{owner} is start-only: it has no resume command, and so takes no follow-ups"
                ))
                .hint("Start a new job whose brief holds all that it needs."));
        }
        Ok(())
    }

    /// Refuses a plain message to a worker, which would never read it.
    pub(super) async fn check_reads_mail(
        &self,
        peer: termlink_protocol::Fingerprint,
        parts: &[Part],
    ) -> Result<()> {
        if parts.iter().all(|part| part.is(Draft::PROBE))
            || !self.hub.lacks(peer, capability::CONTACT).await?
        {
            return Ok(());
        }
        let address = self.hub.known(peer).await?.identity.address;
        Err(Code::Invalid
            .error(format!(
                "{address} is a worker: it takes jobs, and reads no messages"
            ))
            .hint(format!("Use `termlink job start {address} --task TEXT`.")))
    }
}

pub(super) fn unknown(id: JobId) -> Error {
    Code::NotFound
        .error(format!("there is no job {id}"))
        .hint("`termlink job list` shows yours.")
}
