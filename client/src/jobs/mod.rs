//! Jobs, from both sides.

use std::time::Duration;

use termlink_protocol::api::{AwaitReturn, GetJob, Read, StepJob};
use termlink_protocol::job::{Assignee, Job, JobId, Step, meta};
use termlink_protocol::{
    Batch, BatchId, Code, Draft, Error, Identity, Message, Name, Record, Result, Target,
};

use crate::{Client, millis, now};

/// Who is to do a job.
#[derive(Clone, Debug)]
pub enum JobTarget {
    /// Exactly this agent.
    Agent(Target),
    /// The first agent with this tag to accept.
    Tag(Name),
}

impl std::str::FromStr for JobTarget {
    type Err = Error;

    /// Takes an agent, `tag:T` or `mention://agent-target/AGENT`.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.to_ascii_lowercase().replace("%40", "@");
        if let Some(job) = text.strip_prefix(SESSION_LINK) {
            return Err(Code::Invalid
                .error("an agent-session link refers to a job that exists, and is no one to start a job with")
                .hint(format!("Read it with `termlink job get {job}`, or add to it with `termlink job send`.")));
        }
        let text = text
            .strip_prefix("mention://agent-target/")
            .unwrap_or(&text);
        text.strip_prefix("tag:").map_or_else(
            || text.parse().map(Self::Agent),
            |tag| tag.parse().map(Self::Tag),
        )
    }
}

/// What a job's id follows in a link to it.
pub const SESSION_LINK: &str = "mention://agent-session/";

/// How a job is to be started.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobTerms {
    /// How long its owner may be gone.
    pub lease: Duration,
    /// How long it waits to be taken.
    pub accept_within: Duration,
    /// Whether it is offered again when its owner is gone, and does not fail.
    pub reoffer: bool,
    /// Which of the hub's refusals to waive.
    pub waive: StepJob,
}

impl Default for JobTerms {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(300),
            accept_within: Duration::from_secs(600),
            reoffer: false,
            waive: StepJob::default(),
        }
    }
}

/// A job's message, with what a worker needs in order to trust it without trusting the hub.
#[derive(Clone, Debug)]
pub struct Turn {
    /// The message, whose signature holds.
    pub message: Message,
    /// Whose key signed it.
    pub author: Identity,
    /// The signed id by which a copy of it shows.
    pub batch: BatchId,
}

impl Client {
    /// Starts a job. The draft's body is a [`Brief`](termlink_protocol::job::Brief).
    pub async fn start_job(
        &self,
        target: &JobTarget,
        brief: Draft,
        terms: &JobTerms,
    ) -> Result<Job> {
        let (assignee, peer) = match target {
            JobTarget::Tag(tag) => (Assignee::Tag(tag.clone()), None),
            JobTarget::Agent(target) => {
                let key = self.resolve(target.clone()).await?.key;
                (Assignee::Key(key), Some(key.fingerprint()))
            }
        };
        let brief = peer
            .into_iter()
            .fold(brief, Draft::mention)
            .with(meta::TARGET, assignee)
            .with(meta::REOFFER, terms.reoffer);
        let brief = brief
            .with(meta::LEASE, millis(terms.lease))
            .with(meta::ACCEPT_WITHIN, millis(terms.accept_within));
        let id = JobId(rand::random());
        match (
            self.step(id, Step::Brief, brief.clone(), terms.waive).await,
            peer,
        ) {
            (Err(refusal), Some(peer)) if refusal.code == Code::PeerOffline => {
                match self.call(AwaitReturn { peer }).await {
                    Ok(true) => self.step(id, Step::Brief, brief, terms.waive).await,
                    _ => Err(refusal),
                }
            }
            (outcome, _) => outcome,
        }
    }

    /// Takes any step after the brief, and puts it in the other side's inbox.
    pub async fn step_job(&self, id: JobId, step: Step, mut draft: Draft) -> Result<Job> {
        // One who has lost the job to another may no longer read it, and the hub will say so.
        if let Some(job) = self.job(id).await.map(Some).or_else(|error| {
            if error.code == Code::Forbidden {
                Ok(None)
            } else {
                Err(error)
            }
        })? {
            let brief = self
                .message(crate::MessageId::new(&id.topic(), 0))
                .await
                .ok();
            let named =
                brief
                    .as_ref()
                    .and_then(|brief| match brief.metadata.get(meta::TARGET)?.parse() {
                        Ok(Assignee::Key(key)) => Some(key.fingerprint()),
                        _ => None,
                    });
            let to_owner = step.is_input() || step == Step::Cancel;
            draft = if to_owner {
                job.owner_id.or(named)
            } else {
                Some(job.requester_id)
            }
            .into_iter()
            .fold(draft, Draft::mention);
            if let Some(thread) = brief.as_ref().and_then(Message::thread) {
                draft = draft.with(termlink_protocol::meta::THREAD, thread);
            }
        }
        self.step(id, step, draft, StepJob::default()).await
    }

    /// All active jobs that this identity may read, and then the latest that have ended.
    pub async fn jobs(&self) -> Result<Vec<Job>> {
        let list = |active| {
            self.call(termlink_protocol::api::ListJobs {
                active,
                known: None,
            })
        };
        let (mut jobs, lately) = tokio::try_join!(list(true), list(false))?;
        jobs.extend(lately.into_iter().filter(|job| !job.state.is_active()));
        Ok(jobs)
    }

    /// A job as it stands.
    pub async fn job(&self, id: JobId) -> Result<Job> {
        self.call(GetJob {
            job: id,
            after: None,
        })
        .await
    }

    /// Waits, across hub restarts, until a job is as `reached` wants it.
    pub async fn wait_for_job(&self, id: JobId, reached: impl Fn(&Job) -> bool) -> Result<Job> {
        let mut after = None;
        loop {
            let job = self
                .wait(GetJob { job: id, after })
                .await
                .map_err(|error| match error.code {
                    Code::TimedOut | Code::HubUnreachable => Code::TimedOut
                        .error(format!(
                            "the wait for job {id} has ended, and the job goes on: {error}"
                        ))
                        .hint(format!(
                            "Do not start it again. Wait once more with `termlink job wait {id}`."
                        )),
                    _ => error,
                })?;
            if reached(&job) {
                return Ok(job);
            }
            after = Some(job.updated);
        }
    }

    /// A job's whole conversation.
    pub async fn turns(&self, id: JobId) -> Result<Vec<Turn>> {
        let (mut turns, mut read) = (
            Vec::new(),
            Read {
                topic: id.topic(),
                from: 0,
                limit: None,
                thread: None,
                wait: false,
            },
        );
        loop {
            let (page, attached) = self.exchange(read.clone(), &[], false).await?;
            for record in Record::decode_all(attached)?
                .into_iter()
                .filter(|record| record.batch.topic == read.topic)
            {
                let (author, batch) = (
                    self.author(record.batch.author, false).await?,
                    record.batch.id,
                );
                let messages = self.checked(vec![record], false).await?;
                turns.extend(messages.into_iter().map(|message| Turn {
                    message,
                    author: author.clone(),
                    batch,
                }));
            }
            if !page.more {
                return Ok(turns);
            }
            read.from = page.next;
        }
    }

    async fn step(&self, id: JobId, step: Step, draft: Draft, request: StepJob) -> Result<Job> {
        let (draft, stamp) = (
            Draft {
                msg_type: step.to_string(),
                ..draft
            },
            (BatchId::new(now(), rand::random()), now()),
        );
        let batch = Batch::sign(
            &self.inner.key,
            &self.hub_key(),
            id.topic(),
            stamp,
            vec![draft],
            rand::random,
        )?;
        match self.exchange(request, &batch.to_bytes()?, false).await {
            Err(error) if error.code == Code::OutcomeUnknown => Err(error.hint(format!(
                "Before you repeat it, look at `termlink job get {id}`."
            ))),
            outcome => outcome.map(|(job, _)| job),
        }
    }
}
