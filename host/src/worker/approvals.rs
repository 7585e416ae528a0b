//! Asking the people whom `--approver` names whether a job's program may do something.

use std::time::Duration;

use termlink_client::files::IoContext;
use termlink_client::job::approval::{Choice, Request, RequestId};
use termlink_client::job::{Job, JobId};
use termlink_client::protocol::PublicKey;
use termlink_client::{Client, Code, Decision, Result, Timeout, millis};
use tokio::time::{Instant, timeout, timeout_at};

use super::Worker;
use super::clock::Clock;
use crate::text::preview;

/// Who may approve, by the keys on the worker's own disk, and for how long they are waited for.
#[derive(Default)]
pub(super) struct Approvers {
    pub(super) keys: Vec<PublicKey>,
    pub(super) timeout: Duration,
}

/// Asks on behalf of one turn of a job.
pub(super) struct Approver<'a> {
    pub(super) client: &'a Client,
    pub(super) approvers: &'a Approvers,
    pub(super) job: &'a Job,
    pub(super) turn: u32,
    /// The turn's clock, which stands still while a request is open.
    pub(super) clock: &'a Clock,
}

/// A request that the hub has stored. It must be [closed](Approver::close).
#[derive(Clone)]
pub(super) struct Asked {
    request: Request,
    deadline: Instant,
}

pub(super) enum Verdict {
    Answered(Decision),
    /// The request counts as denied, for this reason.
    Unanswered(String),
}

impl Verdict {
    /// The option that a person has picked.
    pub(super) fn option(&self) -> Option<&Choice> {
        match self {
            Self::Answered(decision) => decision.option.as_ref(),
            Self::Unanswered(_) => None,
        }
    }

    pub(super) fn allows(&self) -> bool {
        self.option().is_some_and(Choice::allows)
    }

    /// How it was decided, for the job's log and its report.
    pub(super) fn text(&self) -> String {
        match self {
            Self::Answered(decision) if self.allows() => format!("approved by {}", decision.by),
            Self::Answered(decision) => format!("denied by {}", decision.by),
            Self::Unanswered(reason) => format!("denied, since {reason}"),
        }
    }
}

impl Approver<'_> {
    /// If the worker has no approver, the error is the verdict on any request.
    pub(super) fn check_anyone_answers(&self) -> Result<(), Verdict> {
        if self.approvers.keys.is_empty() {
            let reason = "the worker has no --approver".to_owned();
            return Err(Verdict::Unanswered(reason));
        }
        Ok(())
    }

    /// Puts a request before the approvers. If no one can be asked, the error is its verdict.
    pub(super) async fn ask(
        &self,
        title: &str,
        details: String,
        options: Vec<Choice>,
    ) -> Result<Asked, Verdict> {
        self.check_anyone_answers()?;

        let timeout = &self.approvers.timeout;
        let mut request = Request::new(RequestId(rand::random()), title, millis(*timeout));
        request.details = details;
        request.options = options;
        request.fence = self.job.fence;
        request.turn = self.turn;

        let deadline = Instant::now() + Duration::from_millis(request.timeout);
        let patient = self.client.with_timeout(Timeout::Until(deadline));
        self.clock.pause();
        if let Err(error) = self.send(&patient, &mut request).await {
            self.clock.resume();
            return Err(Verdict::Unanswered(format!(
                "no one could be asked: {error}"
            )));
        }
        Ok(Asked { request, deadline })
    }

    /// Sends a request. One that is too long for a message is shortened, and has its whole text attached.
    async fn send(&self, client: &Client, request: &mut Request) -> Result<Job> {
        let (job, keys) = (self.job.id, &self.approvers.keys);
        match client.approvals().request(job, request, keys, &[]).await {
            Err(error) if error.code == Code::OverLimit => {}
            sent => return sent,
        }

        let whole = format!("{}\n\n{}", request.title, request.details);
        let dir = tempfile::tempdir().at(&std::env::temp_dir())?;
        let file = dir.path().join(WHOLE_REQUEST);
        termlink_client::files::write(&file, whole.as_bytes())?;

        request.title = preview(&request.title, SHORT_TITLE_CHARS);
        request.details = format!(
            "This request has {} bytes, and only its start is shown. You answer all of it, \
             which is in the attached {WHOLE_REQUEST}.\n\n{}…",
            whole.len(),
            &whole[..whole.floor_char_boundary(SHORT_DETAILS_BYTES)],
        );
        client
            .approvals()
            .request(job, request, keys, &[file])
            .await
    }

    /// Waits for the first answer, or until the request's time has run out.
    pub(super) async fn verdict(&self, asked: Asked) -> Verdict {
        let keys = &self.approvers.keys;
        let decision = self
            .client
            .approvals()
            .wait_for_decision(self.job.id, &asked.request, keys);
        match timeout_at(asked.deadline, decision).await {
            Ok(Ok(decision)) => Verdict::Answered(decision),
            Ok(Err(error)) => Verdict::Unanswered(format!("no answer could be read: {error}")),
            Err(_) => Verdict::Unanswered("no answer reached the worker in time".to_owned()),
        }
    }

    /// Tells the approvers whether the program has got their answer.
    ///
    /// If the hub is away, the program goes on, and the hub is told when it returns.
    pub(super) async fn close(&self, asked: Asked, verdict: &Verdict) {
        self.clock.resume();
        let client = self
            .client
            .with_timeout(Timeout::PerRequest(LONGEST_OUTAGE));
        let withdrawal = match verdict {
            Verdict::Answered(_) => None,
            Verdict::Unanswered(reason) => Some(format!("Withdrawn, since {reason}.")),
        };

        let sending = tokio::spawn(send_closing(
            client,
            self.job.id,
            asked.request.id,
            withdrawal,
        ));
        let _ = timeout(CLOSING_TIME, sending).await;
    }
}

async fn send_closing(client: Client, job: JobId, request: RequestId, withdrawal: Option<String>) {
    // If this fails, the approver hears that the outcome is unknown, and the job's report says it.
    let _ = match withdrawal {
        Some(reason) => client.approvals().withdraw(job, request, &reason).await,
        None => client.approvals().confirm(job, request).await,
    };
}

impl Worker {
    /// Withdraws the requests of programs that ended with an earlier run of this worker.
    pub(super) async fn withdraw_old_requests(&self, active: &[Job]) -> Result<()> {
        let me = Some(self.client.identity().fingerprint());
        for job in active.iter().filter(|job| job.owner_id == me) {
            if let Some(open) = self.client.approvals().pending(job).await? {
                let reason = "Withdrawn, since the worker was restarted.";
                self.client
                    .approvals()
                    .withdraw(job.id, open.request.id, reason)
                    .await?;
            }
        }
        Ok(())
    }
}

/// The name of the file that holds a request which is too long for a message.
const WHOLE_REQUEST: &str = "request.txt";
/// How much of such a request its message shows.
const SHORT_TITLE_CHARS: usize = 200;
const SHORT_DETAILS_BYTES: usize = 4 << 10;
/// How long a program waits for the hub to store a receipt or a withdrawal.
const CLOSING_TIME: Duration = Duration::from_secs(1);
/// How long a receipt or a withdrawal is kept for a hub that is away.
const LONGEST_OUTAGE: Duration = Duration::from_secs(24 * 3600);
