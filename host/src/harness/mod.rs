//! The programs that agents run in. Each has one file, which holds every fact about it.
//!
//! To add a harness, write its [`Adapter`] in a new file and name it in [`Harness`].

mod adapter;
mod claude;
mod codex;
mod gemini;
pub(crate) mod headless;
pub(crate) mod hooks;
mod opencode;
mod pi;
pub(crate) mod settings;

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub(crate) use self::adapter::{Adapter, Role, Starter};
use crate::sys::process::Process;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Harness {
    Claude,
    Codex,
    Gemini,
    Pi,
    Opencode,
}

impl Harness {
    pub(crate) fn adapter(self) -> &'static dyn Adapter {
        match self {
            Self::Claude => &claude::Claude,
            Self::Codex => &codex::Codex,
            Self::Gemini => &gemini::Gemini,
            Self::Pi => &pi::Pi,
            Self::Opencode => &opencode::OpenCode,
        }
    }

    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Self::value_variants().iter().copied()
    }

    /// The harness that a process runs, if it runs one.
    pub(crate) fn of(process: &Process) -> Option<Self> {
        Self::all().find(|harness| harness.to_string() == process.program())
    }

    /// The variables that mark a process as part of some harness's session. A program that
    /// starts a session of its own must not inherit them.
    pub(crate) fn session_variables() -> impl Iterator<Item = &'static str> {
        Self::all().flat_map(|harness| {
            let adapter = harness.adapter();
            adapter
                .child_variables()
                .iter()
                .copied()
                .chain(adapter.session_id_variable())
        })
    }
}

/// The name of its program, which is also its name on the command line.
impl fmt::Display for Harness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
