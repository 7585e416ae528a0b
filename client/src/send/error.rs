//! How a sending fails, and what a safe retry needs.

use std::fmt;

use termlink_protocol::{Address, BatchId, Error, Fingerprint};

/// Why a message is not known to be delivered.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum SendError {
    /// The message was refused, or never reached the hub.
    Failed(Error),
    /// The message was not sent, because it must not overtake those that wait in the outbox.
    BehindOutbox(Error),
    /// The message was sent and no answer came, so the hub may have it.
    OutcomeUnknown {
        /// What went wrong.
        error: Error,
        /// How to send it again without storing it twice.
        retry: Box<Retry>,
    },
}

impl SendError {
    /// The failure's code, message and hint.
    pub fn error(&self) -> &Error {
        match self {
            Self::Failed(error) | Self::BehindOutbox(error) => error,
            Self::OutcomeUnknown { error, .. } => error,
        }
    }

    /// Drops all but the code, message and hint.
    // A `From` impl would break type inference for `?` in async blocks.
    pub fn into_error(self) -> Error {
        self.error().clone()
    }

    /// How to retry safely, if the hub may have the message.
    pub fn retry(&self) -> Option<&Retry> {
        match self {
            Self::OutcomeUnknown { retry, .. } => Some(retry),
            Self::Failed(_) | Self::BehindOutbox(_) => None,
        }
    }
}

impl fmt::Display for SendError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error().fmt(f)
    }
}

impl std::error::Error for SendError {}

impl From<Error> for SendError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// What a second sending must repeat, so that the hub stores the message exactly once.
///
/// The hub knows a duplicate by its id, its sender and its topic.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Retry {
    /// The value for [`Outgoing::id`](super::Outgoing::id).
    pub client_msg_id: BatchId,
    /// The identity to send as.
    pub sender: Address,
    /// The recipient of a private message. Its name may mean another identity by the time of the
    /// retry, but its fingerprint cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peer: Option<Fingerprint>,
}
