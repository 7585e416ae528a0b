//! Trying again when a step in telling an agent of its mail fails.

use std::time::Duration;

use termlink_client::{Code, Error, Result};

/// Repeats a step until it works, as it will once a full disk has room again.
///
/// It fails only if the step's mail is gone, or the hub no longer accepts the agent.
pub(super) async fn retry_until_ok<T, F>(step: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let mut failures = 0;
    loop {
        let error = match step().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let is_refused = matches!(
            error.code,
            Code::Revoked | Code::Retired | Code::NotEnrolled
        );
        if is_refused || is_mail_gone(&error) {
            return Err(error);
        }

        if failures == 0 {
            tracing::warn!("mail waits until this passes: {error}");
        }
        tokio::time::sleep(STEP_BACKOFF.pause(failures)).await;
        failures += 1;
    }
}

/// Whether mail that the hub listed has since expired, been deleted or been lost in a restore.
pub(super) fn is_mail_gone(error: &Error) -> bool {
    matches!(
        error.code,
        Code::NotFound | Code::UnknownTopic | Code::Forbidden | Code::Conflict
    )
}

/// Pauses that double with each retry, up to a limit.
pub(super) struct Backoff {
    pub(super) first: Duration,
    pub(super) longest: Duration,
}

impl Backoff {
    pub(super) fn pause(&self, earlier_retries: u32) -> Duration {
        let factor = 2_u32.saturating_pow(earlier_retries);
        self.first.saturating_mul(factor).min(self.longest)
    }
}

const STEP_BACKOFF: Backoff = Backoff {
    first: Duration::from_millis(250),
    longest: Duration::from_secs(5),
};
