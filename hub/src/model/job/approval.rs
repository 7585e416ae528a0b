//! A job's wait for approval. The hub only keeps order here: the worker checks each answer itself.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use termlink_protocol::job::State;
use termlink_protocol::job::approval::{Answer, Request, RequestId};
use termlink_protocol::{Code, Detail, Error, Fingerprint, Identity, Millis, Result};

use super::{JobRecord, Outcome};

/// The request that a job waits on. The job's outcome points to its message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct OpenRequest {
    pub(crate) id: RequestId,
    approvers: BTreeSet<Fingerprint>,
    expires: Millis,
}

impl JobRecord {
    /// Makes the job wait for one of `approvers`, who may read it from now on.
    pub(crate) fn request_approval(
        &mut self,
        by: &Identity,
        request: &Request,
        message: Outcome,
        approvers: BTreeSet<Fingerprint>,
        now: Millis,
    ) -> Result<()> {
        self.require_owner(by)?;
        // An earlier request is still open if its withdrawal did not get through.
        let is_running = self.job.state == State::Working || self.approval.is_some();
        if !is_running || request.fence != self.job.fence {
            let message = format!("that turn of job {} is over", self.job.id);
            return Err(Code::Conflict.error(message));
        }

        self.approvers.extend(&approvers);
        self.approval = Some(OpenRequest {
            id: request.id,
            approvers,
            expires: now.saturating_add(request.timeout),
        });
        self.outcome = Some(message);
        self.enter(State::InputRequired, now);
        Ok(())
    }

    pub(crate) fn answer_approval(
        &mut self,
        by: &Identity,
        answer: &Answer,
        now: Millis,
    ) -> Result<()> {
        let open = self.open_request(answer.request)?;
        if !open.approvers.contains(&by.fingerprint()) {
            return Err(Code::Forbidden
                .error(format!("{} may not answer this request", by.address))
                .detail(Detail::NotAnApprover));
        }
        if now >= open.expires {
            return Err(self.no_such_request());
        }

        self.end_approval();
        self.enter(State::Working, now);
        Ok(())
    }

    /// Takes an owner's receipt or withdrawal. Either may come after the job has moved on, since
    /// the approver still wants to know what became of the answer.
    pub(crate) fn close_approval(
        &mut self,
        by: &Identity,
        id: RequestId,
        now: Millis,
    ) -> Result<()> {
        if !self.owners.contains(&by.fingerprint()) {
            return Err(self.not_the_owner(by));
        }

        let mut state = self.job.state;
        if self.open_request(id).is_ok() {
            self.require_owner(by)?;
            self.end_approval();
            state = State::Working;
        }
        self.enter(state, now);
        Ok(())
    }

    /// Forgets the open request, if there is one. The job's turn is then going on.
    pub(super) fn end_approval(&mut self) {
        if self.approval.take().is_some() {
            self.outcome = None;
        }
    }

    fn open_request(&self, id: RequestId) -> Result<&OpenRequest> {
        let open = self.approval.as_ref().filter(|open| open.id == id);
        open.ok_or_else(|| self.no_such_request())
    }

    fn no_such_request(&self) -> Error {
        let id = self.job.id;
        Code::Conflict
            .error(format!(
                "job {id} no longer waits for that request: it was answered or withdrawn, or its \
                 time ran out"
            ))
            .detail(Detail::RequestClosed { job: id })
    }

    fn require_owner(&self, by: &Identity) -> Result<()> {
        if self.job.owner_id == Some(by.fingerprint()) {
            return Ok(());
        }
        Err(self.not_the_owner(by))
    }

    pub(super) fn not_the_owner(&self, by: &Identity) -> Error {
        let message = format!("{} is not working on job {}", by.address, self.job.id);
        Code::Forbidden.error(message)
    }
}
