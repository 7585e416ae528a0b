//! What a job's owners have used.

use termlink_protocol::api::PutJobUsage;
use termlink_protocol::job::State;
use termlink_protocol::{Identity, Millis, Result};

use super::JobRecord;

impl JobRecord {
    /// Takes an owner's figures. One that has lost the job may still have spent something on it.
    pub(crate) fn note_usage(
        &mut self,
        by: &Identity,
        news: &PutJobUsage,
        now: Millis,
    ) -> Result<()> {
        let owner = by.fingerprint();
        if !self.owners.contains(&owner) {
            return Err(self.not_the_owner(by));
        }

        let known = self.usage.entry(owner).or_default();
        *known = known.at_least(news.usage);
        self.job.usage = self.usage.values().copied().sum();
        if self.job.owner_id == Some(owner) && self.job.state == State::Working {
            self.job.paused_until = news.paused_until;
        }
        self.enter(self.job.state, now);
        Ok(())
    }
}
