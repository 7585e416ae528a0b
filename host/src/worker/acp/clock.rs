//! The time that a turn has run, which leaves out the wait for people.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

#[derive(Default)]
pub(super) struct Clock {
    is_paused: watch::Sender<bool>,
}

impl Clock {
    pub(super) fn pause(&self) {
        self.is_paused.send_replace(true);
    }

    pub(super) fn resume(&self) {
        self.is_paused.send_replace(false);
    }

    /// Returns once the clock has run for `duration`.
    pub(super) async fn sleep(&self, duration: Duration) {
        let mut is_paused = self.is_paused.subscribe();
        let mut left = duration;
        loop {
            let started = Instant::now();
            let ran_out = timeout(left, is_paused.wait_for(|paused| *paused))
                .await
                .is_err();
            left = left.saturating_sub(started.elapsed());
            if ran_out || left.is_zero() {
                return;
            }

            // This cannot fail while the sender is borrowed.
            let _ = is_paused.wait_for(|paused| !paused).await;
        }
    }
}
