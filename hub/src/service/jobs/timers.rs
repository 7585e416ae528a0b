//! Timing the waits of jobs.
//!
//! Waits are timed on this hub's monotonic clock, from when it first sees them. So neither a jump
//! of the wall clock nor another hub's clock can end one early.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use termlink_protocol::job::{Assignee, JobId};
use termlink_protocol::{Millis, Result};
use tokio::time::Instant;

use super::offers::Candidates;
use crate::Hub;
use crate::model::job::{Wait, time_waited};
use crate::model::schema;
use crate::util::lock;

/// A timer for each wait in the store.
#[derive(Default)]
pub(crate) struct Timers {
    timers: HashMap<JobId, Timer>,
    has_loaded: bool,
}

impl Timers {
    /// Reads the waits again. A wait that goes on keeps its time.
    pub(crate) async fn load(&mut self, hub: &Hub) -> Result<()> {
        let waits = hub.list(schema::job_waits()).await?;
        let mut before = std::mem::take(&mut self.timers);

        for wait in waits {
            let timer = match before.remove(&wait.job) {
                // The change may be the end of a job that this one waits for.
                _ if wait.is_for_others => Timer::new(wait, None),
                Some(timer) if timer.wait == wait => timer,
                Some(timer) if timer.wait.since == wait.since => Timer::new(wait, timer.began),
                _ => Timer::new(wait, self.has_loaded.then(Instant::now)),
            };
            self.timers.insert(timer.wait.job, timer);
        }
        self.has_loaded = true;
        Ok(())
    }

    /// Has the next run look again for agents to whom each waiting job can be offered.
    pub(crate) fn offer_again(&mut self) {
        for timer in self.timers.values_mut() {
            if let Some(Assignee::Tag(_)) = timer.wait.offered_to {
                timer.needs_offer = true;
                timer.due = Instant::now();
            }
        }
    }

    /// Sends the offers and ends the waits that are due.
    pub(crate) async fn run_due(&mut self, hub: &Hub) -> Result<()> {
        hub.require_ready().await?;
        let arrived_tags = std::mem::take(&mut *lock(&hub.jobs.arrived_tags));
        let mut candidates = Candidates::default();

        for timer in self.timers.values_mut() {
            if let Some(Assignee::Tag(tag)) = &timer.wait.offered_to
                && arrived_tags.contains(tag)
            {
                timer.needs_offer = true;
                timer.due = Instant::now();
            }

            if timer.due <= Instant::now() {
                let pause = timer
                    .run(hub, &mut candidates)
                    .await
                    .unwrap_or_else(|error| {
                        tracing::debug!("job {} is tried again soon: {error}", timer.wait.job);
                        RETRY
                    });
                timer.due = Instant::now() + pause.min(LONGEST_SLEEP);
            }
        }
        Ok(())
    }

    /// When there is next something to do, unless a job or a session changes first.
    pub(crate) fn next_due(&self) -> Instant {
        let soonest = self.timers.values().map(|timer| timer.due).min();
        soonest.unwrap_or_else(|| Instant::now() + LONGEST_SLEEP)
    }
}

struct Timer {
    wait: Wait,
    /// When this hub first saw the wait, or `None` if the wait is older than the hub's start.
    began: Option<Instant>,
    /// Whether there may be agents who have yet to be offered the job.
    needs_offer: bool,
    due: Instant,
}

impl Timer {
    fn new(wait: Wait, began: Option<Instant>) -> Self {
        Self {
            needs_offer: wait.offered_to.is_some(),
            wait,
            began,
            due: Instant::now(),
        }
    }

    /// Does what is due. Returns how long nothing more can be.
    async fn run(&mut self, hub: &Hub, candidates: &mut Candidates) -> Result<Duration> {
        if self.wait.is_for_others {
            hub.check_earlier_jobs(self.wait.job).await?;
            return Ok(RECHECK_EARLIER_JOBS);
        }

        let mut time_left = self.time_left(hub, self.wait.limit).await?;
        if time_left.is_zero() {
            hub.lapse_job(&self.wait, self.wait.limit).await?;
            return Ok(RETRY);
        }

        if let (Some(limit), [owner]) = (self.wait.limit_once_ended, &self.wait.kept_by[..]) {
            let left = self.time_left(hub, limit).await?;
            if left.is_zero() && hub.has_ended(*owner).await? {
                hub.lapse_job(&self.wait, limit).await?;
                return Ok(RETRY);
            }
            time_left = time_left.min(or_anew(left, limit));
        }
        if let Some(limit) = self.wait.notice_after {
            let left = self.time_left(hub, limit).await?;
            if left.is_zero() {
                hub.tell_of_absence(self.wait.job).await?;
            }
            time_left = time_left.min(or_anew(left, limit));
        }

        if self.needs_offer {
            self.needs_offer = hub.offer_job(self.wait.job, candidates).await?;
            return Ok(Duration::ZERO);
        }
        Ok(time_left)
    }

    /// The least time in which the wait can reach `limit`. An agent that is online now could leave at
    /// once, so no one has to watch for that.
    async fn time_left(&self, hub: &Hub, limit: Millis) -> Result<Duration> {
        let limit = Duration::from_millis(limit);
        let waited = self.waited(hub);
        if waited < limit {
            return Ok(limit.saturating_sub(waited));
        }

        let mut absence = Duration::MAX;
        for &agent in &self.wait.kept_by {
            absence = absence.min(hub.absence(agent).await?);
        }
        // The hub may have been paused during those look-ups.
        Ok(limit.saturating_sub(absence.min(self.waited(hub))))
    }

    fn waited(&self, hub: &Hub) -> Duration {
        let age = self.began.map_or(Duration::MAX, |began| began.elapsed());
        let uptime = hub.jobs.uptime.tick().min(hub.node.term_age());
        time_waited(age, uptime)
    }
}

/// Once an absence has passed `limit`, only a new one can pass it again.
fn or_anew(left: Duration, limit: Millis) -> Duration {
    if left.is_zero() {
        Duration::from_millis(limit).max(RETRY)
    } else {
        left
    }
}

/// For how long the process has run without a pause.
///
/// The monotonic clock goes on while a process is stopped or its machine is frozen. Only a gap
/// between two regular ticks shows that.
pub(crate) struct Uptime(Mutex<Ticks>);

impl Uptime {
    /// How often [`tick`](Self::tick) must be called.
    pub(crate) const TICK: Duration = Duration::from_millis(500);

    /// Notes that the process runs, and returns the time since its last pause.
    pub(crate) fn tick(&self) -> Duration {
        let mut ticks = lock(&self.0);
        let now = Instant::now();
        if now.duration_since(ticks.last) > PAUSE {
            ticks.first = now;
        }
        ticks.last = now;
        now.duration_since(ticks.first)
    }
}

impl Default for Uptime {
    fn default() -> Self {
        let now = Instant::now();
        Self(Mutex::new(Ticks {
            first: now,
            last: now,
        }))
    }
}

/// A run of ticks with no pause between them.
struct Ticks {
    first: Instant,
    last: Instant,
}

/// A longer gap between two ticks is a pause.
const PAUSE: Duration = Duration::from_millis(1250);
/// How soon a job is looked at again after an error, or after a lapse that may not have been stored.
const RETRY: Duration = Duration::from_secs(1);
/// A job that ends while it waits for an answer has no wait whose end would be noticed.
const RECHECK_EARLIER_JOBS: Duration = Duration::from_secs(5);
/// A job may ask for any limit, and that must not overflow the clock.
const LONGEST_SLEEP: Duration = Duration::from_secs(86_400);
