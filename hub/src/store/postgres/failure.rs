//! What can go wrong with the database, and what clients are told of it.

use std::time::Duration;

use termlink_protocol::{Code, Detail, Error};

/// An error from the database, which starts an outage. Clients never see its text.
pub(super) struct Failure(pub(super) Error);

impl Failure {
    pub(super) fn new(cause: impl Into<String>) -> Self {
        Self(Code::HubUnreachable.error(cause))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::new(describe_error(&error))
    }
}

pub(super) async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(limit, work).await {
        Ok(outcome) => outcome,
        Err(_) => Err(Failure::new(
            "it does not answer; if it has a synchronous standby, check that too",
        )),
    }
}

/// The error that clients get during an outage. The cause goes only to the operator's log.
pub(super) fn unavailable() -> Error {
    Code::HubUnreachable
        .error("the hub cannot use its database")
        .hint("Try again later. The hub recovers by itself, and its log has the cause.")
}

/// Logs why one query has failed, and returns the error for the request that made it.
pub(super) fn query_failed(cause: &str) -> Error {
    tracing::warn!("a query of the database has failed: {cause}");
    Code::Io
        .error("the hub's database could not answer this request")
        .hint("Try again. If it repeats, the hub's log has the cause.")
        .detail(Detail::QueryFailed)
}

/// Describes an error with all its sources, on one line.
pub(super) fn describe_error(error: &dyn std::error::Error) -> String {
    let mut causes = vec![error.to_string()];
    let mut source = error.source();
    while let Some(cause) = source {
        causes.push(cause.to_string());
        source = cause.source();
    }
    // Some errors already end with the text of their source.
    causes.dedup_by(|inner, outer| outer.ends_with(inner.as_str()));

    let text = causes.join(": ");
    text.lines().next().unwrap_or_default().to_owned()
}
