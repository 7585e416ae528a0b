//! The steps that move a job on after its brief.

use std::path::PathBuf;

use bytes::Bytes;
use termlink_protocol::api::{DeleteJob, StepJob};
use termlink_protocol::job::code::{self, JobResult};
use termlink_protocol::job::{Assignee, Job, JobId, Report, Step, meta};
use termlink_protocol::meta::THREAD;
use termlink_protocol::{Batch, BatchId, Code, Draft, Fingerprint, Message, MessageId, Result};

use crate::request::Wait;
use crate::{Jobs, Observer, now};

impl Jobs<'_> {
    /// Uploads a step's files, takes the step, and puts it in the other side's inbox.
    ///
    /// With a [`JobContext`](crate::JobContext), a report on that job names the turn that it
    /// answers.
    ///
    /// It fails if the job's state or this identity's part in it does not allow the step. After
    /// [`Code::OutcomeUnknown`], or if the future is dropped, look at the job before taking the
    /// step again.
    ///
    /// ```no_run
    /// use termlink_client::job::{JobId, Report, Status};
    /// use termlink_client::{Client, JobStep, Result};
    ///
    /// # async fn example(client: Client, id: JobId) -> Result<()> {
    /// client.jobs().step(id, JobStep::accept(), &()).await?;
    ///
    /// let report = Report::new(Status::Completed, "The test passes", Vec::new(), "")?;
    /// let step = JobStep::report(&report).with_files(vec!["fix.patch".into()]);
    /// client.jobs().step(id, step, &()).await?;
    /// # Ok(()) }
    /// ```
    pub async fn step(self, id: JobId, step: JobStep, observer: &dyn Observer) -> Result<Job> {
        let JobStep {
            kind: step,
            mut draft,
            files,
            batch_id,
        } = step;
        // A job must not lose its outcome over what that quotes.
        if matches!(step, Step::Report | Step::Reject) {
            draft = self.client.masked(draft).await?;
        }
        let mut draft = self
            .client
            .attachments()
            .attach(draft, &files, observer)
            .await?;
        if step == Step::Report {
            draft = self.client.membership().job_context.stamp_report(id, draft);
            draft = self.client.shown().bind_to_last(draft, &id.topic()).await?;
        }

        match self.get(id).await {
            Ok(job) => {
                if step.is_input() || step == Step::Cancel {
                    draft = self.client.persons().show_right(&job, draft).await?;
                }
                draft = self.address_step(&job, step, draft).await;
            }
            // An agent that lost the job to another may no longer read it. The hub's refusal of
            // the step says more than this error does.
            Err(error) if error.code == Code::Forbidden => {}
            Err(error) => return Err(error),
        }
        draft.msg_type = step.to_string();
        self.send_as(batch_id, id, draft, StepJob::default()).await
    }

    /// Deletes a job that has ended, with its messages and their files. It is safe to repeat.
    ///
    /// Only the job's requester, the person at any of its hosts, or an admin may do this.
    pub async fn delete(self, id: JobId) -> Result<()> {
        self.client.call(DeleteJob::new(id)).await
    }

    /// Mentions the other side of the job, and puts the step in the brief's thread.
    async fn address_step(self, job: &Job, step: Step, mut draft: Draft) -> Draft {
        let brief_id = MessageId::new(&job.id.topic(), 0);
        let brief = self.client.messages().get(brief_id).await.ok();

        let is_from_requester = step.is_input() || step == Step::Cancel;
        let recipient = if is_from_requester {
            let is_offered = job.waits_for.is_empty();
            job.owner_id.or(brief
                .as_ref()
                .and_then(assigned_agent)
                .filter(|_| is_offered))
        } else {
            // A bare acceptance says nothing that the requester has to read, or be woken for.
            let is_bare_acceptance = step == Step::Accept && draft.body == ACCEPTED;
            (!is_bare_acceptance).then_some(job.requester_id)
        };
        if let Some(recipient) = recipient {
            draft = draft.mention(recipient);
        }

        if let Some(thread) = brief.as_ref().and_then(Message::thread) {
            draft = draft.with(THREAD, thread);
        }
        draft
    }

    /// Signs a step, and has the hub store it and change the job's state together.
    pub(super) async fn send_step(
        self,
        id: JobId,
        step: Step,
        mut draft: Draft,
        request: StepJob,
    ) -> Result<Job> {
        draft.msg_type = step.to_string();
        self.send_to_job(id, draft, request).await
    }

    /// Like [`send_step`](Self::send_step), for a draft that has its type.
    pub(super) async fn send_to_job(
        self,
        id: JobId,
        draft: Draft,
        request: StepJob,
    ) -> Result<Job> {
        self.send_as(None, id, draft, request).await
    }

    async fn send_as(
        self,
        batch_id: Option<BatchId>,
        id: JobId,
        mut draft: Draft,
        request: StepJob,
    ) -> Result<Job> {
        self.client.vet(std::slice::from_mut(&mut draft)).await?;

        let signed_at = now();
        let batch_id = batch_id.unwrap_or_else(|| BatchId::new(signed_at, rand::random()));
        let batch = Batch::sign(
            &self.client.inner.key,
            &self.client.hub_key(),
            id.topic(),
            (batch_id, signed_at),
            vec![draft],
            rand::random,
        )?;

        match self
            .client
            .exchange(request, &batch.to_bytes()?, Wait::ForAnswer)
            .await
        {
            Ok(response) => Ok(response.reply),
            Err(error) if error.code == Code::OutcomeUnknown => {
                Err(error.hint(format!("Before you repeat it, look at job {id}.")))
            }
            Err(error) => Err(error),
        }
    }
}

/// The agent that a brief is for, unless it is for a tag.
fn assigned_agent(brief: &Message) -> Option<Fingerprint> {
    match brief.metadata.get(meta::TARGET)?.parse() {
        Ok(Assignee::Key(key)) => Some(key.fingerprint()),
        _ => None,
    }
}

/// A step of a job with its text and its files, for [`Jobs::step`].
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct JobStep {
    kind: Step,
    draft: Draft,
    files: Vec<PathBuf>,
    batch_id: Option<BatchId>,
}

impl JobStep {
    /// The text of a rejection that gives no reason of its own.
    pub const NO_REASON: &str = "no reason was given";

    /// The requester adds to the job or asks for rework. This also reopens a job that has ended.
    pub fn send(text: impl Into<Bytes>) -> Self {
        Self::new(Step::Send, text)
    }

    /// The requester answers the job's [question](crate::Jobs::open_request). So can the person at
    /// either side's host, or the one whom that host has named as [its owner](crate::Persons::set_owner).
    ///
    /// The hub refuses the answer if the job waits on another question by then.
    pub fn respond(question: &Message, text: impl Into<Bytes>) -> Self {
        Self::new(Step::Respond, text).based_on(question)
    }

    /// The requester stops the current turn. This is safe to repeat.
    pub fn cancel() -> Self {
        Self::new(Step::Cancel, "Canceled. Stop working on this job.")
    }

    /// An agent takes a job that is offered to it. If several try, one succeeds.
    pub fn accept() -> Self {
        Self::new(Step::Accept, ACCEPTED)
    }

    /// An agent turns down a job. Give the reason with [`with_text`](Self::with_text).
    pub fn reject() -> Self {
        Self::new(Step::Reject, Self::NO_REASON)
    }

    /// The owner ends its turn with an outcome or a question.
    pub fn report(report: &Report) -> Self {
        let mut step = Self::new(Step::Report, report.to_string());
        step.draft = step.draft.with(meta::STATE, report.state());
        step
    }

    /// Like [`report`](Self::report), for a worker that tracks the fence and the turn itself.
    ///
    /// The hub does not count the report if the job has another [fence](Job::fence) by then.
    pub fn report_for_turn(report: &Report, fence: u32, turn: u32) -> Self {
        let mut step = Self::report(report);
        step.draft = step.draft.with(meta::FENCE, fence).with(meta::TURN, turn);
        step
    }

    /// Marks a report as that of an owner which was stopped before it could finish its turn.
    ///
    /// If the job may be [offered again](super::JobTerms::reoffer), it then is, and does not end.
    pub fn interrupted(mut self) -> Self {
        self.draft = self.draft.with(meta::INTERRUPTED, true);
        self
    }

    /// Marks a report as that of an owner which passes the job on at a usage limit.
    ///
    /// If the job's [terms](super::JobTerms::on_limit) allow that, it is offered again.
    pub fn passed(mut self) -> Self {
        self.draft = self.draft.with(meta::PASSED, true);
        self.interrupted()
    }

    /// Has the hub take the step only if the job still holds this message. Without that, a report
    /// names the job's message that its author was shown last.
    pub fn based_on(mut self, message: &Message) -> Self {
        self.draft = self.draft.based_on(message.reference());
        self
    }

    /// Replaces the step's text.
    pub fn with_text(mut self, text: impl Into<Bytes>) -> Self {
        self.draft.body = text.into();
        self
    }

    /// Makes the step safe to repeat: the hub stores it once under this id.
    pub fn with_id(mut self, id: BatchId) -> Self {
        self.batch_id = Some(id);
        self
    }

    /// Adds files to attach to the step.
    pub fn with_files(mut self, files: Vec<PathBuf>) -> Self {
        self.files.extend(files);
        self
    }

    /// Has a report carry the job's code. `files` are its [bundle](code::BUNDLE) and its [patch](code::PATCH).
    pub fn with_result(mut self, result: &JobResult, files: Vec<PathBuf>) -> Self {
        self.draft = self.draft.with(code::RESULT, serde_json::json!(result));
        self.with_files(files)
    }

    fn new(kind: Step, text: impl Into<Bytes>) -> Self {
        Self {
            kind,
            draft: Draft::note(text),
            files: Vec::new(),
            batch_id: None,
        }
    }
}

const ACCEPTED: &str = "Accepted.";
