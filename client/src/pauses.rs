//! Pauses that double with each retry, up to a limit.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// The pauses between the tries of something that fails.
#[derive(Clone, Copy, Debug)]
pub struct Pauses {
    /// The pause after the first failure.
    pub first: Duration,
    /// No pause is longer than this.
    pub longest: Duration,
}

impl Pauses {
    /// The pause that follows so many earlier ones.
    pub fn after(self, earlier: u32) -> Duration {
        let mut pauses = self.builder().build();
        pauses.nth(earlier as usize).unwrap_or(self.longest)
    }

    pub(crate) fn builder(self) -> ExponentialBuilder {
        ExponentialBuilder::new()
            .with_min_delay(self.first)
            .with_max_delay(self.longest)
            .without_max_times()
    }
}
