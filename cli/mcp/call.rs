//! What every tool needs for a call: its arguments, its patience and its result.

use std::time::Duration;

use serde::Serialize;
use termlink_client::{Client, MessageId, Patience, Result};

/// Under the shortest default tool timeout of a harness, which is 60 s.
const LONGEST_WAIT: Duration = Duration::from_secs(45);

/// A tool's result, and the mail that is read once it has been written out.
pub(super) struct Done {
    pub(super) json: String,
    pub(super) read: Vec<MessageId>,
}

pub(super) fn waiting(client: &Client) -> Client {
    client.with_patience(Patience::Until(tokio::time::Instant::now() + LONGEST_WAIT))
}

/// Models often give an empty text for an argument that they mean to leave out.
pub(super) fn parsed<T: std::str::FromStr<Err = termlink_client::Error>>(
    text: Option<String>,
) -> Result<Option<T>> {
    text.filter(|text| !text.is_empty())
        .map(|text| text.parse())
        .transpose()
}

pub(super) fn done(fields: &impl Serialize, read: Vec<MessageId>) -> Result<Done> {
    Ok(Done {
        json: crate::ui::output::success(fields)?,
        read,
    })
}
