//! Telling the user what the client does on the way to a result.

use std::io::{self, IsTerminal, Write};

use termlink_client::{Delivered, Error, Observer, Queued, Result};

use crate::ui::output::{note, warn};
use crate::ui::render::escape_terminal;

/// Writes the client's events to stderr.
pub(crate) struct Stderr;

impl Observer for Stderr {
    fn file_progress(&self, name: &str, done: u64, total: u64) {
        if !io::stderr().is_terminal() {
            return;
        }

        let percent = done * 100 / total.max(1);
        let ending = if done == total { "\n" } else { "" };
        let line = format!("\r{}: {percent}%{ending}", escape_terminal(name));
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn file_lost(&self, error: &Error) {
        warn(error);
    }

    fn files_postponed(&self, error: &Error) {
        warn(format_args!(
            "the answer's files wait in the inbox: {error}"
        ));
    }

    fn outbox_entry_sent(&self, entry: &Queued, outcome: Result<Delivered>) {
        if entry.is_notice() {
            return;
        }

        let to = &entry.outgoing.to;
        match outcome {
            Ok(delivered) => note(format_args!(
                "A queued message is now delivered to {to}, id {}.",
                delivered.id()
            )),
            Err(error) if entry.was_sent() => warn(format_args!(
                "cannot check whether the queued message to {to} was delivered: {error}"
            )),
            Err(error) => warn(format_args!(
                "a queued message to {to} was refused, and stays in `termlink outbox`: {error}"
            )),
        }
    }
}
