//! What every tool needs for a call: its arguments, its patience and its result.

use std::time::Duration;

use serde::Serialize;
use termlink_client::{Client, Error, MessageId, Result, Timeout};
use tokio::time::Instant;

use super::hints::TOOLS;
use crate::app::front_end::Failure;
use crate::app::output;

/// A tool's result.
pub(crate) struct Done {
    pub(crate) json: String,
    /// The mail that is read once the result has been written out.
    pub(crate) read: Vec<MessageId>,
    /// Whether the result reports a failure.
    pub(super) is_error: bool,
}

/// The result of a call that has succeeded.
pub(super) fn done(fields: &impl Serialize, read: Vec<MessageId>) -> Result<Done> {
    Ok(Done {
        json: output::success(fields)?,
        read,
        is_error: false,
    })
}

/// The result of a call that may have succeeded only in part.
pub(super) fn partly_done(fields: &impl Serialize, failure: Option<Error>) -> Result<Done> {
    let Some(error) = failure else {
        return done(fields, Vec::new());
    };

    failed(&Failure::new(error, fields))
}

/// The result of a call that has failed, and has more to say than its error.
pub(super) fn failed(failure: &Failure) -> Result<Done> {
    Ok(Done {
        json: failure.document(&TOOLS),
        read: Vec::new(),
        is_error: true,
    })
}

/// A handle whose waits end before a harness gives up on the call.
pub(super) fn waiting(client: &Client) -> Client {
    client.with_timeout(Timeout::Until(Instant::now() + LONGEST_WAIT))
}

/// This is under the shortest default tool timeout of a harness, which is 60 s.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
