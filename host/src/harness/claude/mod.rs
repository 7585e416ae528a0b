//! Claude Code. It has command hooks, and a background hook wakes it by exiting with status 2.

mod settings;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use termlink_client::Result;
use termlink_client::job::Usd;
use termlink_client::protocol::dialog::Reply;

use self::settings::{approvals, has_allow_rule, hooks, settings_dir, settings_files};
use super::dialog::{Dialog, Shows};
use super::headless::{Answer, Launch, Output, Turn, called, said, text};
use super::hooks::{Conversation, HookEvent, HookOutput, Moment, PERMISSION_REQUEST};
use super::settings::{Content, JsonEntries, ListItem, Problem, Scope, Setup, read_json};
use super::usage::{Spent, UsageLimit, cost, tokens};
use super::{Adapter, Role, Starter};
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

    fn setting_prefixes(&self) -> &'static [&'static str] {
        &["ANTHROPIC_", "CLAUDE_"]
    }

    fn session_id_variable(&self) -> Option<&'static str> {
        Some("CLAUDE_CODE_SESSION_ID")
    }

    fn child_variables(&self) -> &'static [&'static str] {
        &[
            CHILD_VARIABLE,
            "CLAUDE_CODE_CHILD_NOTES_DIR",
            "CLAUDE_CODE_CHILD_SESSION",
            "CLAUDE_CODE_ENTRYPOINT",
            "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
            "CLAUDE_CODE_MESSAGING_SOCKET",
            "CLAUDE_CODE_MESSAGING_TOKEN",
            ATTENDED_VARIABLE,
            "CLAUDE_ENV_FILE",
            PID_VARIABLE,
            PROJECT_VARIABLE,
        ]
    }

    /// Copilot CLI, VS Code and Cursor run Claude Code's hooks too. Variables alone cannot tell,
    /// since such a program may have inherited them from a Claude Code above it.
    fn recognize(&self, process: &Process, event: Option<&HookEvent>) -> Starter {
        let claude_pid = variables::get(PID_VARIABLE);
        let is_named_by_variable = claude_pid == Some(process.anchor.pid.to_string());
        if is_named_by_variable || process.program().starts_with("claude") {
            return Starter::Harness;
        }

        let has_foreign_event =
            event.is_some_and(|event| event.timestamp.is_some() || event.cursor_version.is_some());
        let imitates_claude =
            variables::get(PROJECT_VARIABLE).is_some() && variables::get(CHILD_VARIABLE).is_none();
        if has_foreign_event || imitates_claude || claude_pid.is_some() {
            Starter::Other
        } else {
            Starter::Unknown
        }
    }

    fn project_variable(&self) -> Option<&'static str> {
        Some(PROJECT_VARIABLE)
    }

    /// A headless run must get no background hook, since it waits for that before it exits. So
    /// does one that an editor drives over stdin, though it counts itself as attended.
    fn role(&self, process: &Process) -> Role {
        let is_unattended = variables::get(ATTENDED_VARIABLE).as_deref() == Some("0");
        let is_driven = process
            .arguments()
            .iter()
            .any(|word| word.starts_with("--input-format") || word.starts_with("--output-format"));
        if is_unattended || is_driven || process.has_argument(&["-p", "--print"]) {
            Role::Headless
        } else {
            Role::Interactive
        }
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[
            ".claude/settings.json",
            ".claude/settings.local.json",
            ".claude/skills",
            ".mcp.json",
        ]
    }

    fn files(&self, setup: &Setup) -> Vec<(PathBuf, Content)> {
        let scope = &setup.scope;
        let settings_file = settings_dir(scope).join("settings.json");
        let mut settings = JsonEntries {
            hooks: hooks(setup),
            ..JsonEntries::default()
        };
        // It would otherwise hide the tools behind a search, which costs a woken model a request.
        let mut server = setup.server();
        server["alwaysLoad"] = json!(true);
        let server = JsonEntries {
            server: Some(server),
            ..JsonEntries::default()
        };

        if scope.global {
            settings.list_items = approvals(setup);
            let dir = variables::get(CONFIG_VARIABLE).map_or(scope.home.clone(), PathBuf::from);
            return vec![
                (settings_file, Content::Json(settings)),
                (dir.join(".claude.json"), Content::Json(server)),
            ];
        }

        let personal = JsonEntries {
            list_items: approvals(setup),
            ..JsonEntries::default()
        };
        vec![
            (settings_file, Content::Json(settings)),
            (scope.project.join(".mcp.json"), Content::Json(server)),
            (scope.project.join(PERSONAL_FILE), Content::Json(personal)),
        ]
    }

    fn personal_file(&self, project: &Path) -> Option<PathBuf> {
        Some(project.join(PERSONAL_FILE))
    }

    fn former_approvals(&self, setup: &Setup) -> Vec<ListItem> {
        approvals(setup)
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
        let files = settings_files(&scope.project, &scope.home);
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

    /// In auto mode, which is its default, a model and not the user judges a call that no rule covers.
    fn demand_approval(&self, event: &HookEvent, process: &Process) -> Option<HookOutput> {
        let is_auto = event.permission_mode.as_deref() == Some("auto");
        if event.hook_event_name != BEFORE_TOOL || !is_auto {
            return None;
        }

        let is_approved = has_allow_rule(event.tool_name.as_deref()?, event, process);
        (!is_approved).then(|| HookOutput::ask_user(event, ASK_REASON))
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
        // `shell` means idle, with a shell command still running in the background.
        matches!(
            status(conversation)["status"].as_str(),
            Some("idle" | "shell")
        )
    }

    fn dialog(&self, event: &HookEvent) -> Option<Dialog> {
        match event
            .tool_name
            .as_deref()
            .filter(|_| event.hook_event_name == PERMISSION_REQUEST)?
        {
            "AskUserQuestion" => Some(Dialog::for_questions(&event.tool_input["questions"])),
            tool => Some(Dialog::for_call(tool, &event.tool_input)),
        }
    }

    fn dialog_output(&self, event: &HookEvent, reply: &Reply) -> Option<HookOutput> {
        Some(HookOutput::permission(event, reply))
    }

    /// After a Yes at the screen, the dialog's hook is left running.
    fn shows(&self, conversation: &Conversation) -> Shows {
        let status = status(conversation);
        match status["status"].as_str() {
            None => Shows::Unreadable,
            Some("waiting") => {
                Shows::DialogSince(status["statusUpdatedAt"].as_u64().unwrap_or_default())
            }
            Some(_) => Shows::NoDialog,
        }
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
        if !turn.has_flag("--json-schema") {
            launch.add(["--json-schema", &crate::report::schema().to_string()]);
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

    fn spent(&self, event: &Value) -> Option<Spent> {
        let input = [
            "/input_tokens",
            "/cache_creation_input_tokens",
            "/cache_read_input_tokens",
        ];
        (event["type"] == "result").then(|| Spent {
            in_run: tokens(&event["usage"], &input, &["/output_tokens"]),
            in_session: cost(&event["total_cost_usd"]),
        })
    }

    fn asking_arguments(&self, hook: &str) -> Option<Vec<String>> {
        let handler = json!({"type": "command", "command": hook, "timeout": WAKE_SECONDS});
        Some(vec![format!(
            "--settings={}",
            json!({"hooks": {PERMISSION_REQUEST: [{"hooks": [handler]}]}})
        )])
    }

    fn budget_arguments(&self, budget: Usd) -> Option<Vec<String>> {
        Some(vec![format!("--max-budget-usd={}", f64::from(budget))])
    }

    fn usage_limit(&self, output: &Output, _error: &str) -> Option<UsageLimit> {
        if output.last_of_type("assistant")?["error"] != "rate_limit" {
            return None;
        }
        let info = output
            .last_of_type("rate_limit_event")
            .map(|event| &event["rate_limit_info"]);
        let seconds = info
            .filter(|info| info["status"] == "rejected")
            .and_then(|info| info["resetsAt"].as_u64());
        Some(UsageLimit {
            resets: seconds.map(|seconds| seconds.saturating_mul(1000)),
        })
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

        // A model that ignores the schema is told so once, and then its last message is the result.
        let data = Some(&result["structured_output"]).filter(|data| data.is_object());
        let said = data.map(Value::to_string).or(text(&result["result"]));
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
                .filter_map(|denial| {
                    let tool = denial["tool_name"].as_str()?;
                    Some(Dialog::for_call(tool, &denial["tool_input"]).title)
                })
                .collect(),
            ..Answer::default()
        }
    }
}

fn status(conversation: &Conversation) -> Value {
    read_json(
        &conversation
            .config_dir
            .join(format!("sessions/{}.json", conversation.pid)),
    )
}

const PERSONAL_FILE: &str = ".claude/settings.local.json";
const BEFORE_TOOL: &str = "PreToolUse";
const ASK_REASON: &str =
    "This tool can send files or start jobs. `termlink setup claude --allow all` approves it.";
const CONFIG_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const CHILD_VARIABLE: &str = "CLAUDECODE";
const PID_VARIABLE: &str = "CLAUDE_PID";
const PROJECT_VARIABLE: &str = "CLAUDE_PROJECT_DIR";
/// Hooks get this as `0` under `claude -p`. It is not documented, so the scenario suite pins it.
const ATTENDED_VARIABLE: &str = "CLAUDE_CODE_SESSION_ATTENDED";
/// How long an idle Claude Code can be woken after its last turn.
const WAKE_SECONDS: u64 = 7 * 86_400;
