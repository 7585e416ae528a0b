//! Trying again when a step in telling an agent of its mail fails.

use std::time::Duration;

use termlink_client::internal::Pauses;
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
        tokio::time::sleep(RETRIES.after(failures)).await;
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

const RETRIES: Pauses = Pauses {
    first: Duration::from_millis(250),
    longest: Duration::from_secs(5),
};
