//! What a tool may do, and who may call it. Each tool states this as its constant `SPEC`.

use rmcp::model::JsonObject;
use serde_json::Value;
use termlink_host::harness::settings::{Allow, Tool};

use crate::app::scope::Permission;

#[derive(Clone, Copy)]
pub(crate) struct Spec {
    pub(super) name: &'static str,
    pub(super) effect: Effect,
    pub(crate) needs: Needs,
    pub(crate) subject: Subject,
    approved_from: Allow,
}

impl Spec {
    pub(super) const fn new(name: &'static str, effect: Effect, needs: Needs) -> Self {
        Self {
            name,
            effect,
            needs,
            subject: Subject::None,
            approved_from: Allow::All,
        }
    }

    /// For a tool that starts no program. While it runs without asking, the server takes no files with it.
    pub(super) const fn approved_for_reading(mut self) -> Self {
        self.approved_from = Allow::Reading;
        self
    }

    /// What `setup` needs to know of the tool.
    pub(super) const fn for_setup(self) -> Tool {
        Tool {
            name: self.name,
            approved_from: self.approved_from,
        }
    }

    pub(super) const fn about(mut self, subject: Subject) -> Self {
        self.subject = subject;
        self
    }

    /// Whether a call with these arguments sends something, which its caller must then learn.
    pub(crate) fn sends(&self, arguments: &JsonObject) -> bool {
        match self.effect {
            Effect::None | Effect::MarksRead => false,
            Effect::Sends => true,
            Effect::SendsUnless(reading) => {
                let action = arguments.get("action").and_then(Value::as_str);
                !action.is_some_and(|action| reading.contains(&action))
            }
        }
    }
}

/// What a tool does besides answering.
#[derive(Clone, Copy)]
pub(super) enum Effect {
    None,
    MarksRead,
    Sends,
    /// It sends something unless its `action` is one of these.
    SendsUnless(&'static [&'static str]),
}

/// What a gateway's token needs in order to call a tool.
#[derive(Clone, Copy)]
pub(crate) enum Needs {
    AnyOf(&'static [Permission]),
    /// The right to read, with no limit to some topics.
    ReadingAll,
    /// The tool works on this host's files, so no token may call it.
    ThisHost,
}

/// What a call names by its `topic` or its `id`, which a token's scope must cover.
#[derive(Clone, Copy)]
pub(crate) enum Subject {
    None,
    TopicToPost,
    TopicToRead,
    Message,
    MessageToAnswer,
    /// A message, such as a job's long report, or else the whole inbox.
    MessageOrInbox,
}
