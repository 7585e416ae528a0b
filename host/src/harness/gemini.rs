//! Gemini CLI. It has command hooks, but nothing that starts a turn, so only tmux can wake it.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use tempfile::TempPath;
use termlink_client::{Result, files};

use super::dialog::Dialog;
use super::headless::{Answer, Launch, Output, Turn, called, text};
use super::hooks::{Conversation, HookEvent, Moment};
use super::routine::OWNERS_ACTIONS;
use super::settings::{
    Allow, Content, HOOK_SECONDS, Hook, JsonEntries, ListItem, Problem, Scope, Setup, read_json,
};
use super::usage::{Spent, tokens};
use super::{Adapter, Role};
use crate::sys::process::Process;
use crate::variables;

pub(super) struct Gemini;

impl Adapter for Gemini {
    fn oldest_version(&self) -> &'static str {
        "0.72.0"
    }

    fn config_dir(&self, home: &Path) -> PathBuf {
        variables::get(HOME_VARIABLE)
            .map_or(home.to_owned(), PathBuf::from)
            .join(".gemini")
    }

    fn config_variables(&self) -> &'static [&'static str] {
        &[HOME_VARIABLE]
    }

    fn setting_prefixes(&self) -> &'static [&'static str] {
        &["GEMINI_", "GOOGLE_"]
    }

    fn child_variables(&self) -> &'static [&'static str] {
        &["GEMINI_CLI", "GEMINI_CLI_NO_RELAUNCH", "GEMINI_SESSION_ID"]
    }

    /// A run that gets its prompt on stdin is headless too, but then never shows an idle prompt.
    fn role(&self, process: &Process) -> Role {
        if process.has_argument(&["-p", "--prompt", "-o", "--output-format"]) {
            Role::Headless
        } else {
            Role::Interactive
        }
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[
            ".gemini/settings.json",
            ".gemini/termlink.local.toml",
            ".agents/skills",
        ]
    }

    fn files(&self, setup: &Setup) -> Vec<(PathBuf, Content)> {
        let timeout = HOOK_SECONDS * 1000;
        let mut hooks = [
            "SessionStart",
            "BeforeAgent",
            "AfterTool",
            "AfterAgent",
            "SessionEnd",
            "Notification",
        ]
        .map(|event| setup.hook(event, timeout))
        .to_vec();
        hooks.push(Hook {
            matcher: Some(SUBAGENT_TOOL.to_owned()),
            ..setup.hook("BeforeTool", timeout)
        });

        // Gemini loads a project's policy only from this list, and then no longer loads the user's
        // own unless that is listed too. A list in `tools.allowed` would hide the user's.
        let mut list_items = Vec::new();
        if !setup.scope.global {
            for path in [USER_POLICIES, PERSONAL_FILE] {
                list_items.push(ListItem::new(&["policyPaths"], path));
            }
        }

        // Where `GITHUB_SHA` is set, Gemini passes on only the variables that are listed.
        for name in variables::passed_through() {
            let path = &["security", "environmentVariableRedaction", "allowed"];
            list_items.push(ListItem::new(path, name));
        }

        let entries = JsonEntries {
            hooks,
            server: Some(setup.server()),
            list_items,
        };
        let dir = setup
            .scope
            .dir(self.config_dir(&setup.scope.home), ".gemini");
        let policy_file = if setup.scope.global {
            dir.join("policies/termlink.toml")
        } else {
            setup.scope.project.join(PERSONAL_FILE)
        };
        vec![
            (dir.join("settings.json"), Content::Json(entries)),
            (policy_file, policy(setup)),
        ]
    }

    fn personal_file(&self, project: &Path) -> Option<PathBuf> {
        Some(project.join(PERSONAL_FILE))
    }

    fn former_approvals(&self, setup: &Setup) -> Vec<ListItem> {
        let item = |tool| ListItem::new(&["tools", "allowed"], format!("mcp_termlink_{tool}"));
        setup.approved_tools().into_iter().map(item).collect()
    }

    fn skills_dir(&self, scope: &Scope) -> PathBuf {
        let home = variables::get(HOME_VARIABLE).filter(|_| scope.global);
        home.map_or(scope.root().to_owned(), PathBuf::from)
            .join(".agents/skills")
    }

    fn next_step(&self) -> &'static str {
        "Next: start gemini, and trust this folder. Mail wakes it only if it runs in tmux."
    }

    fn problem(&self, scope: &Scope) -> Option<Problem> {
        let user_dir = self.config_dir(&scope.home);
        let files = [
            scope.project.join(".gemini/settings.json"),
            user_dir.join("settings.json"),
        ];

        // The first file that has the setting decides.
        let enabled = files
            .iter()
            .find_map(|file| Some((file, read_json(file)["hooksConfig"]["enabled"].as_bool()?)));
        if let Some((file, false)) = enabled {
            return Some(Problem {
                cause: format!("`hooksConfig.enabled` is false in {}", file.display()),
                fix: "Remove that setting.".to_owned(),
            });
        }

        (!scope.global && !is_trusted(&scope.project, &user_dir)).then(|| Problem {
            cause: "Gemini CLI does not trust this folder, so it ignores its settings".to_owned(),
            fix: TRUST_FIX.to_owned(),
        })
    }

    fn edited_files(&self, event: &HookEvent) -> Vec<PathBuf> {
        event.file_in(&["write_file", "replace"], "file_path")
    }

    fn moment(&self, event: &HookEvent) -> Option<Moment> {
        // A subagent's events carry no mark, so the call that runs it is watched.
        let runs_subagent = event.tool_name.as_deref() == Some(SUBAGENT_TOOL);

        match event.hook_event_name.as_str() {
            "SessionStart" => Some(event.session_start()),
            "BeforeAgent" => Some(event.prompt_submitted()),
            "BeforeTool" if runs_subagent => Some(Moment::SubagentStart),
            "AfterTool" if runs_subagent => Some(Moment::SubagentEnd),
            "AfterTool" => Some(Moment::Tool),
            "AfterAgent" => Some(Moment::Stop),
            "SessionEnd" => event.session_end(&["clear"]),
            _ => None,
        }
    }

    /// No hook can answer it, so its person only learns of it.
    fn dialog(&self, event: &HookEvent) -> Option<Dialog> {
        let asks = event.notification_type.as_deref() == Some("ToolPermission");
        asks.then(|| {
            Dialog::for_call(
                event.details["title"].as_str().unwrap_or("A tool call"),
                &event.details,
            )
        })
    }

    /// Esc fires no hook, but leaves a line in the transcript.
    fn turn_has_ended(&self, conversation: &Conversation) -> bool {
        let records = conversation.latest_records();
        let last_message = records.iter().find(|record| record.get("type").is_some());
        last_message.is_some_and(|message| message["content"] == "Request cancelled.")
    }

    /// In vim's normal mode keys are commands, so only the insert mode counts.
    fn idle_prompt(&self) -> Option<&'static str> {
        Some(r"[│ ]*[>*] +(Type your message or @path/to/file|Press 'Esc' for NORMAL mode\.)[│ ]*")
    }

    fn own_tool_arguments(&self) -> &'static [&'static str] {
        &["wait_for_previous"]
    }

    fn ready_pattern(&self) -> &'static str {
        "Type your message|Press 'Esc' for NORMAL mode"
    }

    fn allow_reading(&self, dir: &Path, launch: &mut Launch) {
        launch.add(["--include-directories".as_ref(), dir]);
    }

    /// Gemini asks whether to trust each added folder. So this one session gets a copy of the
    /// user's trusted folders with `dir` among them, and the user's own file stays as it is.
    fn allow_reading_in_window(&self, dir: &Path, launch: &mut Launch) -> Result<()> {
        let user_dir = self.config_dir(&std::env::home_dir().unwrap_or_default());
        let mut rules = trusted_folders(&user_dir);
        rules.insert(dir.display().to_string(), "TRUST_FOLDER".into());

        // The copy is beside `dir`, since the agent may write to what is inside.
        let copy = dir.with_extension("trusted-folders.json");
        files::write_json(&copy, &rules)?;
        let path = copy.display().to_string();
        launch.environment.push((TRUST_FILE_VARIABLE, path));

        self.allow_reading(dir, launch);
        Ok(())
    }

    /// Gemini includes no image from outside the project, so the model reads those with a tool.
    fn headless(&self, turn: &Turn<'_>) -> Result<Launch> {
        let mut launch = Launch::for_turn(turn, &["--output-format", "stream-json"]);
        pass_prompt(turn, &mut launch)?;

        if let Some(session) = turn.session {
            launch.add(["--resume", session]);
        }
        if turn.files_dir.is_dir() {
            self.allow_reading(turn.files_dir, &mut launch);
        }
        Ok(launch)
    }

    fn progress(&self, event: &Value) -> Option<String> {
        match event["type"].as_str()? {
            // The model's text comes in pieces.
            "message" if event["role"] == "assistant" => text(&event["content"]),
            "tool_use" => Some(format!(
                "\n{}",
                called(&event["tool_name"], &event["parameters"])?
            )),
            _ => None,
        }
    }

    fn spent(&self, event: &Value) -> Option<Spent> {
        let usage = || tokens(&event["stats"], &["/input_tokens"], &["/output_tokens"]);
        (event["type"] == "result").then(|| Spent::in_run(usage()))
    }

    fn answer(&self, output: &Output) -> Answer {
        let error = if output.exit_code == Some(UNTRUSTED_FOLDER_EXIT) {
            Some(format!(
                "Gemini CLI does not trust the job's folder. {TRUST_FIX}"
            ))
        } else {
            output
                .events
                .iter()
                .find_map(|event| text(&event["error"]["message"]))
        };

        let response = output
            .first_text("response")
            .or_else(|| last_message(output));
        Answer {
            finished: response.is_some(),
            text: response,
            session: output.first_text("session_id"),
            error,
            ..Answer::default()
        }
    }
}

/// The text since the last tool call, once a stream of events has ended.
fn last_message(output: &Output) -> Option<String> {
    output.last_of_type("result")?;

    let is_tool = |event: &Value| event["type"] == "tool_use" || event["type"] == "tool_result";
    let events = output.events.rsplit(is_tool).next()?.iter();
    let pieces = events.filter(|event| event["role"] == "assistant");
    Some(pieces.filter_map(|piece| text(&piece["content"])).collect())
}

/// The approvals. The priority is low, so that the user's own rules win.
fn policy(setup: &Setup) -> Content {
    // With `mcpName` and a short name, Gemini warns that `job` and `log` are misspellings of `glob`.
    let rule = |tool: &str, arguments: Option<&str>, decision: &str, priority: u8| {
        let condition = arguments.map(|pattern| format!("argsPattern = '{pattern}'\n"));
        format!(
            "[[rule]]\ntoolName = \"mcp_termlink_{tool}\"\n{}\
             decision = \"{decision}\"\npriority = {priority}\n\n",
            condition.unwrap_or_default()
        )
    };

    let mut text = String::new();
    for tool in setup.approved_tools() {
        text += &rule(tool, None, "allow", 1);
    }
    if setup.allow == Allow::Reading {
        let owners_action = format!("\"action\":\"({})\"", OWNERS_ACTIONS.join("|"));
        text += &rule("job", Some(&owners_action), "allow", 1);
        text += &rule("job", Some("\"attach\":"), "ask_user", 2);
    }

    Content::Whole {
        text,
        comment: ["#", ""],
    }
}

fn is_trusted(project: &Path, user_dir: &Path) -> bool {
    let settings = read_json(&user_dir.join("settings.json"));
    let trusts_all = settings["security"]["folderTrust"]["enabled"] == false
        || variables::get("GEMINI_CLI_TRUST_WORKSPACE").as_deref() == Some("true");
    if trusts_all {
        return true;
    }

    let rules = trusted_folders(user_dir);
    let covering = rules.iter().filter(|(folder, level)| {
        let folder = Path::new(folder);
        match level.as_str() {
            Some("TRUST_PARENT") => project.starts_with(folder.parent().unwrap_or(folder)),
            _ => project.starts_with(folder),
        }
    });

    // The rule with the longest path decides.
    let deciding = covering.max_by_key(|(folder, _)| folder.len());
    deciding.is_some_and(|(_, level)| *level == "TRUST_FOLDER" || *level == "TRUST_PARENT")
}

/// The user's decisions on which folders to trust, by path.
fn trusted_folders(user_dir: &Path) -> Map<String, Value> {
    let file = match variables::get(TRUST_FILE_VARIABLE) {
        Some(path) => PathBuf::from(path),
        None => user_dir.join("trustedFolders.json"),
    };
    read_json(&file).as_object().cloned().unwrap_or_default()
}

/// Passes the prompt in a form that reaches the model as it was written.
///
/// Gemini reads `@path` as a file to include, which a peer must not be able to ask for, and it
/// leaves the backslash in an escaped `\@`. It does neither inside a file that it includes.
fn pass_prompt(turn: &Turn<'_>, launch: &mut Launch) -> Result<()> {
    let text = &turn.prompt;
    if !text.contains('@') {
        return Ok(());
    }

    let fits = text.lines().count() <= INCLUDED_LINES
        && text.lines().all(|line| line.len() <= INCLUDED_LINE_LENGTH);
    if !fits {
        let escaped = text.replace('@', "\\@");
        launch.stdin = format!("A backslash was put before each at sign below.\n\n{escaped}");
        return Ok(());
    }

    let file = turn
        .files_dir
        .join(format!("prompt-{:08x}.md", rand::random::<u32>()));
    files::write(&file, text.as_bytes())?;

    let path = file.display().to_string().replace(' ', "\\ ");
    launch.stdin = format!("Your instructions are in this file. Carry them out.\n@{path}\n");
    launch.prompt_file = TempPath::try_from_path(file).ok();
    Ok(())
}

const PERSONAL_FILE: &str = ".gemini/termlink.local.toml";
const USER_POLICIES: &str = "~/.gemini/policies";
/// Stands in for the user's home directory.
const HOME_VARIABLE: &str = "GEMINI_CLI_HOME";
const TRUST_FILE_VARIABLE: &str = "GEMINI_CLI_TRUSTED_FOLDERS_PATH";
const SUBAGENT_TOOL: &str = "invoke_agent";
const UNTRUSTED_FOLDER_EXIT: i32 = 55;
const TRUST_FIX: &str = "Start gemini in that folder once, and trust it.";
// Gemini cuts an included file to these.
const INCLUDED_LINES: usize = 2000;
const INCLUDED_LINE_LENGTH: usize = 2000;
