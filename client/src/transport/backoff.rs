//! Pauses that grow between the tries of something that fails.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

pub(crate) struct Backoff {
    delay: Duration,
}

impl Backoff {
    /// Pauses before the next try. Returns false, at `deadline`, if there is no time for one.
    pub(crate) async fn wait(&mut self, deadline: Option<Instant>) -> bool {
        // Jitter keeps a restarted hub from meeting all its clients at once.
        let pause = self.delay.mul_f64(rand::random_range(0.5..1.0));
        self.delay = LONGEST_RETRY.min(self.delay * 2);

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
        Self { delay: FIRST_RETRY }
    }
}

const FIRST_RETRY: Duration = Duration::from_millis(50);
/// This is well under the time that a contact gives a peer to return.
pub(super) const LONGEST_RETRY: Duration = Duration::from_secs(3);
