//! Which files each harness reads, and what termlink needs in them.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::install::Installer;
use super::settings::Entries;
use super::{Harness, Moment};
use crate::context::{AGENT_VARIABLE, HUB_VARIABLE};
use crate::jobs::{DEPTH_VARIABLE, FENCE_VARIABLE, JOB_VARIABLE, TURN_VARIABLE};
use crate::skills::SKILLS;
use crate::wormhole::WORMHOLE_VARIABLE;

const PI_EXTENSION: &str = include_str!("pi.ts");
const PI_COMMAND: &str = r#"["termlink", "hook", "pi"]"#;
const HOOK_SECONDS: u64 = 5;
/// How long an idle Claude Code can be woken after its last turn.
const WAKE_SECONDS: u64 = 7 * 86_400;
/// Well above the longest wait of a tool.
const TOOL_SECONDS: u64 = 120;

pub(super) enum Content {
    Json(Entries),
    Toml(Value),
    /// A file that is wholly ours, with the marks that open and close a comment in it.
    Whole(String, [&'static str; 2]),
}

impl Installer {
    /// The harness's files with what belongs in each, the one with the hooks first.
    pub(super) fn files(&self, program: &str, options: &[String]) -> Vec<(PathBuf, Content)> {
        let harness = self.harness.to_string();
        let words = |start: &[&str]| {
            start
                .iter()
                .map(|&word| word.to_owned())
                .chain(options.iter().cloned())
                .collect::<Vec<_>>()
        };
        let hook = words(&[program, "hook", &harness]);
        let mut server =
            json!({ "command": program, "args": words(&["mcp", "--harness", &harness]) });
        let hooks = Entries { hooks: self.hooks(&hook), server: None };
        let moved = |variable: &str| {
            std::env::var_os(variable)
                .filter(|dir| self.global && !dir.is_empty())
                .map(PathBuf::from)
        };
        let (mut files, skills) = match self.harness {
            Harness::Claude => {
                let dir = moved("CLAUDE_CONFIG_DIR");
                let servers = dir.as_ref().unwrap_or(&self.root).join(if self.global {
                    ".claude.json"
                } else {
                    ".mcp.json"
                });
                let dir = dir.unwrap_or_else(|| self.root.join(".claude"));
                let server = Entries { server: Some(server), ..Entries::NONE };
                (
                    vec![
                        (dir.join("settings.json"), Content::Json(hooks)),
                        (servers, Content::Json(server)),
                    ],
                    Some(dir),
                )
            }
            Harness::Codex => {
                let dir = moved("CODEX_HOME").unwrap_or_else(|| self.root.join(".codex"));
                // Codex passes on only the variables that are named.
                server["env_vars"] = json!([
                    "TERMLINK_HOME",
                    HUB_VARIABLE,
                    AGENT_VARIABLE,
                    "XDG_DATA_HOME",
                    JOB_VARIABLE,
                    FENCE_VARIABLE,
                    TURN_VARIABLE,
                    DEPTH_VARIABLE,
                    WORMHOLE_VARIABLE
                ]);
                server["tool_timeout_sec"] = json!(TOOL_SECONDS);
                (
                    vec![
                        (dir.join("hooks.json"), Content::Json(hooks)),
                        (dir.join("config.toml"), Content::Toml(server)),
                    ],
                    None,
                )
            }
            Harness::Gemini => (
                vec![(
                    self.root.join(".gemini/settings.json"),
                    Content::Json(Entries { server: Some(server), ..hooks }),
                )],
                None,
            ),
            Harness::Pi => {
                let path = self
                    .root
                    .join(if self.global { ".pi/agent" } else { ".pi" })
                    .join("extensions/termlink.ts");
                (
                    vec![(
                        path,
                        Content::Whole(
                            PI_EXTENSION.replace(PI_COMMAND, &json!(hook).to_string()),
                            ["//", ""],
                        ),
                    )],
                    None,
                )
            }
        };
        let skills = skills.unwrap_or_else(|| self.root.join(".agents")).join("skills");
        files.extend(SKILLS.map(|skill| {
            (
                skills.join(skill.name).join("SKILL.md"),
                Content::Whole(skill.text(&Default::default()), ["<!--", " -->"]),
            )
        }));
        files
    }

    fn hooks(&self, words: &[String]) -> Vec<(&'static str, Value)> {
        let line = shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default();
        let mut hooks = Vec::new();
        for (event, moment) in self.harness.events() {
            let timeout = match (self.harness, moment) {
                (Harness::Gemini, _) => HOOK_SECONDS * 1000,
                (Harness::Codex, Moment::End) => 3,
                _ => HOOK_SECONDS,
            };
            // Should termlink be uninstalled, the shell's own failure must not break a turn.
            hooks.push((event, json!({ "type": "command", "command": format!("{line} 2>/dev/null || true"), "timeout": timeout })));
            if self.harness == Harness::Claude && matches!(moment, Moment::Start | Moment::Stop) {
                let command = format!("{line} --wake");
                hooks.push((event, json!({ "type": "command", "command": command, "asyncRewake": true, "timeout": WAKE_SECONDS })));
            }
        }
        hooks
    }
}
