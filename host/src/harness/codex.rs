//! Codex CLI. It has command hooks, and its server or `codex queue` wakes it.
//!
//! A plain `codex` is only a window. One shared `codex app-server` runs the hooks, the MCP server
//! and the shell commands of all windows, and no hook runs before a window's first prompt.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};
use termlink_client::Result;
use termlink_client::files::IoContext;
use termlink_client::protocol::Hash;
use termlink_client::protocol::dialog::Reply;
use tokio::process::Command;
use toml_edit::DocumentMut;

use super::codex_server::{self, refused};
use super::dialog::{Dialog, Joined};
use super::headless::{Answer, Launch, Output, Turn, called, said, text};
use super::hooks::{Conversation, HookEvent, HookOutput, Moment, PERMISSION_REQUEST};
use super::settings::{
    Content, HOOK_SECONDS, JsonEntries, Problem, Scope, Setup, read_json, read_text,
};
use super::usage::{Spent, UsageLimit, tokens};
use super::{Adapter, Role};
use crate::sys::git;
use crate::sys::process::{Details, Process};
use crate::variables;

pub(super) struct Codex;

impl Adapter for Codex {
    fn oldest_version(&self) -> &'static str {
        "0.177.3"
    }

    fn config_dir(&self, home: &Path) -> PathBuf {
        variables::get(CONFIG_VARIABLE).map_or_else(|| home.join(".codex"), PathBuf::from)
    }

    fn config_variables(&self) -> &'static [&'static str] {
        &[CONFIG_VARIABLE]
    }

    fn setting_prefixes(&self) -> &'static [&'static str] {
        &["CODEX_", "OPENAI_"]
    }

    fn session_id_variable(&self) -> Option<&'static str> {
        Some("CODEX_THREAD_ID")
    }

    fn child_variables(&self) -> &'static [&'static str] {
        &["CODEX_CI", "CODEX_SESSION_ID", "CODEX_TOOL_CALL_ID"]
    }

    fn role(&self, process: &Process) -> Role {
        if process.has_argument(&["app-server"]) {
            Role::Server
        } else if process.has_argument(&["exec", "e", "review"]) {
            Role::Headless
        } else {
            Role::Interactive
        }
    }

    /// An editor starts a server of its own, which has no windows in a terminal.
    fn may_be_window(&self, process: &Process, server: &Process) -> bool {
        let other_uses = [
            "--no-daemon",
            "--remote",
            "queue",
            "login",
            "mcp",
            "sandbox",
        ];
        server.has_argument(&["--managed-daemon"])
            && self.role(process) == Role::Interactive
            && !process.has_argument(&other_uses)
    }

    /// A session's id is a version 7 UUID, which starts with the time in milliseconds.
    fn session_created(&self, id: &str) -> Option<SystemTime> {
        let millis = u64::from_str_radix(id.replace('-', "").get(..12)?, 16).ok()?;
        Some(UNIX_EPOCH + Duration::from_millis(millis))
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".codex/config.toml", ".codex/hooks.json", ".agents/skills"]
    }

    fn files(&self, setup: &Setup) -> Vec<(PathBuf, Content)> {
        // Codex asks for trust again whenever a hook's entry changes, so these must stay stable.
        let mut hooks = [
            "SessionStart",
            "UserPromptSubmit",
            "PostToolUse",
            "Stop",
            PERMISSION_REQUEST,
        ]
        .map(|event| setup.hook(event, HOOK_SECONDS))
        .to_vec();
        hooks.push(setup.hook("SessionEnd", SESSION_END_SECONDS));
        let hooks = JsonEntries {
            hooks,
            ..JsonEntries::default()
        };

        // Codex passes on only the variables that are named.
        let mut server = setup.server();
        server["env_vars"] = json!([&variables::passed_through()[..], &[CONFIG_VARIABLE]].concat());
        server["tool_timeout_sec"] = json!(TOOL_SECONDS);
        // Its models would otherwise have to search for the tools, and call them from a script,
        // which could drop mail that then counts as read.
        server["omit_tools_from"] = json!(["deferred", "code_mode"]);

        // A project has no personal settings file, so there the server tells what is approved.
        let mut approved = Vec::new();
        if setup.scope.global {
            approved = setup.approved_tools();
        }

        let dir = settings_dir(&setup.scope);
        vec![
            (dir.join("hooks.json"), Content::Json(hooks)),
            (
                dir.join("config.toml"),
                Content::Toml {
                    server,
                    approved,
                    tools: setup.tools,
                },
            ),
        ]
    }

    fn next_step(&self) -> &'static str {
        "Next: start codex, and trust this folder and the termlink hooks when it asks."
    }

    fn problem(&self, scope: &Scope) -> Option<Problem> {
        let user_file = self.config_dir(&scope.home).join("config.toml");
        let project_file = scope.project.join(".codex/config.toml");
        let read = |file: &Path| read_text(file).parse::<DocumentMut>().unwrap_or_default();

        let hooks_setting = |file: &Path| read(file).get("features")?.get("hooks")?.as_bool();
        if hooks_setting(&project_file).or(hooks_setting(&user_file)) == Some(false) {
            return Some(Problem {
                cause: "`features.hooks` is false in Codex's config.toml".to_owned(),
                fix: "Remove that setting.".to_owned(),
            });
        }

        let is_trusted = trusts_hooks(&read(&user_file), &settings_dir(scope).join("hooks.json"));
        (!is_trusted).then(|| Problem {
            cause: "Codex has not been told to trust the hooks as they are now".to_owned(),
            fix: "Start codex here, and trust them when it asks or in /hooks.".to_owned(),
        })
    }

    fn edited_files(&self, event: &HookEvent) -> Vec<PathBuf> {
        // A model may also run `apply_patch` in the shell.
        event.files_in_patch(&["apply_patch", "Bash"], "command")
    }

    fn moment(&self, event: &HookEvent) -> Option<Moment> {
        match event.hook_event_name.as_str() {
            "SessionStart" => Some(event.session_start()),
            "UserPromptSubmit" => Some(event.prompt_submitted()),
            "PostToolUse" => Some(Moment::Tool),
            "Stop" => Some(Moment::Stop),
            "SessionEnd" => event.session_end(&["clear"]),
            _ => None,
        }
    }

    /// Its screen is locked while this hook runs, so the hook only announces the dialog.
    fn dialog(&self, event: &HookEvent) -> Option<Dialog> {
        let tool = event
            .tool_name
            .as_deref()
            .filter(|_| event.hook_event_name == PERMISSION_REQUEST)?;
        Some(Dialog::for_call(tool, &event.tool_input))
    }

    fn dialog_output(&self, event: &HookEvent, reply: &Reply) -> Option<HookOutput> {
        Some(HookOutput::permission(event, reply))
    }

    fn join_dialog<'a>(
        &self,
        conversation: &'a Conversation,
        announced: Dialog,
    ) -> Option<BoxFuture<'a, Result<Joined>>> {
        let thread = conversation
            .id
            .as_deref()
            .filter(|_| conversation.is_in_server)?;
        Some(Box::pin(codex_server::join_dialog(
            conversation,
            thread,
            announced,
        )))
    }

    fn failure_of_turn(&self, conversation: &Conversation) -> Option<String> {
        let records = conversation.latest_records();
        let end = records.iter().find(|record| {
            [TURN_COMPLETE, TURN_ABORTED]
                .iter()
                .any(|end| record["payload"]["type"] == *end)
        })?;
        text(&end["payload"]["error"]["message"])
    }

    /// An API error fires no hook, but the transcript records the start and end of every turn.
    fn turn_has_ended(&self, conversation: &Conversation) -> bool {
        last_turn_event(conversation).is_some_and(|event| event != TURN_STARTED)
    }

    /// After Esc, Codex leaves its queue alone until the next prompt. Its server has no such rule.
    fn start_turn<'a>(
        &self,
        conversation: &'a Conversation,
        text: &'a str,
    ) -> Option<BoxFuture<'a, Result<()>>> {
        let thread = conversation.id.as_deref()?;
        if window_has_moved_on(conversation) {
            return None;
        }
        if conversation.is_in_server {
            return Some(Box::pin(codex_server::start_turn(
                conversation,
                thread,
                text,
            )));
        }
        if last_turn_event(conversation) == Some(TURN_ABORTED) {
            return None;
        }
        Some(Box::pin(queue(conversation, thread, text)))
    }

    /// Typing is also the only way before the first prompt, when the session's id is unknown.
    fn idle_prompt(&self) -> Option<&'static str> {
        Some("›")
    }

    fn session_of_call(&self, meta: &Map<String, Value>) -> Option<String> {
        text(&meta.get("x-codex-turn-metadata")?["session_id"])
    }

    /// It asks before a tool that changes something, unless that keeps to a closed world.
    fn approves_by_hints(&self) -> bool {
        true
    }

    fn ready_pattern(&self) -> &'static str {
        r"^\s*›(\s|$)"
    }

    fn headless(&self, turn: &Turn<'_>) -> Result<Launch> {
        let mut own = vec!["exec", "--json"];
        if !git::is_repository(turn.working_dir) {
            own.push("--skip-git-repo-check");
        }

        let mut launch = Launch::for_turn(turn, &own);
        if !turn.has_flag("--output-schema") {
            let file = turn
                .files_dir
                .join(format!("schema-{:08x}.json", rand::random::<u32>()));
            termlink_client::files::write(&file, crate::report::schema().to_string().as_bytes())?;
            launch.add(["--output-schema".as_ref(), file.as_path()]);
            launch.prompt_file = tempfile::TempPath::try_from_path(file).ok();
        }
        if let Some(session) = turn.session {
            launch.add(["resume", session]);
        }
        for image in turn.images {
            launch.add(["-i".as_ref(), image.as_path()]);
        }
        launch.add(["--", "-"]);
        Ok(launch)
    }

    fn progress(&self, event: &Value) -> Option<String> {
        let item = &event["item"];
        match (event["type"].as_str()?, item["type"].as_str()?) {
            ("item.completed", "agent_message") => said(&item["text"]),
            ("item.started", "command_execution") => called(&item["type"], &item["command"]),
            ("item.completed", "file_change") => called(&item["type"], &item["changes"]),
            ("item.started", "mcp_tool_call") => called(&item["tool"], &item["arguments"]),
            _ => None,
        }
    }

    fn spent(&self, event: &Value) -> Option<Spent> {
        let usage = || tokens(&event["usage"], &["/input_tokens"], &["/output_tokens"]);
        (event["type"] == "turn.completed").then(|| Spent::in_session(usage()))
    }

    fn usage_limit(&self, _output: &Output, error: &str) -> Option<UsageLimit> {
        UsageLimit::named_in(error).map(|_| UsageLimit {
            resets: super::usage::time_to_try_again(error, &jiff::ZonedDateTime::now()),
        })
    }

    fn answer(&self, output: &Output) -> Answer {
        let message = output
            .events
            .iter()
            .rfind(|event| event["item"]["type"] == "agent_message");
        let failure = output.last_of_type("turn.failed");

        Answer {
            text: message.and_then(|event| text(&event["item"]["text"])),
            session: output.first_text("thread_id"),
            finished: output.last_of_type("turn.completed").is_some(),
            error: failure.and_then(|event| text(&event["error"]["message"])),
            ..Answer::default()
        }
    }
}

fn settings_dir(scope: &Scope) -> PathBuf {
    scope.dir(Codex.config_dir(&scope.home), ".codex")
}

/// Whether the user's settings hold the present hash of each of termlink's hooks in `file`.
fn trusts_hooks(user_settings: &DocumentMut, file: &Path) -> bool {
    let states = user_settings
        .get("hooks")
        .and_then(|hooks| hooks.get("state")?.as_table_like());
    let trusted: Vec<_> = states
        .iter()
        .flat_map(|states| states.iter())
        .filter(|(key, _)| key.starts_with(&*file.to_string_lossy()))
        .filter_map(|(_, state)| state.get("trusted_hash")?.as_str())
        .collect();

    let settings = read_json(file);
    for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
        let groups = groups.as_array().into_iter().flatten();
        for handler in groups
            .filter_map(|group| group["hooks"].as_array())
            .flatten()
        {
            let is_ours = handler["command"].to_string().contains(" hook codex");
            if is_ours && !trusted.contains(&hook_hash(event, handler).as_str()) {
                return false;
            }
        }
    }
    true
}

/// Codex hashes a hook as compact JSON with sorted keys, and its event's name in snake case.
fn hook_hash(event: &str, handler: &Value) -> String {
    let mut name = String::new();
    for letter in event.chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }

    let hook = json!({
        "async": false,
        "command": handler["command"],
        "timeout": handler["timeout"],
        "type": "command",
    });
    let identity = json!({ "event_name": name, "hooks": [hook] }).to_string();
    format!("sha256:{}", Hash::of(&[identity.as_bytes()]))
}

/// Whether the window seems to have left this session for a new one, where a turn would run unseen.
///
/// `/new` fires no hook. But each window leaves a file in one folder for each session that it makes.
fn window_has_moved_on(conversation: &Conversation) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
    let sessions = conversation
        .config_dir
        .join("tui-thread-reference-capabilities");
    let (Some(newest_session), Some(last_active), Some(window)) = (
        modified(&sessions),
        conversation.transcript.as_deref().and_then(modified),
        Process::find(conversation.pid),
    ) else {
        return false;
    };
    if newest_session <= last_active {
        return false;
    }
    let ours = window.details();
    if !ours.had_input_since(newest_session) {
        return false;
    }

    // A window that has been opened since, with the same settings, accounts for the new session.
    let is_newer = |theirs: Details| {
        let agrees = |name: &str| theirs.environment.get(name) == ours.environment.get(name);
        let started = theirs.started.map(|started| started + START_TIME_ERROR);
        agrees("HOME") && agrees(CONFIG_VARIABLE) && started > Some(last_active)
    };
    let is_other_window = |other: &&Process| {
        other.program() == window.program()
            && other.anchor != window.anchor
            && Codex.role(other) == Role::Interactive
    };
    !Process::all()
        .iter()
        .filter(is_other_window)
        .any(|other| is_newer(other.details()))
}

/// The last record in the transcript that a turn has started or ended.
fn last_turn_event(conversation: &Conversation) -> Option<&'static str> {
    conversation.latest_records().iter().find_map(|record| {
        [TURN_STARTED, TURN_COMPLETE, TURN_ABORTED]
            .into_iter()
            .find(|event| record["payload"]["type"] == *event)
    })
}

async fn queue(conversation: &Conversation, thread: &str, text: &str) -> Result<()> {
    let mut command = Command::new("codex");
    command.args([
        "queue",
        &format!("--thread={thread}"),
        &format!("--message={text}"),
    ]);
    command
        .env(CONFIG_VARIABLE, &conversation.config_dir)
        .kill_on_drop(true);
    if conversation.dir.is_dir() {
        command.current_dir(&conversation.dir);
    }

    let output = command.output().await.at(Path::new("codex"))?;
    if output.status.success() {
        Ok(())
    } else {
        Err(refused(String::from_utf8_lossy(&output.stderr)))
    }
}

/// The system gives the start of a process up to this much too early.
const START_TIME_ERROR: Duration = Duration::from_secs(1);
const TURN_STARTED: &str = "task_started";
const TURN_COMPLETE: &str = "task_complete";
const TURN_ABORTED: &str = "turn_aborted";
const CONFIG_VARIABLE: &str = "CODEX_HOME";
/// The most that Codex allows this hook.
const SESSION_END_SECONDS: u64 = 3;
/// Well above the longest wait of a tool.
const TOOL_SECONDS: u64 = 120;
