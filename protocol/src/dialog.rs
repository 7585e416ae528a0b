//! An agent's session that waits for its person.
//!
//! The agent posts a [request for approval](crate::job::approval::Request) in its own
//! [topic of dialogs](crate::Topic::dialogs), which only its person's hosts can read and write. The
//! answer, the receipt and the withdrawal are those of a job. None of them is anyone's mail.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::job::approval::RequestId;

/// The request's metadata key for its [`WaitKind`].
pub const KIND: &str = "waiting_for";

/// The receipt's metadata key for the offset of the answer that the session has taken.
pub const TAKEN: &str = "taken";

/// What a session waits for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
pub struct WaitingFor {
    /// Why it waits.
    pub kind: WaitKind,
    /// One line that says what it asks, or what has gone wrong.
    pub title: String,
    /// The id by which an answer names it.
    pub request: RequestId,
}

/// Why a session waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum WaitKind {
    /// It asks for permission to do something.
    Approval,
    /// It asks a question.
    Question,
    /// Its last turn has ended in an error.
    Error,
    /// Its account has reached a usage limit.
    Limit,
}

impl WaitKind {
    /// The kind that a request with this metadata is of.
    pub fn of(metadata: &crate::Metadata) -> Option<Self> {
        serde_json::from_value(metadata.get(KIND)?.as_str().into()).ok()
    }
}

impl fmt::Display for WaitKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A person's answer to a dialog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// Allows it, this once.
    Allow,
    /// Refuses it, with a reason for the model, which may be empty.
    Deny(String),
    /// Answers a question.
    Text(String),
}

/// The answers in a text that answers several questions, with a line for each.
pub fn answers_in(text: &str) -> impl Iterator<Item = &str> {
    text.lines().map(str::trim).filter(|line| !line.is_empty())
}
