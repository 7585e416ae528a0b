//! For how long a turn has run, without its waits for an approval or for the reset of a usage limit.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout};

/// It starts paused.
#[derive(Default)]
pub(super) struct Clock(watch::Sender<Reading>);

impl Clock {
    pub(super) fn pause(&self) {
        self.0.send_modify(|reading| {
            reading.counted = reading.elapsed();
            reading.running_since = None;
        });
    }

    pub(super) fn resume(&self) {
        self.0.send_modify(|reading| {
            reading.running_since.get_or_insert_with(Instant::now);
        });
    }

    /// Returns once the clock has run for `limit` in all.
    pub(super) async fn reached(&self, limit: Duration) {
        let mut changes = self.0.subscribe();
        loop {
            let reading = *changes.borrow_and_update();
            let mut left = limit.saturating_sub(reading.elapsed());
            if left.is_zero() {
                return;
            }

            if reading.running_since.is_none() {
                left = Duration::MAX;
            }
            let _ = timeout(left, changes.changed()).await;
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Reading {
    /// The time that had run at the last pause.
    counted: Duration,
    running_since: Option<Instant>,
}

impl Reading {
    fn elapsed(&self) -> Duration {
        self.counted
            + self
                .running_since
                .map_or(Duration::ZERO, |since| since.elapsed())
    }
}
