//! The dialogs at which a harness waits for its user.

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use termlink_client::protocol::dialog::{Reply, WaitKind};
use termlink_client::protocol::limits::BODY_BYTES;

use super::usage::UsageLimit;
use crate::text::preview;

/// What a session asks of its user, or has to tell them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dialog {
    pub(crate) kind: WaitKind,
    pub(crate) title: String,
    /// All that is asked.
    pub(crate) details: String,
    /// Whether the details hold all of it. No one may answer from afar what they cannot see.
    pub(crate) is_whole: bool,
}

impl Dialog {
    pub(crate) fn new(kind: WaitKind, title: &str, details: String) -> Self {
        let is_whole = details.len() <= BODY_BYTES / 2;
        Self {
            kind,
            title: preview(title, TITLE_CHARS),
            details: if is_whole {
                details
            } else {
                "It is too large to show here.".to_owned()
            },
            is_whole,
        }
    }

    /// The request to make a tool call, with each of its arguments as it is.
    pub(crate) fn for_call(tool: &str, arguments: &Value) -> Self {
        let shown = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned)
        };
        let main = ["command", "file_path", "filePath", "url"]
            .iter()
            .find_map(|key| arguments[key].as_str());
        let title = main.map_or(tool.to_owned(), |main| format!("{tool}: {main}"));

        let Some(fields) = arguments.as_object() else {
            return Self::new(WaitKind::Approval, &title, shown(arguments));
        };
        // Later lines are indented, so that none passes for another argument.
        let lines = fields
            .iter()
            .map(|(name, value)| format!("{name}: {}", shown(value).replace('\n', "\n    ")));
        Self::new(WaitKind::Approval, &title, Vec::from_iter(lines).join("\n"))
    }

    /// A list of questions, each with its `question` and its `options`.
    pub(super) fn for_questions(questions: &Value) -> Self {
        let questions = questions.as_array().map_or(&[][..], Vec::as_slice);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();

        let mut lines = Vec::new();
        for question in questions {
            lines.push(text(&question["question"]));
            let options = question["options"].as_array().into_iter().flatten();
            lines.extend(options.map(|option| {
                format!(
                    "- {}: {}",
                    text(&option["label"]),
                    text(&option["description"])
                )
            }));
        }
        if questions.len() > 1 {
            lines.push("Answer each question on a line of its own.".to_owned());
        }
        Self::new(
            WaitKind::Question,
            lines.first().map_or("", String::as_str),
            lines.join("\n"),
        )
    }

    /// The error with which a turn has ended.
    pub(crate) fn for_failure(error: &str) -> Self {
        let kind = if UsageLimit::named_in(error).is_some() {
            WaitKind::Limit
        } else {
            WaitKind::Error
        };
        Self::new(kind, error, error.to_owned())
    }
}

/// The answer to each of `questions`: its own line if there is one for each, or else all the text.
pub(super) fn answers_to<'a>(questions: &'a Value, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let questions = Vec::from_iter(questions.as_array().into_iter().flatten());
    let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
    let answer = |index| {
        if lines.len() == questions.len() {
            lines[index]
        } else {
            text
        }
    };

    let asked = questions
        .iter()
        .map(|question| question["question"].as_str().unwrap_or_default());
    asked
        .enumerate()
        .map(|(index, question)| (question, answer(index)))
        .collect()
}

/// What a model is told of a denial.
pub(super) fn denial(reason: &str) -> String {
    format!("The user has denied this. {reason}")
        .trim()
        .to_owned()
}

/// A dialog on a harness's screen, and the way to answer it from elsewhere.
pub trait OpenDialog: Send {
    /// Returns once it has been answered at the screen, or is gone.
    fn closed(&mut self) -> BoxFuture<'_, ()>;

    /// Answers it. Returns whether the harness has taken that.
    fn answer(&mut self, reply: Reply) -> BoxFuture<'_, bool>;
}

/// What a harness's own server says of a dialog that a hook has announced.
pub enum Joined {
    /// It is open. The dialog is the server's own account of it.
    Open(Dialog, Box<dyn OpenDialog>),
    /// No one was asked after all.
    NotShown,
}

/// What a harness's own records say of its screen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shows {
    /// It keeps no such record, and ends the dialog's hook instead.
    Unknown,
    /// It should keep one, but that cannot be read.
    Unreadable,
    /// No dialog is open.
    NoDialog,
    /// A dialog has been open since this time.
    DialogSince(u64),
}

const TITLE_CHARS: usize = 200;
