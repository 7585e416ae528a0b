//! Decides when to sweep for expired messages.
//!
//! A topic is swept soon after a post to it. All topics are swept once a minute, and once a day
//! the sweep is thorough.

use std::sync::Arc;
use std::time::Duration;

use termlink_protocol::{Code, Millis};
use tokio::time::{Instant, sleep, timeout};

use crate::Hub;
use crate::util::{DAY_MILLIS, now};

pub(super) async fn run(hub: Arc<Hub>) {
    let mut schedule = Schedule::default();

    loop {
        let started = Instant::now();
        let outcome = schedule.sweep(&hub).await;

        // The pause grows with the work, so that sweeping takes at most a fifth of the time.
        let pause = match outcome {
            Outcome::Swept => MIN_PAUSE,
            Outcome::Damaged | Outcome::Failed => PAUSE_AFTER_ERROR,
        };
        sleep(pause.max(4 * started.elapsed()).min(FULL_INTERVAL)).await;

        if outcome != Outcome::Failed {
            let _ = timeout(FULL_INTERVAL, hub.sweeps.requested()).await;
        }
    }
}

/// When the last sweeps of each kind began. `None` makes that kind due at once.
#[derive(Default)]
struct Schedule {
    last_full: Option<Millis>,
    last_thorough: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Swept,
    /// Damage does not pass, so it is not worth repeating the sweep.
    Damaged,
    /// The sweep must be repeated.
    Failed,
}

impl Schedule {
    /// Does what has been requested, and what is due by the clock.
    async fn sweep(&mut self, hub: &Hub) -> Outcome {
        let began = now();
        let mut sweep = hub.sweeps.take();
        let thorough = sweep.thorough || is_due(self.last_thorough, DAY_MILLIS, began);
        let full = thorough || is_due(self.last_full, FULL_INTERVAL.as_millis() as Millis, began);
        sweep.thorough = thorough;
        sweep.all_topics = full;

        let mut outcome = Outcome::Swept;
        if let Err(error) = hub.sweep(sweep).await {
            tracing::warn!("expired messages stay for now: {error}");
            hub.metrics.record_failed_sweep();
            outcome = if error.code == Code::Damaged {
                Outcome::Damaged
            } else {
                Outcome::Failed
            };
        }

        if outcome == Outcome::Failed {
            // The requests are off the queue, so only a full sweep is sure to cover them.
            self.last_full = None;
            if thorough {
                self.last_thorough = None;
            }
            return outcome;
        }

        if full {
            self.last_full = Some(began);
        }
        if thorough {
            self.last_thorough = Some(began);
        }
        outcome
    }
}

/// The distance counts in both directions, so that a clock which was set back delays no sweep.
fn is_due(last: Option<Millis>, interval: Millis, now: Millis) -> bool {
    last.is_none_or(|last| now.abs_diff(last) >= interval)
}

/// The least time between two sweeps.
const MIN_PAUSE: Duration = Duration::from_millis(500);
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(15);
/// How often the topics that nothing was posted to are swept too.
const FULL_INTERVAL: Duration = Duration::from_secs(60);
