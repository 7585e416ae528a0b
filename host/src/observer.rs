//! Logging what the client does on the way to a result.

use termlink_client::{Delivered, Error, Observer, Queued, Result};

/// Turns the client's events into warnings and notes.
pub struct Logged;

impl Observer for Logged {
    fn file_lost(&self, error: &Error) {
        tracing::warn!("{error}");
    }

    fn files_postponed(&self, error: &Error) {
        tracing::warn!("the answer's files wait in the inbox: {error}");
    }

    fn outbox_entry_sent(&self, entry: &Queued, outcome: Result<Delivered>) {
        if entry.is_notice() {
            return;
        }

        let to = &entry.outgoing.to;
        match outcome {
            Ok(delivered) => tracing::info!(
                "A queued message is now delivered to {to}, id {}.",
                delivered.id()
            ),
            Err(error) if entry.was_sent() => tracing::warn!(
                "cannot check whether the queued message to {to} was delivered: {error}"
            ),
            Err(error) => tracing::warn!(
                "a queued message to {to} was refused, and stays in `termlink outbox`: {error}"
            ),
        }
    }
}
