//! Starting a harness, and reading what a headless run prints.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempPath;

use crate::ui::render::preview;

/// One turn of a job, for a harness to run.
pub(crate) struct Turn<'a> {
    pub(crate) prompt: String,
    /// The session to resume, for any turn but the first.
    pub(crate) session: Option<&'a str>,
    pub(crate) images: &'a [PathBuf],
    /// The folder for the job's files, which may not exist yet.
    pub(crate) files_dir: &'a Path,
    pub(crate) working_dir: &'a Path,
    /// What the worker's owner gave after `--`.
    pub(crate) extra_arguments: &'a [OsString],
}

/// How to start a harness.
#[derive(Debug, Default)]
pub(crate) struct Launch {
    pub(crate) arguments: Vec<OsString>,
    pub(crate) environment: Vec<(&'static str, String)>,
    pub(crate) stdin: String,
    /// A file that holds the prompt. It is deleted when this is dropped.
    pub(crate) prompt_file: Option<TempPath>,
}

impl Launch {
    /// The harness's `own` arguments and then the worker's, with the prompt on stdin.
    pub(super) fn for_turn(turn: &Turn<'_>, own: &[&str]) -> Self {
        let mut launch = Self {
            stdin: turn.prompt.clone(),
            ..Self::default()
        };
        launch.add(own);
        launch.add(turn.extra_arguments);
        launch
    }

    pub(super) fn add(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) {
        self.arguments.extend(arguments.into_iter().map(Into::into));
    }
}

/// What a headless run has printed, and how it ended.
pub(crate) struct Output {
    /// The JSON values on its stdout, in order.
    pub(super) events: Vec<Value>,
    pub(super) exit_code: Option<i32>,
}

impl Output {
    /// Reads one JSON document, a list of them, or one on each line, among lines of other text.
    pub(crate) fn new(stdout: &str, exit_code: Option<i32>) -> Self {
        let mut events = Vec::new();
        let mut rest = stdout;
        while !rest.is_empty() {
            let mut values = serde_json::Deserializer::from_str(rest).into_iter();
            match values.next() {
                Some(Ok(Value::Array(list))) => events.extend(list),
                Some(Ok(value)) => events.push(value),
                _ => {}
            }
            let unread = rest[values.byte_offset()..].split_once('\n');
            rest = unread.map_or("", |(_, next_lines)| next_lines);
        }
        Self { events, exit_code }
    }

    pub(super) fn last_of_type(&self, kind: &str) -> Option<&Value> {
        self.events.iter().rfind(|event| event["type"] == kind)
    }

    /// The first text that any event has under `key`.
    pub(super) fn first_text(&self, key: &str) -> Option<String> {
        self.events.iter().find_map(|event| text(&event[key]))
    }
}

/// What a headless run comes to.
#[derive(Debug, Default)]
pub(crate) struct Answer {
    /// The model's last message.
    pub(crate) text: Option<String>,
    /// The session, by which a later turn resumes it.
    pub(crate) session: Option<String>,
    /// Whether the harness has said that its turn is over.
    pub(crate) finished: bool,
    /// Why the turn failed, in the harness's words.
    pub(crate) error: Option<String>,
    /// The tools that the model called and was not allowed.
    pub(crate) denied_tools: Vec<String>,
}

pub(super) fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// A model's text, as a line of progress.
pub(super) fn said(value: &Value) -> Option<String> {
    Some(format!("{}\n", value.as_str()?.trim_end()))
}

/// A tool call with the start of its arguments, as a line of progress.
pub(super) fn called(tool: &Value, arguments: &Value) -> Option<String> {
    let arguments = text(arguments).unwrap_or_else(|| arguments.to_string());
    Some(format!(
        "> {} {}\n",
        tool.as_str()?,
        preview(&arguments, ARGUMENT_CHARS)
    ))
}

const ARGUMENT_CHARS: usize = 200;
