//! The dialogs at which a harness waits for its user.

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use termlink_client::protocol::dialog::{Reply, WaitKind, answers_in};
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
    /// How many questions it puts, if several.
    pub(crate) questions: Option<usize>,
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
            questions: None,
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

        let count = questions.len();
        let mut lines = Vec::new();
        if count > 1 {
            let all = Vec::from_iter(questions.iter().map(|it| text(&it["question"])));
            lines.push(format!("{count} questions: {}", all.join(" ")));
            lines.push("Answer each on a line of its own.".to_owned());
        }

        for (number, question) in (1..).zip(questions) {
            let asked = text(&question["question"]);
            lines.push(if count > 1 {
                format!("\n{number}. {asked}")
            } else {
                asked
            });

            for option in question["options"].as_array().into_iter().flatten() {
                let (label, description) = (text(&option["label"]), text(&option["description"]));
                lines.push(format!("- {label}: {description}"));
            }
            if question["multiSelect"] == true || question["multiple"] == true {
                lines.push("You may name several.".to_owned());
            }
        }

        let title = lines.first().map_or("", String::as_str);
        Self {
            questions: (count > 1).then_some(count),
            ..Self::new(WaitKind::Question, title, lines.join("\n"))
        }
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

/// Each of `questions` with its answer. That is all the text for a single question, and else a line.
pub(super) fn answers_to<'a>(questions: &'a Value, text: &'a str) -> Vec<(&'a str, &'a str)> {
    let questions = questions.as_array().into_iter().flatten();
    let asked = Vec::from_iter(questions.map(|it| it["question"].as_str().unwrap_or_default()));

    match asked[..] {
        [only] => vec![(only, text.trim())],
        _ => asked.into_iter().zip(answers_in(text)).collect(),
    }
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
