//! What `setup` is asked to install, and the terms in which a harness says where it goes.

use std::fmt;
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use jsonc_parser::ParseOptions;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use termlink_client::files::IoContext;
use termlink_client::protocol::{json, text};
use termlink_client::{Limit, Name, Result};

use super::Harness;

/// Whose settings are meant: one project's, or the user's for all projects.
#[derive(Clone, Debug)]
pub struct Scope {
    /// Whether the settings are the user's, for all projects.
    pub global: bool,
    pub(crate) project: PathBuf,
    pub(crate) home: PathBuf,
}

impl Scope {
    pub(crate) fn root(&self) -> &Path {
        if self.global {
            &self.home
        } else {
            &self.project
        }
    }

    /// The harness's folder: `user_dir` for all projects, or else `name` in the project.
    pub(super) fn dir(&self, user_dir: PathBuf, name: &str) -> PathBuf {
        if self.global {
            user_dir
        } else {
            self.project.join(name)
        }
    }
}

/// Which of termlink's tools an agent may call without asking its user.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Allow {
    /// Reading mail with its files, answering it in text, claiming files, taking and reporting
    /// jobs, and writing to the agent's own user.
    #[default]
    Reading,
    /// Every tool, also those that send files and start jobs.
    All,
    /// No tool; the harness asks as it would for any other.
    None,
}

impl Allow {
    /// The level that has this name in a command line or a settings file.
    pub fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    /// The names of those among `tools` that this approves.
    pub fn approved(self, tools: &[Tool]) -> Vec<&'static str> {
        let approves = |tool: &&Tool| self == Self::All || self == tool.approved_from;
        tools
            .iter()
            .filter(approves)
            .map(|tool| tool.name)
            .collect()
    }
}

impl fmt::Display for Allow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One tool of termlink's MCP server.
#[derive(Clone, Copy, Debug)]
pub struct Tool {
    /// Its name on the server.
    pub name: &'static str,
    /// The lowest level that approves it: `Reading` or `All`.
    pub approved_from: Allow,
}

/// One installation of termlink in a harness.
#[derive(Clone, Debug)]
pub struct Setup {
    /// The harness whose settings are written.
    pub harness: Harness,
    /// Whether they are a project's or the user's.
    pub scope: Scope,
    /// How the settings name termlink's program.
    pub(crate) program: String,
    /// The name that the agent asks for.
    pub name: Option<Name>,
    /// What peers can find the agent by.
    pub tags: Vec<Name>,
    /// The label of the hub that the agent uses.
    pub hub: Option<Name>,
    /// Which tools the agent may call without asking.
    pub allow: Allow,
    /// All of the server's tools.
    pub tools: &'static [Tool],
}

impl Setup {
    /// The tools that the agent may call without asking.
    pub fn approved_tools(&self) -> Vec<&'static str> {
        self.allow.approved(self.tools)
    }

    /// The tools that can send a file or start a program.
    pub(super) fn sending_tools(&self) -> impl Iterator<Item = &'static str> {
        let sending = self
            .tools
            .iter()
            .filter(|tool| tool.approved_from == Allow::All);
        sending.map(|tool| tool.name)
    }
    pub(super) fn hook_words(&self) -> Vec<String> {
        self.words_with_allow(&["hook", &self.harness.to_string()])
    }

    pub(super) fn server_words(&self) -> Vec<String> {
        self.words_with_allow(&["mcp", "--harness", &self.harness.to_string()])
    }

    fn words_with_allow(&self, command: &[&str]) -> Vec<String> {
        let allow = self.allow.to_string();
        let mut command = command.to_vec();
        if self.scope.global {
            command.extend(["--allow", &allow]);
        }
        self.words(&command)
    }

    /// The entry of the MCP server, in the form that most harnesses take.
    pub(super) fn server(&self) -> Value {
        json!({ "command": self.program, "args": self.server_words()[1..] })
    }

    /// A hook for `event`, with its `timeout` in the harness's own unit.
    pub(super) fn hook(&self, event: &'static str, timeout: u64) -> Hook {
        self.hook_with(event, &[], timeout)
    }

    pub(super) fn hook_with(&self, event: &'static str, flags: &[&str], timeout: u64) -> Hook {
        let mut words = self.hook_words();
        words.extend(flags.iter().map(|&flag| flag.to_owned()));
        // Where termlink is not installed, the shell's own failure must not break a turn.
        let command = format!("{} 2>/dev/null || true", shell_line(&words));
        let handler = json!({ "type": "command", "command": command, "timeout": timeout });
        Hook {
            event,
            matcher: None,
            handler,
        }
    }

    /// The shell command of a background hook that waits for mail.
    pub(super) fn wake_line(&self) -> String {
        let program = shell_line(std::slice::from_ref(&self.program));
        let hook = shell_line(&self.hook_words());
        format!("if command -v {program} >/dev/null; then {hook} --wake; fi")
    }

    /// A TypeScript extension as one file, with the code that it imports from `relay.ts`.
    pub(super) fn extension(&self, source: &str) -> Content {
        let constants = [
            ("HOOK", json!(self.hook_words())),
            ("SERVER", json!(self.server_words())),
        ];

        let relay = include_str!("relay.ts")
            .split("\nexport ")
            .next()
            .unwrap_or_default();
        let mut text = String::new();
        for line in source.lines() {
            text += if line.ends_with(r#"from "./relay.ts";"#) {
                relay.trim_end()
            } else {
                line
            };
            text += "\n";
        }

        for (name, value) in constants {
            let declaration = format!("const {name}: string[] =");
            text = text.replace(
                &format!("{declaration} []"),
                &format!("{declaration} {value}"),
            );
        }
        Content::Whole {
            text,
            comment: ["//", ""],
        }
    }

    /// A command line. A project's has none of the user's choices, since teams commit those files.
    fn words(&self, command: &[&str]) -> Vec<String> {
        let mut words = vec![self.program.clone()];
        words.extend(command.iter().map(|&word| word.to_owned()));
        if !self.scope.global {
            return words;
        }

        for (flag, value) in [("--name", &self.name), ("--hub", &self.hub)] {
            if let Some(value) = value {
                words.extend([flag.to_owned(), value.to_string()]);
            }
        }
        for tag in &self.tags {
            words.extend(["--tag".to_owned(), tag.to_string()]);
        }
        words
    }
}

/// What belongs to termlink in one file.
#[derive(Clone, Debug)]
pub enum Content {
    /// Entries among the user's own in a JSON file.
    Json(JsonEntries),
    /// The table `mcp_servers.termlink` in a TOML file, with the tools that are approved there.
    Toml {
        /// How the harness starts the MCP server.
        server: Value,
        /// The tools that need no approval.
        approved: Vec<&'static str>,
        /// All tools, of which an earlier `setup` may have approved others.
        tools: &'static [Tool],
    },
    /// A pattern among the user's own in a `.gitignore`.
    Ignored {
        /// The line to add.
        pattern: String,
    },
    /// A file that is wholly termlink's, with the marks that open and close a comment in it.
    Whole {
        /// The file's content.
        text: String,
        /// What opens a comment, and what closes it.
        comment: [&'static str; 2],
    },
}

/// What termlink keeps in one of a harness's JSON files.
#[derive(Clone, Debug, Default)]
pub struct JsonEntries {
    pub(crate) hooks: Vec<Hook>,
    /// The value of `mcpServers.termlink`.
    pub(crate) server: Option<Value>,
    pub(crate) list_items: Vec<ListItem>,
}

impl JsonEntries {
    pub(crate) fn is_empty(&self) -> bool {
        self.hooks.is_empty() && self.server.is_none() && self.list_items.is_empty()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Hook {
    pub(crate) event: &'static str,
    /// The tools that it is for, if not for all.
    pub(crate) matcher: Option<String>,
    pub(crate) handler: Value,
}

/// A text in a list that the user may also have entries in.
#[derive(Clone, Debug, PartialEq)]
pub struct ListItem {
    /// The keys that lead to the list.
    pub(crate) path: &'static [&'static str],
    pub(crate) text: String,
}

impl ListItem {
    pub(super) fn new(path: &'static [&'static str], text: impl Into<String>) -> Self {
        Self {
            path,
            text: text.into(),
        }
    }
}

/// Something that keeps an installation from working.
pub struct Problem {
    pub(crate) cause: String,
    pub(crate) fix: String,
}

/// The value in a settings file, which may have comments; null if there is none to be read.
pub(crate) fn read_json(path: &Path) -> Value {
    let text = read_text(path);
    jsonc_parser::parse_to_serde_value(&text, &parse_options()).unwrap_or_default()
}

/// JSON with comments and trailing commas, and nothing looser.
pub(crate) fn parse_options() -> ParseOptions {
    ParseOptions {
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    }
}

/// The text of a settings file; empty if there is none to be read.
pub(crate) fn read_text(path: &Path) -> String {
    let bytes = read_bytes(path).ok().flatten().unwrap_or_default();
    text::decode(&bytes).into_owned()
}

/// The content of a settings file, if it exists. It is refused if it is too large to parse.
pub(crate) fn read_bytes(path: &Path) -> Result<Option<Vec<u8>>> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        opened => opened.at(path)?,
    };
    let mut bytes = Vec::new();
    let mut limited = file.take(SETTINGS_BYTES as u64 + 1);
    limited.read_to_end(&mut bytes).at(path)?;

    check_size(&bytes).map_err(|error| {
        let hint = "Make that file smaller, then try again. Nothing was changed.";
        error.context(path.display()).hint(hint)
    })?;
    Ok(Some(bytes))
}

/// A parser that keeps a file's layout takes memory for each value and each line.
fn check_size(bytes: &[u8]) -> Result<()> {
    Limit::JsonBytes.check("bytes", bytes.len(), SETTINGS_BYTES)?;
    let lines = bytes.iter().filter(|&&byte| byte == b'\n').count();
    Limit::JsonValues.check("lines", lines, 2 * SETTINGS_VALUES)?;
    json::check(bytes, SETTINGS_VALUES)
}

fn shell_line(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}

/// Claude Code keeps its history beside its settings, so such a file can be large.
const SETTINGS_BYTES: usize = 32 << 20;
const SETTINGS_VALUES: usize = 200_000;
/// How long a harness lets a hook run. A hook ends itself well before.
pub(super) const HOOK_SECONDS: u64 = 5;
