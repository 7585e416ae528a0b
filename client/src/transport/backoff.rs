//! Pauses that grow between the tries of something that fails.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff};
use tokio::time::{Instant, sleep, sleep_until};

use crate::pauses::Pauses;

pub(crate) struct Backoff(ExponentialBackoff);

impl Backoff {
    /// Pauses before the next try. Returns false, at `deadline`, if there is no time for one.
    pub(crate) async fn wait(&mut self, deadline: Option<Instant>) -> bool {
        let pause = self.0.next().unwrap_or(LONGEST_RETRY);

        if let Some(deadline) = deadline
            && Instant::now() + pause >= deadline
        {
            sleep_until(deadline).await;
            return false;
        }
        sleep(pause).await;
        true
    }
}

impl Default for Backoff {
    fn default() -> Self {
        // Jitter, which adds up to as much again, keeps a restarted hub from meeting all its
        // clients at once.
        let pauses = Pauses {
            first: FIRST_RETRY / 2,
            longest: LONGEST_RETRY / 2,
        };
        Self(pauses.builder().with_jitter().build())
    }
}

const FIRST_RETRY: Duration = Duration::from_millis(50);
/// This is well under the time that a contact gives a peer to return.
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(3);
