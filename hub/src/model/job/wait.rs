//! The two waits that can run out: for someone to accept a job, and for its owner to come back.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use termlink_protocol::job::{Assignee, JobId, State};
use termlink_protocol::limits::RETURN_GRACE;
use termlink_protocol::{Fingerprint, Millis};

use super::JobRecord;

/// All that the scheduler needs to know of a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub(crate) job: JobId,
    /// When the wait began. This tells it from the job's other waits, and does not time it.
    pub(crate) since: Millis,
    /// For how long it may last.
    pub(crate) limit: Millis,
    /// For how long it may last once the owner's session has ended.
    #[serde(default)]
    pub(crate) limit_once_ended: Option<Millis>,
    /// After how long the requester is told that the owner is away.
    #[serde(default)]
    pub(crate) notice_after: Option<Millis>,
    /// The agents who keep it from running out by being online.
    pub(crate) kept_by: Vec<Fingerprint>,
    /// Whom the job is on offer to, until it has an owner.
    pub(crate) offered_to: Option<Assignee>,
    /// Whether it waits for other jobs to complete, which has no limit.
    #[serde(default)]
    pub(crate) is_for_others: bool,
}

impl JobRecord {
    /// What the job waits for, unless it is the requester's move.
    pub(crate) fn wait(&self) -> Option<Wait> {
        // A program that waits for approval is still running, so its owner's lease goes on.
        let state = match self.approval {
            Some(_) => State::Working,
            None => self.job.state,
        };
        match state {
            State::Submitted => Some(Wait {
                job: self.job.id,
                since: self.since,
                limit: if self.was_passed {
                    self.terms.accept_within.max(self.terms.lease)
                } else {
                    self.terms.accept_within
                },
                limit_once_ended: None,
                notice_after: None,
                kept_by: self.holders.iter().copied().collect(),
                offered_to: Some(self.terms.assignee.clone()),
                is_for_others: self.waits_for_others(),
            }),
            State::Working => Some(Wait {
                job: self.job.id,
                since: self.since,
                limit: self.terms.lease,
                limit_once_ended: self.terms.lease_once_ended,
                // A short lease ends before a notice would be of use.
                notice_after: (self.terms.lease >= NOTICE_LEASE && !self.terms.reoffer)
                    .then(|| LONGEST_UNTOLD.min(self.terms.lease / 12)),
                kept_by: self.job.owner_id.into_iter().collect(),
                offered_to: None,
                is_for_others: false,
            }),
            _ => None,
        }
    }
}

/// How much of a wait of this age counts, on a hub that has served without a break for `uptime`.
///
/// A wait begins again after a break, and agents first get time to reconnect. So downtime alone
/// fails no job.
pub(crate) fn time_waited(age: Duration, uptime: Duration) -> Duration {
    if age > uptime {
        uptime.saturating_sub(RETURN_GRACE)
    } else {
        age
    }
}

/// The shortest lease of whose running the requester is told.
const NOTICE_LEASE: Millis = 60_000;

const LONGEST_UNTOLD: Millis = 300_000;
