//! Stdout and stderr. Results go to stdout, as JSON or for people; all else goes to stderr.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use termlink_client::{Code, Error, Message, Result};
use termlink_host::sys::service::startup;

use super::front_end::Failure;
use crate::app::command_hints;
use crate::app::render::{self, ERROR, GOOD, WARNING, escape_terminal, paint};

#[derive(Debug)]
pub(crate) struct Output {
    pub(crate) json: bool,
    closed: AtomicBool,
    /// What a failing command found, for its one JSON document.
    findings: OnceLock<serde_json::Value>,
}

#[derive(Serialize)]
struct Document<'a, T> {
    ok: bool,
    #[serde(flatten)]
    fields: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Error>,
}

impl Output {
    pub(crate) fn new(json: bool) -> Self {
        Self {
            json,
            closed: AtomicBool::new(false),
            findings: OnceLock::new(),
        }
    }

    /// Prints a command's result: `fields` as its JSON document, or else the text for people.
    pub(crate) fn result(
        &self,
        fields: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        // A command that stays up prints its result once it serves.
        startup::report_serving();
        if self.json {
            self.raw_line(&success(fields)?)
        } else {
            self.text(&text())
        }
    }

    /// Like [`result`](Self::result), for the commands whose document has all under `data`.
    pub(crate) fn data(&self, data: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        self.result(&std::collections::BTreeMap::from([("data", data)]), text)
    }

    /// Prints the result of a check, and fails with `failure` if there is one.
    pub(crate) fn verdict(
        &self,
        fields: &impl Serialize,
        text: impl FnOnce() -> String,
        failure: Option<Error>,
    ) -> Result<()> {
        let Some(failure) = failure else {
            return self.result(fields, text);
        };
        if !self.json {
            // A failed check must not pass for a closed pipe.
            let _ = anstream::stdout().write_all(format!("{}\n", text()).as_bytes());
        }
        self.attach(fields);
        Err(failure)
    }

    /// Adds `fields` to the JSON document of the failure that is about to be returned.
    pub(crate) fn attach(&self, fields: &impl Serialize) {
        if let Ok(value) = serde_json::to_value(fields) {
            let _ = self.findings.set(value);
        }
    }

    /// The error to return for `failure`, whose fields go into the JSON document.
    pub(crate) fn fail_with(&self, failure: Failure) -> Error {
        self.attach(&failure.fields);
        failure.error
    }

    /// Prints one message of a stream.
    pub(crate) fn message(&self, message: &Message) -> Result<()> {
        if self.json {
            self.json_line(message)
        } else {
            self.text(&render::message(message))
        }
    }

    pub(crate) fn json_line(&self, value: &impl Serialize) -> Result<()> {
        self.raw_line(&json(value)?)
    }

    /// Prints a line exactly as it is.
    pub(crate) fn raw_line(&self, line: &str) -> Result<()> {
        self.bytes(format!("{line}\n").as_bytes())
    }

    /// Prints bytes exactly as they are.
    pub(crate) fn bytes(&self, bytes: &[u8]) -> Result<()> {
        self.written(io::stdout().write_all(bytes))
    }

    /// Prints lines for people. Colours are dropped unless stdout is a terminal.
    pub(crate) fn text(&self, text: &str) -> Result<()> {
        self.written(anstream::stdout().write_all(format!("{text}\n").as_bytes()))
    }

    pub(crate) fn failure(&self, error: &Error) {
        let error = &error.clone().worded(command_hints::hint_for);
        note(format_args!(
            "{} {}",
            paint(ERROR, "error:"),
            escape_terminal(&error.message)
        ));
        note(format_args!(
            "{} {}",
            paint(GOOD, "hint:"),
            escape_terminal(&error.hint)
        ));
        self.failure_document(error);
    }

    pub(crate) fn failure_document(&self, error: &Error) {
        let error = &error.clone().worded(command_hints::hint_for);
        if self.json {
            let _ = self.json_line(&Document {
                ok: false,
                fields: self.findings.get(),
                error: Some(error),
            });
        }
    }

    /// Whether the reader of stdout has gone.
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    fn written(&self, result: io::Result<()>) -> Result<()> {
        result.map_err(|error| {
            self.closed
                .store(error.kind() == ErrorKind::BrokenPipe, Ordering::Relaxed);
            Code::Io.error(format!("cannot write the output: {error}"))
        })
    }
}

/// The JSON document of a command that has succeeded.
pub(crate) fn success(fields: &impl Serialize) -> Result<String> {
    json(&Document {
        ok: true,
        fields,
        error: None,
    })
}

fn json(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|error| Code::Other.error(error.to_string()))
}

/// A line on stderr.
pub(crate) fn note(text: impl Display) {
    let _ = anstream::stderr().write_all(format!("{text}\n").as_bytes());
}

pub(crate) fn warn(text: impl Display) {
    note(format_args!(
        "{} {}",
        paint(WARNING, "warning:"),
        escape_terminal(&text.to_string())
    ));
}
