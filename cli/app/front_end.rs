//! What a use case needs to know of the front end that calls it, and how it fails.

use serde::Serialize;
use serde_json::{Value, json};
use termlink_client::job::JobId;
use termlink_client::protocol::Detail;
use termlink_client::{Address, BatchId, Code, Error, MessageWithFiles, Name, SendError};

/// The words in which the commands, MCP or the HTTP API tell their reader what to do.
pub(crate) struct FrontEnd {
    /// The hint for an error that has none of its own; see [`Error::worded`].
    pub(crate) hint_for: fn(Code, Option<&Detail>) -> Option<String>,
    /// What the reader adds to include agents that are offline.
    pub(crate) allow_offline: &'static str,
    /// What the reader adds to include other people's agents.
    pub(crate) everyone: &'static str,
    /// What the reader adds to mention someone.
    pub(crate) mention: fn(&Name) -> String,
    /// What the reader adds to repeat a request under this id, which counts for this sender alone.
    pub(crate) repeat_as: fn(BatchId, &Address) -> String,
    /// What the reader calls to `get`, `wait` for or `send` to a job.
    pub(crate) job_action: fn(&str, JobId) -> String,
}

impl FrontEnd {
    pub(crate) fn word(&self, error: Error) -> Error {
        error.worded(self.hint_for)
    }

    /// Words the errors of the files that could not be fetched.
    pub(crate) fn word_files<'a>(
        &self,
        messages: impl IntoIterator<Item = &'a mut MessageWithFiles>,
    ) {
        for file in messages.into_iter().flat_map(|mail| &mut mail.attachments) {
            file.error = file.error.take().map(|error| self.word(error));
        }
    }

    /// The warning that a group has left out `count` agents of other people.
    pub(crate) fn others_left_out(&self, count: usize) -> Option<String> {
        let agents = crate::app::render::counted(count, "agent");
        (count > 0).then(|| {
            format!(
                "{agents} of other people got nothing; {} includes them",
                self.everyone
            )
        })
    }

    /// The failure of a message. If the hub may have it, this says how to send it again.
    pub(crate) fn send_failure(&self, failure: SendError) -> Failure {
        let Some(retry) = failure.retry().cloned() else {
            return failure.into_error().into();
        };

        let recipient = match retry.peer {
            Some(peer) => format!(" (to {peer}, if the name has changed hands)"),
            None => String::new(),
        };
        let hint = format!(
            "Send it again unchanged, with {}{recipient}: it is then stored exactly once.",
            (self.repeat_as)(retry.client_msg_id, &retry.sender)
        );
        Failure::new(failure.into_error().hint(hint), &json!({ "retry": retry }))
    }
}

/// An error, with what its reader must know besides, such as who did get a message.
pub(crate) struct Failure {
    pub(crate) error: Error,
    /// The other fields of the failure's JSON document.
    pub(crate) fields: Value,
}

impl Failure {
    pub(crate) fn new(error: Error, fields: &impl Serialize) -> Self {
        Self {
            error,
            fields: json!(fields),
        }
    }

    /// The failure as JSON, with its hint in the words of `front_end`.
    pub(crate) fn document(&self, front_end: &FrontEnd) -> String {
        let mut document = self.fields.clone();
        document["ok"] = json!(false);
        document["error"] = json!(front_end.word(self.error.clone()));
        document.to_string()
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(error, &json!({}))
    }
}
