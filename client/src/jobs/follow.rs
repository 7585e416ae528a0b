//! Reading jobs, and waiting for them.

use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;
use termlink_protocol::api::{GetJob, PageJobs, Read};
use termlink_protocol::job::approval::RequestId;
use termlink_protocol::job::{Brief, Job, JobId, Report, Step, meta};
use termlink_protocol::limits::{self, LISTED_MESSAGES};
use termlink_protocol::{BatchId, Code, Error, Identity, Message, Millis, Record, Result};

use crate::request::Wait;
use crate::{Jobs, Timeout};

impl Jobs<'_> {
    /// A job as it stands.
    ///
    /// It fails with [`Code::NotFound`] or [`Code::Forbidden`] if this identity can see no such
    /// job. It only reads, so the future can be dropped.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, job::JobId};
    /// # async fn example(client: Client, id: JobId) -> Result<()> {
    /// println!("job {id} is {}", client.jobs().get(id).await?.state);
    /// # Ok(()) }
    /// ```
    pub async fn get(self, id: JobId) -> Result<Job> {
        self.client
            .call(GetJob {
                job: id,
                after: None,
            })
            .await
    }

    /// All active jobs that this identity may read, and then the latest that have ended.
    pub async fn overview(self) -> Result<Vec<Job>> {
        let (mut jobs, latest) =
            tokio::try_join!(self.active(), self.list(JobFilter::All, LISTED_MESSAGES))?;

        jobs.extend(latest.into_iter().filter(|job| !job.state.is_active()));
        Ok(jobs)
    }

    /// All active jobs that this identity may read, newest first.
    pub async fn active(self) -> Result<Vec<Job>> {
        self.list(JobFilter::Active, usize::MAX).await
    }

    /// Up to `limit` jobs that this identity may read, newest first. They are read page by page.
    pub async fn list(self, filter: JobFilter, limit: usize) -> Result<Vec<Job>> {
        self.list_where(filter, limit, |_| true).await
    }

    /// The jobs that are active or have changed since `time`, newest first.
    pub async fn changed_since(self, filter: JobFilter, time: Millis) -> Result<Vec<Job>> {
        // An old job may have had a follow-up, so all of them are looked at.
        self.list_where(filter, usize::MAX, |job| {
            job.state.is_active() || job.updated >= time
        })
        .await
    }

    async fn list_where(
        self,
        filter: JobFilter,
        limit: usize,
        is_wanted: impl Fn(&Job) -> bool,
    ) -> Result<Vec<Job>> {
        let mut jobs = Vec::new();
        let mut after = None;
        while jobs.len() < limit {
            let request = PageJobs {
                active: filter == JobFilter::Active,
                after,
                limit: Some(LISTED_MESSAGES.min(limit - jobs.len())),
            };

            let page = self.client.call(request).await?;
            jobs.extend(page.items.into_iter().filter(&is_wanted));
            after = page.next;
            if after.is_none() {
                break;
            }
        }
        Ok(jobs)
    }

    /// Waits until a job asks a question or ends, and finds the message that says so.
    ///
    /// [`Code::TimedOut`] ends only the wait, and so does dropping the future. Wait again, and do
    /// not start the job a second time.
    ///
    /// ```no_run
    /// # use termlink_client::{Client, Result, job::JobId};
    /// # async fn example(client: Client, id: JobId) -> Result<()> {
    /// let outcome = client.jobs().wait_for_outcome(id).await?;
    /// if let Some(report) = &outcome.job.report {
    ///     println!("{}: {}", outcome.job.state, report.summary);
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn wait_for_outcome(self, id: JobId) -> Result<JobOutcome> {
        let job = self.wait_until(id, |job| job.state.is_stop_point()).await?;

        // The wait may have used up the caller's time, and that must not lose the outcome.
        let turns = self
            .client
            .with_timeout(Timeout::default())
            .jobs()
            .turns(id)
            .await?;
        Ok(JobOutcome::new(job, turns))
    }

    /// Waits until any of the jobs asks a question or ends, and returns all that have by then.
    pub async fn wait_for_any(self, ids: &[JobId]) -> Result<Vec<JobId>> {
        limits::check("jobs to wait for", ids.len(), LISTED_MESSAGES)?;
        let mut waits: FuturesUnordered<_> = ids
            .iter()
            .map(|&id| self.wait_until(id, |job| job.state.is_stop_point()))
            .collect();
        let Some(first) = waits.try_next().await? else {
            return Ok(Vec::new());
        };
        drop(waits);

        // The wait may have used up the caller's time.
        let client = self.client.with_timeout(Timeout::default());
        let mut stopped = Vec::new();
        for &id in ids {
            if id == first.id || client.jobs().get(id).await?.state.is_stop_point() {
                stopped.push(id);
            }
        }
        Ok(stopped)
    }

    /// Waits, across restarts of the hub, until `reached` is true of a job.
    pub async fn wait_until(self, id: JobId, reached: impl Fn(&Job) -> bool) -> Result<Job> {
        let mut after = None;
        loop {
            let job = self
                .client
                .wait(GetJob { job: id, after })
                .await
                .map_err(|error| explain_ended_wait(id, error))?;
            if reached(&job) {
                return Ok(job);
            }
            after = Some(job.updated);
        }
    }

    /// A job as it stands, with its whole conversation.
    pub async fn history(self, id: JobId) -> Result<JobHistory> {
        // For an unknown job, this error is clearer than one about its topic.
        self.get(id).await?;
        let mut turns = self.turns(id).await?;
        let messages: Vec<_> = turns.iter_mut().map(|turn| &mut turn.message).collect();
        self.client.persons().relate(messages).await?;

        // The job is read after its turns, so that it lists every late report among them.
        let job = self.get(id).await?;
        Ok(JobHistory { job, turns })
    }

    /// The message that `job` waits on, if it does: a question, or a request for approval.
    pub async fn open_request(self, job: &Job) -> Result<Option<Message>> {
        if job.request.is_none() {
            return Ok(None);
        }

        let turns = self.turns(job.id).await?;
        let mut messages = turns.into_iter().map(|turn| turn.message);
        Ok(messages.rfind(|message| RequestId::asked_in(message) == job.request))
    }

    /// A job's whole conversation, oldest first.
    pub async fn turns(self, id: JobId) -> Result<Vec<Turn>> {
        let mut turns = Vec::new();
        let mut request = Read {
            topic: id.topic(),
            from: 0,
            limit: None,
            thread: None,
            wait: false,
        };

        loop {
            let response = self
                .client
                .exchange(request.clone(), &[], Wait::ForAnswer)
                .await?;
            let page = response.reply;
            for record in Record::decode_all(response.payload)? {
                if record.batch.topic == request.topic {
                    turns.extend(self.turns_in(record).await?);
                }
            }

            if !page.more {
                return Ok(turns);
            }
            request.from = page.next;
        }
    }

    async fn turns_in(self, record: Record) -> Result<Vec<Turn>> {
        let author = self
            .client
            .author(record.batch.author, Wait::ForAnswer)
            .await?;
        let batch = record.batch.id;

        let mut turns = Vec::new();
        for message in self
            .client
            .verify_records(vec![record], Wait::ForAnswer)
            .await?
        {
            turns.push(Turn {
                message,
                author: author.clone(),
                batch,
            });
        }
        Ok(turns)
    }
}

/// Makes sure that the end of a wait does not read as the failure of the job.
fn explain_ended_wait(id: JobId, error: Error) -> Error {
    let message = match error.code {
        Code::TimedOut => format!("timed out waiting for job {id}; it is still running"),
        Code::HubUnreachable => {
            format!("stopped waiting for job {id}, which may still be running: {error}")
        }
        _ => return error,
    };
    Code::TimedOut
        .error(message)
        .hint("Do not start it again. Wait for it once more.")
}

/// Which jobs to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobFilter {
    /// Those that have not ended.
    Active,
    /// Those that have ended too.
    All,
}

/// A job that has asked a question or ended, and the messages that this makes read.
///
/// Once the outcome has been shown, its `message` and its `acceptances` count as read. Earlier
/// reports and later messages were not shown, so they stay unread.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobOutcome {
    /// The job, with its state and its report.
    pub job: Job,
    /// The message that stopped the job, such as its report. It names the attached files.
    pub message: Option<Message>,
    /// The messages by which the job was accepted. They add nothing to the outcome.
    pub acceptances: Vec<Message>,
}

impl JobOutcome {
    fn new(job: Job, turns: Vec<Turn>) -> Self {
        let mut last_stop = None;
        let mut acceptances = Vec::new();

        for Turn { message, .. } in turns {
            if job.late.contains(&message.offset) {
                continue;
            }
            match Step::of(&message.msg_type) {
                None => {}
                Some(Step::Accept) => acceptances.push(message),
                Some(step) if step.is_input() => {}
                Some(Step::Report) if is_other_report(&job, &message) => {}
                Some(_) => last_stop = Some(message),
            }
        }

        Self {
            job,
            message: last_stop,
            acceptances,
        }
    }
}

/// Whether a report differs from the one that the job holds, as one from a later turn would.
fn is_other_report(job: &Job, message: &Message) -> bool {
    match (&job.report, Report::decode(&message.text())) {
        (Some(held), Some(sent)) => *held != sent,
        // A redacted report cannot be compared.
        _ => false,
    }
}

/// A job with its whole conversation. Each message counts as read once it has been shown.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct JobHistory {
    /// The job as it stands.
    pub job: Job,
    /// The job's messages, oldest first.
    pub turns: Vec<Turn>,
}

impl JobHistory {
    /// What the job asks for, unless its first message was redacted or is no brief.
    pub fn brief(&self) -> Option<Brief> {
        self.turns.first()?.message.text().parse().ok()
    }
}

/// A job's message, with what a worker needs in order to trust it without trusting the hub.
#[derive(Clone, Debug)]
pub struct Turn {
    /// The message. Its signature has been checked.
    pub message: Message,
    /// The identity whose key signed the message.
    pub author: Identity,
    /// The signed id of the message's batch. A replayed copy has the same one.
    pub batch: BatchId,
}

impl Turn {
    /// Whether the message is a report that names this fence and this turn.
    pub fn reports_on(&self, fence: u32, turn: u32) -> bool {
        let metadata = &self.message.metadata;
        Step::of(&self.message.msg_type) == Some(Step::Report)
            && metadata.get(meta::FENCE) == Some(&fence.to_string())
            && metadata.get(meta::TURN) == Some(&turn.to_string())
    }
}
