//! The glue between termlink and the programs that agents run in.

pub(crate) mod holding;
pub(crate) mod hook;
pub(crate) mod idle;
pub(crate) mod install;
mod layout;
pub(crate) mod names;
mod settings;

use serde::{Deserialize, Serialize};
use termlink_client::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Harness {
    Claude,
    Codex,
    Gemini,
    Pi,
}

/// The points in an agent's life that hooks are told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Moment {
    Start,
    Prompt,
    Tool,
    Stop,
    End,
}

impl Harness {
    /// Its names for the events that it is hooked on.
    fn events(self) -> [(&'static str, Moment); 5] {
        let [start, prompt, tool, stop, end] = match self {
            Self::Claude | Self::Codex => {
                ["SessionStart", "UserPromptSubmit", "PostToolUse", "Stop", "SessionEnd"]
            }
            Self::Gemini => {
                ["SessionStart", "BeforeAgent", "AfterTool", "AfterAgent", "SessionEnd"]
            }
            Self::Pi => [
                "session_start",
                "before_agent_start",
                "tool_result",
                "agent_end",
                "session_shutdown",
            ],
        };
        [
            (start, Moment::Start),
            (prompt, Moment::Prompt),
            (tool, Moment::Tool),
            (stop, Moment::Stop),
            (end, Moment::End),
        ]
    }

    /// What a line of its screen matches once it takes input.
    pub(crate) fn ready_pattern(self) -> &'static str {
        match self {
            Self::Claude => r"^[│ ]*[>❯](\s|\x{a0}|$)",
            Self::Codex => r"^\s*›(\s|$)",
            Self::Gemini => "Type your message",
            // The use of its context, in its footer.
            Self::Pi => r"%/\d+(\.\d+)?[kM]",
        }
    }

    pub(crate) fn next_step(self) -> &'static str {
        match self {
            Self::Claude => "Next: start claude, and approve the termlink MCP server if it asks.",
            Self::Codex => {
                "Next: start codex, trust this project, and approve the termlink hooks in /hooks."
            }
            Self::Gemini => "Next: start gemini, and trust this folder.",
            Self::Pi => "Next: start pi, and trust this project if it asks.",
        }
    }
}

impl std::fmt::Display for Harness {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

#[derive(Debug, clap::Args)]
pub(crate) struct Naming {
    /// The agent's name; it gets a number where that is taken [default: the directory's name]
    #[arg(long)]
    name: Option<Name>,
}
