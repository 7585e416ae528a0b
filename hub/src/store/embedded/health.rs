//! Whether the store can take posts, as its last failure tells.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use termlink_protocol::{Error, Result};

use crate::util::lock;

/// How long after a failed write the writer checks whether the log takes writes again.
pub(super) const RECHECK_LOG_AFTER: Duration = Duration::from_secs(1);
/// Only the next post would show that a failed read has passed, so that failure just expires.
const FAILED_READ_LASTS: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Health(Mutex<Option<Failure>>);

struct Failure {
    error: Error,
    /// When to check whether it has passed. `None` means that it lasts until the hub is restarted.
    recheck_at: Option<Instant>,
}

impl Health {
    pub(super) fn check(&self) -> Result<()> {
        match &*lock(&self.0) {
            Some(failure) => Err(failure.error.clone()),
            None => Ok(()),
        }
    }

    pub(super) fn is_recheck_due(&self) -> bool {
        let failure = lock(&self.0);
        let recheck_at = failure.as_ref().and_then(|failure| failure.recheck_at);
        recheck_at.is_some_and(|at| at <= Instant::now())
    }

    pub(super) fn record_failed_write(&self, error: &Error) {
        self.record(error, Some(Instant::now() + RECHECK_LOG_AFTER));
    }

    pub(super) fn record_failed_read(&self, error: &Error) {
        self.record(error, Some(Instant::now() + FAILED_READ_LASTS));
    }

    pub(super) fn record_stop(&self, error: &Error) {
        self.record(error, None);
    }

    pub(super) fn record_recovery(&self) {
        lock(&self.0).take_if(|failure| failure.recheck_at.is_some());
    }

    fn record(&self, error: &Error, recheck_at: Option<Instant>) {
        let mut last = lock(&self.0);
        // The error that stopped the log says more than the refusals that follow from it.
        if last.as_ref().is_some_and(|last| last.recheck_at.is_none()) {
            return;
        }

        *last = Some(Failure {
            error: error.clone(),
            recheck_at,
        });
    }
}
