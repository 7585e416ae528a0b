//! How many notifications may be sent, so that a flood becomes a summary.

use std::time::Duration;

use tokio::time::Instant;

/// Allows a burst of notifications, and then one in each interval.
pub(super) struct Pace {
    burst: u32,
    interval: Duration,
    /// When all that has been spent is earned back.
    full_at: Instant,
}

impl Pace {
    pub(super) fn new(burst: u32, interval: Duration) -> Self {
        Self {
            burst,
            interval,
            full_at: Instant::now(),
        }
    }

    /// When one more may be sent.
    pub(super) fn next_turn(&self) -> Instant {
        self.full_at
            .checked_sub(self.interval * (self.burst - 1))
            .unwrap_or_else(Instant::now)
    }

    pub(super) fn allowance(&self) -> usize {
        let debt = self.full_at.saturating_duration_since(Instant::now());
        let spent = debt.as_millis().div_ceil(self.interval.as_millis());
        (self.burst as usize).saturating_sub(spent as usize)
    }

    pub(super) fn spend(&mut self) {
        self.full_at = self.full_at.max(Instant::now()) + self.interval;
    }
}
