//! A job that starts only when others have completed.

use termlink_protocol::Millis;
use termlink_protocol::job::{JobId, Report, State};

use super::JobRecord;

impl JobRecord {
    /// Whether it is held back from those who could take it.
    pub(crate) fn waits_for_others(&self) -> bool {
        !self.job.waits_for.is_empty()
    }

    /// Notes that an earlier job has completed. After the last, the wait to be accepted begins.
    pub(crate) fn note_completed(&mut self, earlier: JobId, now: Millis) {
        self.job.waits_for.retain(|&id| id != earlier);
        self.enter(State::Submitted, now);
        self.since = self.job.updated;
    }

    /// Fails the job because `earlier` has ended in `state`, or is gone. Returns the announcement.
    pub(crate) fn fail_after(
        &mut self,
        earlier: JobId,
        state: Option<State>,
        now: Millis,
    ) -> String {
        let end = state.map_or("was deleted".to_owned(), |state| format!("is {state}"));
        let reason = format!("it was to start after job {earlier}, which {end}");

        self.job.fence += 1;
        self.job.report = Some(Report::failure("The job did not start", &reason));
        self.enter(State::Failed, now);
        format!("Job {} has failed: {reason}.", self.job.id)
    }
}
