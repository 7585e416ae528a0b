//! The programs that agents run in. Each has one file, which holds every fact about it.
//!
//! To add a harness, write its [`Adapter`] in a new file and name it in [`Harness`].

mod adapter;
mod claude;
mod codex;
mod codex_server;
mod copilot;
pub mod dialog;
mod gemini;
pub mod headless;
pub(crate) mod hooks;
mod opencode;
mod pi;
pub(crate) mod routine;
pub mod settings;
pub(crate) mod usage;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::adapter::{Adapter, Role, Starter};
use crate::sys::process::Process;

/// A program that agents run in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Harness {
    /// Anthropic's Claude Code.
    Claude,
    /// OpenAI's Codex CLI.
    Codex,
    /// Google's Gemini CLI.
    Gemini,
    /// The pi coding agent, which termlink joins as an extension.
    Pi,
    /// OpenCode, which termlink joins as a plugin.
    Opencode,
    /// GitHub Copilot CLI.
    Copilot,
}

impl Harness {
    /// All that termlink knows about this harness.
    pub fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Gemini => &gemini::Gemini,
            Self::Pi => &pi::Pi,
            Self::Opencode => &opencode::OpenCode,
            Self::Copilot => &copilot::Copilot,
        }
    }

    /// Every harness, in the order in which help lists them.
    pub fn all() -> impl Iterator<Item = Self> {
        [
            Self::Claude,
            Self::Codex,
            Self::Gemini,
            Self::Pi,
            Self::Opencode,
            Self::Copilot,
        ]
        .into_iter()
    }

    /// The name of its program, which is also its name on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Pi => "pi",
            Self::Opencode => "opencode",
            Self::Copilot => "copilot",
        }
    }

    /// The harness that has this [name](Self::name).
    pub fn named(name: &str) -> Option<Self> {
        Self::all().find(|harness| harness.name() == name)
    }

    /// The harness that a process runs, if it runs one.
    pub fn of(process: &Process) -> Option<Self> {
        Self::all().find(|harness| harness.name() == process.program())
    }

    /// The variables that mark a process as part of some harness's session. A program that
    /// starts a session of its own must not inherit them.
    pub fn session_variables() -> impl Iterator<Item = &'static str> {
        Self::all().flat_map(Self::own_session_variables)
    }

    /// The harness whose session this process's environment says it is part of.
    pub(crate) fn from_environment() -> Option<Self> {
        let is_set = |name| crate::variables::get(name).is_some();
        Self::all().find(|harness| harness.own_session_variables().any(is_set))
    }

    fn own_session_variables(self) -> impl Iterator<Item = &'static str> {
        let adapter = self.adapter();
        let others = adapter.child_variables().iter().copied();
        others.chain(adapter.session_id_variable())
    }
}

impl fmt::Display for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
