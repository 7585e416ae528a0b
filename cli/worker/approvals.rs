//! Asking the people whom `--approver` names whether a job's program may do something.

use std::time::Duration;

use termlink_client::job::Job;
use termlink_client::job::approval::{ApprovalId, Choice, Request};
use termlink_client::protocol::PublicKey;
use termlink_client::{Client, Decision, Result, millis};

use super::Worker;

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
}

pub(super) struct Verdict {
    /// The option that a person has picked. With none, the request is denied.
    pub(super) option: Option<Choice>,
    /// How it was decided, for the job's log and its report.
    pub(super) text: String,
}

impl Approver<'_> {
    pub(super) async fn ask(&self, title: &str, details: String, options: Vec<Choice>) -> Verdict {
        let denied = |text: String| Verdict { option: None, text };
        let Approvers { keys, timeout } = self.approvers;
        if keys.is_empty() {
            return denied("denied, since the worker has no --approver".to_owned());
        }

        let mut request = Request::new(ApprovalId(rand::random()), title, millis(*timeout));
        request.details = details;
        request.options = options;
        request.fence = self.job.fence;
        request.turn = self.turn;

        match self.client.ask_approval(self.job.id, &request, keys).await {
            Ok(Decision::Answered { by, option, .. }) => {
                let allows = option.as_ref().is_some_and(Choice::allows);
                let verb = if allows { "approved" } else { "denied" };
                let text = format!("{verb} by {by}");
                Verdict { option, text }
            }
            Ok(_) => denied("denied, since no answer reached the worker in time".to_owned()),
            Err(error) => denied(format!("denied, since no one could be asked: {error}")),
        }
    }
}

impl Worker {
    /// Withdraws the requests of programs that ended with an earlier run of this worker.
    pub(super) async fn withdraw_old_requests(&self, active: &[Job]) -> Result<()> {
        let me = Some(self.client.identity().fingerprint());
        for job in active.iter().filter(|job| job.owner_id == me) {
            if let Some(open) = self.client.approval(job).await? {
                let reason = "Withdrawn, since the worker was restarted.";
                self.client
                    .withdraw_approval(job.id, open.request.id, reason)
                    .await?;
            }
        }
        Ok(())
    }
}
