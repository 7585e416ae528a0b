//! Telling the user what the client does on the way to a result.

use std::io::{self, IsTerminal, Write};

use termlink_client::{Delivered, Error, Observer, Queued, Result};
use termlink_host::observer::Logged;

use crate::app::render::escape_terminal;

/// Logs the client's events, and shows a file's progress on a terminal.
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
        Logged.file_lost(error);
    }

    fn files_postponed(&self, error: &Error) {
        Logged.files_postponed(error);
    }

    fn outbox_entry_sent(&self, entry: &Queued, outcome: Result<Delivered>) {
        Logged.outbox_entry_sent(entry, outcome);
    }
}
