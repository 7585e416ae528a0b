//! Claude Code. It has command hooks, and a background hook wakes it by exiting with status 2.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use termlink_client::Result;

use super::headless::{Answer, Launch, Output, Turn, called, said, text};
use super::hooks::{Conversation, HookEvent, HookOutput, Moment};
use super::settings::{
    Allow, Content, HOOK_SECONDS, Hook, JsonEntries, ListItem, Problem, Scope, Setup, read_json,
};
use super::{Adapter, Role};
use crate::sys::process::Process;
use crate::variables;

pub(super) struct Claude;

impl Adapter for Claude {
    fn oldest_version(&self) -> &'static str {
        "2.1.358"
    }

    fn config_dir(&self, home: &Path) -> PathBuf {
        variables::get(CONFIG_VARIABLE).map_or_else(|| home.join(".claude"), PathBuf::from)
    }

    fn config_variables(&self) -> &'static [&'static str] {
        &[CONFIG_VARIABLE]
    }

    fn session_id_variable(&self) -> Option<&'static str> {
        Some("CLAUDE_CODE_SESSION_ID")
    }

    fn child_variables(&self) -> &'static [&'static str] {
        &[
            "CLAUDECODE",
            "CLAUDE_CODE_CHILD_NOTES_DIR",
            "CLAUDE_CODE_CHILD_SESSION",
            "CLAUDE_CODE_ENTRYPOINT",
            "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
            "CLAUDE_CODE_MESSAGING_SOCKET",
            "CLAUDE_CODE_MESSAGING_TOKEN",
            ATTENDED_VARIABLE,
            "CLAUDE_ENV_FILE",
            "CLAUDE_PID",
            "CLAUDE_PROJECT_DIR",
        ]
    }

    /// A headless run must get no background hook, since it does not exit while one runs.
    fn role(&self, process: &Process) -> Role {
        let is_unattended = variables::get(ATTENDED_VARIABLE).as_deref() == Some("0");
        if is_unattended || process.has_argument(&["-p", "--print"]) {
            Role::Headless
        } else {
            Role::Interactive
        }
    }

    fn files(&self, setup: &Setup) -> Vec<(PathBuf, Content)> {
        let scope = &setup.scope;
        let settings = JsonEntries {
            hooks: hooks(setup),
            server: None,
            list_items: approvals(setup),
        };
        let server = JsonEntries {
            server: Some(setup.server()),
            ..JsonEntries::default()
        };

        let servers_file = if scope.global {
            let dir = variables::get(CONFIG_VARIABLE).map_or(scope.home.clone(), PathBuf::from);
            dir.join(".claude.json")
        } else {
            scope.project.join(".mcp.json")
        };
        vec![
            (
                settings_dir(scope).join("settings.json"),
                Content::Json(settings),
            ),
            (servers_file, Content::Json(server)),
        ]
    }

    fn skills_dir(&self, scope: &Scope) -> PathBuf {
        settings_dir(scope).join("skills")
    }

    /// No wider rule is safe: `--as` would open another's inbox, `agent reply` can send a file,
    /// and `worker` can start a program.
    fn approved_commands(&self) -> &'static [&'static str] {
        &["termlink agent inbox"]
    }

    fn next_step(&self) -> &'static str {
        "Next: start claude, and trust this folder if it asks."
    }

    fn problem(&self, scope: &Scope) -> Option<Problem> {
        let files = [
            scope.project.join(".claude/settings.local.json"),
            scope.project.join(".claude/settings.json"),
            self.config_dir(&scope.home).join("settings.json"),
        ];
        for file in &files {
            let settings = read_json(file);
            let lists = [
                (
                    "disabledMcpjsonServers",
                    &settings["disabledMcpjsonServers"],
                    "termlink",
                ),
                (
                    "permissions.deny",
                    &settings["permissions"]["deny"],
                    "mcp__termlink",
                ),
                (
                    "permissions.deny",
                    &settings["permissions"]["deny"],
                    "mcp__termlink__inbox",
                ),
            ];
            for (key, list, entry) in lists {
                if list
                    .as_array()
                    .is_some_and(|list| list.contains(&json!(entry)))
                {
                    return Some(Problem {
                        cause: format!("`{key}` in {} blocks the mail tools", file.display()),
                        fix: format!("Remove `{entry}` from that list."),
                    });
                }
            }
        }

        // The first file that has the setting decides.
        let (file, disabled) = files
            .iter()
            .find_map(|file| Some((file, read_json(file)["disableAllHooks"].as_bool()?)))?;

        disabled.then(|| Problem {
            cause: format!(
                "`disableAllHooks` in {} turns the hooks off",
                file.display()
            ),
            fix: "Remove that setting.".to_owned(),
        })
    }

    fn edited_files(&self, event: &HookEvent) -> Vec<PathBuf> {
        let mut files = event.file_in(&["Edit", "MultiEdit", "Write"], "file_path");
        files.extend(event.file_in(&["NotebookEdit"], "notebook_path"));
        files
    }

    fn moment(&self, event: &HookEvent) -> Option<Moment> {
        // Wake-ups and finished background tasks come as prompts too.
        let prompt = event.prompt.as_deref().unwrap_or_default();
        let is_automatic = prompt.trim_start().starts_with("<task-notification>");

        match event.hook_event_name.as_str() {
            "SessionStart" => Some(event.session_start()),
            "UserPromptSubmit" if is_automatic => Some(Moment::Wake),
            "UserPromptSubmit" => Some(event.prompt_submitted()),
            "PostToolUse" => Some(Moment::Tool),
            "Stop" => Some(Moment::Stop),
            "StopFailure" => Some(Moment::Idle),
            "SessionEnd" => event.session_end(&["clear", "resume"]),
            _ => None,
        }
    }

    /// Context also extends a turn that is ending, and is not shown to the user as a problem.
    fn hook_output(&self, event: &HookEvent, _moment: Moment, text: String) -> HookOutput {
        HookOutput::context(event, text)
    }

    /// Esc fires no hook, but each process keeps its status in a file.
    fn turn_has_ended(&self, conversation: &Conversation) -> bool {
        let file = conversation
            .config_dir
            .join(format!("sessions/{}.json", conversation.pid));

        // `shell` means idle, with a shell command still running in the background.
        matches!(read_json(&file)["status"].as_str(), Some("idle" | "shell"))
    }

    fn ready_pattern(&self) -> &'static str {
        r"^[│ ]*[>❯](\s|\x{a0}|$)"
    }

    /// `--add-dir` would itself open a dialog. In a rule, an absolute path has a second slash.
    fn allow_reading(&self, dir: &Path, launch: &mut Launch) {
        launch.add([format!("--allowedTools=Read(/{}/**)", dir.display())]);
    }

    fn headless(&self, turn: &Turn<'_>) -> Result<Launch> {
        let mut launch =
            Launch::for_turn(turn, &["-p", "--output-format", "stream-json", "--verbose"]);
        if let Some(session) = turn.session {
            launch.add(["--resume", session]);
        }
        // It would read `@path` as a file to include, which a peer must not be able to ask for.
        if turn.prompt.contains('@') {
            launch
                .environment
                .push(("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1".to_owned()));
        }
        if turn.files_dir.is_dir() {
            launch.add(["--add-dir".as_ref(), turn.files_dir]);
        }
        Ok(launch)
    }

    fn progress(&self, event: &Value) -> Option<String> {
        if event["type"] != "assistant" {
            return None;
        }

        let parts = event["message"]["content"].as_array()?.iter();
        let line = |part: &Value| said(&part["text"]).or(called(&part["name"], &part["input"]));
        Some(parts.filter_map(line).collect())
    }

    fn answer(&self, output: &Output) -> Answer {
        let is_result = |event: &&Value| event["type"] == "result" || event.get("result").is_some();
        let session = output.first_text("session_id");
        let Some(result) = output.events.iter().rfind(is_result) else {
            return Answer {
                session,
                ..Answer::default()
            };
        };

        let said = text(&result["result"]);
        let failed = result["is_error"] == true;
        let denials = result["permission_denials"]
            .as_array()
            .into_iter()
            .flatten();
        Answer {
            error: said.clone().or(text(&result["subtype"])).filter(|_| failed),
            text: said,
            session,
            finished: true,
            denied_tools: denials
                .filter_map(|denial| text(&denial["tool_name"]))
                .collect(),
        }
    }
}

fn settings_dir(scope: &Scope) -> PathBuf {
    scope.dir(Claude.config_dir(&scope.home), ".claude")
}

fn hooks(setup: &Setup) -> Vec<Hook> {
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PostToolUse",
        "Stop",
        "StopFailure",
        "SessionEnd",
    ];
    let mut hooks = events.map(|event| setup.hook(event, HOOK_SECONDS)).to_vec();

    // A waiter starts with each turn too, since a turn that is cut off never gets to `Stop`.
    for event in ["SessionStart", "UserPromptSubmit", "Stop"] {
        let handler = json!({
            "type": "command",
            "command": setup.wake_line(),
            "asyncRewake": true,
            "rewakeMessage": "New mail:",
            "rewakeSummary": "termlink mail",
            "timeout": WAKE_SECONDS,
        });
        hooks.push(Hook {
            event,
            matcher: None,
            handler,
        });
    }
    hooks
}

fn approvals(setup: &Setup) -> Vec<ListItem> {
    if setup.allow == Allow::None {
        return Vec::new();
    }

    let rule = |text: &str| ListItem::new(&["permissions", "allow"], text);
    let tools = setup.allow.tools();
    let mut items: Vec<_> = tools
        .iter()
        .map(|tool| rule(&format!("mcp__termlink__{tool}")))
        .collect();

    for command in Claude.approved_commands() {
        items.push(rule(&format!("Bash({command})")));
    }
    if !setup.scope.global {
        items.push(ListItem::new(&["enabledMcpjsonServers"], "termlink"));
    }
    items
}

const CONFIG_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
/// Hooks get this as `0` under `claude -p`. It is not documented, so the scenario suite pins it.
const ATTENDED_VARIABLE: &str = "CLAUDE_CODE_SESSION_ATTENDED";
/// How long an idle Claude Code can be woken after its last turn.
const WAKE_SECONDS: u64 = 7 * 86_400;
