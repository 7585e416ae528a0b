//! Hints for the command line that depend on more than an error's code and detail.

use termlink_client::{Code, Error, Membership, MessageId, SendError};

/// The error for a connection over which nothing new can be sent.
pub(crate) fn for_send(failure: &SendError) -> Error {
    let error = failure.error().clone();
    match failure {
        SendError::BehindOutbox(_) => {
            error.hint("Try again. `--queue` puts a message behind them.")
        }
        _ => error,
    }
}

/// The error for a wait until the message `id` is read or answered.
pub(crate) fn for_wait(error: Error, id: MessageId) -> Error {
    if error.code != Code::TimedOut {
        return error;
    }
    error.hint(format!(
        "Do not send it again. `termlink agent status {id}` shows how far it is, and can `--wait`."
    ))
}

/// Says how to get back in, if the error comes of this host having lost its key for `hub`.
pub(crate) fn for_lost_host_key(error: Error, hub: &Membership) -> Error {
    if error.code != Code::NotEnrolled || hub.key_path(None).exists() {
        return error;
    }
    error.hint(format!(
        "Put it back; or have an admin run `termlink hub revoke {}` and `termlink hub invite`, \
         then join again under the same name. The admin can then recover your handoff notes.",
        hub.profile.host
    ))
}
