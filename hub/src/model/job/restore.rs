//! What a restore or a rollback does to a job that had not ended.

use termlink_protocol::Millis;
use termlink_protocol::job::{Report, State};

use super::JobRecord;

impl JobRecord {
    /// Whether an agent may have yet to start on it. The hub cannot tell that of a follow-up.
    pub(crate) fn may_be_waiting_to_start(&self) -> bool {
        let is_running = self.job.state == State::Working || self.approval.is_some();
        self.job.state == State::Submitted || (is_running && self.job.turn > 1)
    }

    /// Fails a job that may have run or been canceled since. Returns the announcement.
    pub(crate) fn stop_after_restore(&mut self, now: Millis) -> String {
        let reason = "the hub has gone back to an earlier state, and cannot tell whether the job \
                      has since been run or canceled";
        self.job.fence += 1;
        self.end_approval();
        self.job.report = Some(Report::failure("The job was not started again", reason));
        self.enter(State::Failed, now);

        let id = self.job.id;
        format!("Job {id} has failed: {reason}. Retry it to start it anew.")
    }

    /// Cancels a job again. Returns the announcement.
    pub(crate) fn cancel_after_restore(&mut self, now: Millis) -> String {
        let state = self.cancel();
        self.enter(state, now);
        format!(
            "Job {} was canceled before the hub was restored.",
            self.job.id
        )
    }

    /// Leaves the job to its present owner, so that no other agent starts it.
    pub(crate) fn never_reoffer(&mut self) {
        self.terms.reoffer = false;
    }
}
