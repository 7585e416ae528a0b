//! The steps that members take in a job.

use bytes::Bytes;
use termlink_protocol::api::{HoldJob, StepJob};
use termlink_protocol::job::{Assignee, Job, JobId, State, Step, capability};
use termlink_protocol::limits::{self, TEXT_BYTES};
use termlink_protocol::{Code, Detail, Error, Fingerprint, MessageId, Part, Result, Verified};

use super::offers::Candidates;
use super::records::unknown_job;
use crate::Hub;
use crate::model::job::{JobRecord, StepMessage};
use crate::model::schema;
use crate::service::Principal;
use crate::service::transaction::Transaction;
use crate::util::now;

impl Principal {
    /// Stores one step's message together with the change that it makes to the job.
    pub(crate) async fn step_job(&self, request: StepJob, encoded: Bytes) -> Result<Job> {
        let size = encoded.len();
        let batch = self.verify_batch(encoded)?;
        let Some(id) = JobId::of(&batch.topic) else {
            return Err(Code::Invalid.error("the batch is not one step in a job's topic"));
        };

        let offset = self.store_step(id, &batch, size, request).await?;

        // Offers go out at once. If that fails, the step is stored all the same, and the job
        // scheduler sends them.
        let _ = self.hub.offer_job(id, &mut Candidates::default()).await;

        let record = self.hub.job(id).await?;
        if offset.is_some_and(|offset| record.job.late.contains(&offset)) {
            return Err(self.late_report(&record));
        }
        self.hub.show_job(record).await
    }

    pub(crate) async fn hold_job(&self, request: HoldJob) -> Result<()> {
        let id = request.job;
        self.hub
            .transact(async |tx| {
                let mut record = tx
                    .get(&schema::job(id))
                    .await?
                    .ok_or_else(|| unknown_job(id))?;
                if !record.hold(&self.identity)? {
                    return Ok(());
                }

                tx.save_job(&mut record).await
            })
            .await
    }

    /// Returns the step's offset, or `None` if there was nothing to store.
    async fn store_step(
        &self,
        id: JobId,
        batch: &Verified,
        size: usize,
        request: StepJob,
    ) -> Result<Option<u64>> {
        // Each start is checked against the one before it. Taking turns saves them from retrying.
        let is_checked_start = !request.force && batch.parts[0].is(&Step::Brief.to_string());
        let _turn = if is_checked_start {
            Some(self.hub.jobs.briefs.turn(self.identity.fingerprint()).await)
        } else {
            None
        };

        loop {
            let mut tx = self.hub.transaction();
            let planned = self.plan_step(&mut tx, id, batch, request).await;
            if planned == Ok(Plan::AlreadyDone) {
                return Ok(None);
            }

            let refusal = self.check_limits(batch, size).and(planned).err();
            if let Some(delivered) = tx.commit_with_batch(batch.clone(), refusal).await? {
                return Ok(Some(delivered.offset));
            }
        }
    }

    /// Checks a step, and adds the job's new state to `tx`.
    async fn plan_step(
        &self,
        tx: &mut Transaction<'_>,
        id: JobId,
        batch: &Verified,
        request: StepJob,
    ) -> Result<Plan> {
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
        self.attach_uploads(tx, metadata).await?;
        let Some(step) = Step::of(msg_type) else {
            self.plan_approval_step(tx, id, part).await?;
            return Ok(Plan::Store);
        };

        let stored = tx.get(&schema::job(id)).await?;
        let head = tx.get(&schema::head(&batch.topic)).await?;
        let acts_for_requester = match &stored {
            Some(record) => self.may_stand_in(tx, &record.job, step, metadata).await?,
            None => false,
        };
        let message = StepMessage {
            acts_for_requester,
            step,
            by: &self.identity,
            metadata,
            text: &String::from_utf8_lossy(body.bytes().map_or(&[], |bytes| bytes)),
            offset: head.unwrap_or_default().next,
            has_read_restart: self.has_read_restart(stored.as_ref()).await?,
        };

        let mut record = match stored {
            None if step == Step::Brief => self.new_job(tx, id, &message, request).await?,
            None => return Err(unknown_job(id)),
            Some(record) if record.is_repeated_cancel(&message) => {
                return Ok(Plan::AlreadyDone);
            }
            Some(record) => self.apply_step(record, &message).await?,
        };

        self.hub.require_as_shown(&batch.topic, part).await?;
        check_mentions(&record, step, &part.mentions())?;
        tx.save_job(&mut record).await?;
        Ok(Plan::Store)
    }

    async fn apply_step(
        &self,
        mut record: JobRecord,
        message: &StepMessage<'_>,
    ) -> Result<JobRecord> {
        if message.step == Step::Reject {
            limits::check("bytes in the reason", message.text.len(), TEXT_BYTES)?;
        }

        record.apply(message, now())?;
        // The leave for a job may have been taken back since it was offered.
        if let (Step::Accept | Step::Send, Some(owner)) = (message.step, record.job.owner_id) {
            let requester = self.hub.member(record.job.requester_id).await?.identity;
            let owner = self.hub.member(owner).await?.identity;
            self.hub.require_leave(&requester, &owner).await?;
        }

        if message.step.is_input() {
            self.hub.require_takes_follow_ups(&record.job).await?;
        }
        Ok(record)
    }

    async fn has_read_restart(&self, record: Option<&JobRecord>) -> Result<bool> {
        let Some(record) = record else {
            return Ok(false);
        };
        let Some(offset) = record.restart else {
            return Ok(false);
        };

        let me = self.identity.fingerprint();
        let input = MessageId::new(&record.job.id.topic(), offset);
        let as_mail = self.hub.get(&schema::recipients(input).at(me)).await?;
        let stamps = self.hub.get(&schema::stamps(input).at(me)).await?;
        // Only mail is marked as read, so any other input must count as read.
        Ok(as_mail.is_none() || stamps.is_some_and(|stamps| stamps.read.is_some()))
    }

    fn late_report(&self, record: &JobRecord) -> Error {
        let job = &record.job;
        let id = job.id;
        let is_still_mine =
            job.state == State::Working && job.owner_id == Some(self.identity.fingerprint());

        let (reason, detail) = if is_still_mine && record.restart.is_some() {
            (
                "was stopped, and has a new task".to_owned(),
                Detail::NewTask { job: id },
            )
        } else {
            (format!("is {}", job.state), Detail::LateReport { job: id })
        };
        let message = format!("the report came too late and was not accepted: job {id} {reason}");
        Code::Conflict.error(message).detail(detail)
    }
}

impl Hub {
    /// Whether an agent's latest session listed its capabilities, and this one was not among them.
    pub(crate) async fn lacks_capability(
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

#[derive(PartialEq)]
enum Plan {
    Store,
    /// The job is already as the step would leave it.
    AlreadyDone,
}

/// The client mentions those whom it takes to be in the job, and that may be out of date.
fn check_mentions(record: &JobRecord, step: Step, mentions: &[Fingerprint]) -> Result<()> {
    let readers = record.readers();
    let names_an_outsider = mentions.iter().any(|id| !readers.contains(id));

    // A job for a tag may have been accepted a moment ago, and its owner must be told of an input.
    let is_for_a_tag = matches!(record.terms.assignee, Assignee::Tag(_));
    let owner = record.job.owner_id;
    let misses_the_owner =
        is_for_a_tag && step.is_input() && owner.is_some_and(|id| !mentions.contains(&id));

    if names_an_outsider || misses_the_owner {
        return Err(Code::Conflict
            .error(format!("job {} has changed hands", record.job.id))
            .hint("Try again."));
    }
    Ok(())
}
