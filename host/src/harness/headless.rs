//! Starting a harness, and reading what a headless run prints.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;
use serde_json::value::RawValue;
use tempfile::TempPath;
use termlink_client::protocol::json;
use termlink_client::protocol::limits::JSON_VALUES;
use termlink_client::protocol::markdown::plain;

use crate::text::preview;

/// One turn of a job, for a harness to run.
pub struct Turn<'a> {
    pub(crate) prompt: String,
    /// The session to resume, for any turn but the first.
    pub(crate) session: Option<&'a str>,
    pub(crate) images: &'a [PathBuf],
    /// The folder for the job's files, which may not exist yet.
    pub(crate) files_dir: &'a Path,
    pub(crate) working_dir: &'a Path,
    /// What the worker was given after `--`.
    pub(crate) extra_arguments: &'a [OsString],
}

impl Turn<'_> {
    /// Whether the worker was given this flag for the harness, which must not get it twice.
    pub(super) fn has_flag(&self, flag: &str) -> bool {
        let mut arguments = self.extra_arguments.iter();
        arguments.any(|argument| argument.to_string_lossy().split('=').next() == Some(flag))
    }
}

/// How to start a harness.
#[derive(Debug, Default)]
pub struct Launch {
    /// What follows the program's name.
    pub arguments: Vec<OsString>,
    /// The variables to add to those that it inherits.
    pub environment: Vec<(&'static str, String)>,
    /// What to write to its stdin.
    pub stdin: String,
    /// A file that holds the prompt, or the report's schema. It is deleted when this is dropped.
    pub prompt_file: Option<TempPath>,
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
pub struct Output {
    /// The JSON objects on its stdout, in order. Of very many, only the first and the last are kept.
    pub(super) events: Vec<Value>,
    pub(super) exit_code: Option<i32>,
    /// Whether a line near the end starts like an event, but is no JSON.
    pub(crate) has_broken_event: bool,
}

impl Output {
    /// Reads one JSON document, a list of them, or one on each line, among lines of other text.
    pub(crate) fn new(stdout: &str, exit_code: Option<i32>) -> Self {
        let stdout = without_escapes(stdout);
        let mut kept = KeptEvents::default();
        let mut has_broken_event = false;
        for document in documents(&stdout, &mut has_broken_event) {
            match serde_json::from_str::<Vec<&RawValue>>(document.get()) {
                Ok(list) => list.into_iter().for_each(|event| kept.push(event)),
                Err(_) => kept.push(document),
            }
        }

        let events = kept.first.into_iter().chain(kept.last);
        Self {
            events: events.map(json::fold).collect(),
            has_broken_event,
            exit_code,
        }
    }

    pub(super) fn last_of_type(&self, kind: &str) -> Option<&Value> {
        self.events.iter().rfind(|event| event["type"] == kind)
    }

    /// The first text that any event has under `key`.
    pub(super) fn first_text(&self, key: &str) -> Option<String> {
        self.events.iter().find_map(|event| text(&event[key]))
    }
}

/// The JSON on a line of an agent's output, also if a terminal escape comes before it.
pub(crate) fn event_in(line: &str) -> Option<Value> {
    json::parse_folded(without_escapes(line).as_bytes())
}

/// JSON holds no raw escape, so this changes no event.
fn without_escapes(text: &str) -> Cow<'_, str> {
    if text.contains('\x1b') || text.starts_with('\u{feff}') {
        Cow::Owned(plain(text))
    } else {
        Cow::Borrowed(text)
    }
}

/// The JSON documents that start a line of `text`.
fn documents<'a>(
    mut text: &'a str,
    has_broken_event: &mut bool,
) -> impl Iterator<Item = &'a RawValue> {
    let mut broken_documents = 0;

    std::iter::from_fn(move || {
        while !text.is_empty() {
            text = text.trim_start();

            // Each broken document may cost a pass over all that follows it.
            let mut candidate = text;
            if broken_documents > BROKEN_DOCUMENTS {
                candidate = text.lines().next()?;
            }

            let mut values = serde_json::Deserializer::from_str(candidate).into_iter();
            let value = values.next();
            let is_event = text.starts_with("{\"") && text.len() < UNCUT_BYTES;
            *has_broken_event |= is_event && matches!(value, Some(Err(_)));
            let unread = text[values.byte_offset()..].split_once('\n');
            text = unread.map_or("", |(_, next_lines)| next_lines);

            match value {
                Some(Ok(document)) => return Some(document),
                Some(Err(error)) if error.line() > 2 => broken_documents += 1,
                _ => {}
            }
        }
        None
    })
}

/// The events that are worth their memory. The first name the session, and the last hold the answer.
#[derive(Default)]
struct KeptEvents<'a> {
    first: Vec<&'a RawValue>,
    last: VecDeque<&'a RawValue>,
    values_in_first: usize,
    values_in_last: usize,
}

impl<'a> KeptEvents<'a> {
    fn push(&mut self, event: &'a RawValue) {
        let values_in = |event: &RawValue| json::count(event.get().as_bytes()).min(JSON_VALUES);
        if !event.get().starts_with('{') {
            return;
        }
        if self.values_in_first < JSON_VALUES {
            self.values_in_first += values_in(event);
            return self.first.push(event);
        }

        self.values_in_last += values_in(event);
        self.last.push_back(event);
        while self.values_in_last > LAST_VALUES
            && let Some(oldest) = self.last.pop_front()
        {
            self.values_in_last -= values_in(oldest);
        }
    }
}

/// What a headless run comes to.
#[derive(Debug, Default)]
pub struct Answer {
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
    /// Whether one of its events could not be read. That may have held a blocker.
    pub(crate) has_broken_event: bool,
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
/// Further from the end, the worker itself may have cut a line of a long output.
const UNCUT_BYTES: usize = 3 << 20;
/// How many values of a run's last events are kept.
const LAST_VALUES: usize = 100_000;
/// After so many documents that go wrong on a later line, only single lines are read.
const BROKEN_DOCUMENTS: usize = 16;
