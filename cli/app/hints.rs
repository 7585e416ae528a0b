//! Hints for the client's errors that name this program's commands and flags.

use termlink_client::{Code, Error, Membership, MessageId, Retry, SendError};

/// The error for a message that is not known to be delivered.
pub(crate) fn for_send(failure: &SendError) -> Error {
    let error = failure.error().clone();
    match failure {
        SendError::BehindOutbox(_) => {
            error.hint("Try again. On the command line, `--queue` puts this one behind them.")
        }
        SendError::OutcomeUnknown { retry, .. } => error.hint(repeat_command(retry)),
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
         then join again under the same name.",
        hub.profile.host
    ))
}

fn repeat_command(retry: &Retry) -> String {
    let recipient = match retry.peer {
        Some(peer) => format!(" (to {peer}, if the name has changed hands)"),
        None => String::new(),
    };
    format!(
        "Repeat the command with `--client-msg-id {} --as {}`{recipient}: it is then stored \
         exactly once.",
        retry.client_msg_id, retry.sender
    )
}
