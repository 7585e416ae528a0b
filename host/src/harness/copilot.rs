//! GitHub Copilot CLI. It has command hooks, but only an experimental extension could start a
//! turn, so tmux wakes it.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};
use termlink_client::Result;
use termlink_client::job::Usage;
use termlink_client::protocol::dialog::{Reply, WaitKind};

use super::dialog::Dialog;
use super::headless::{Answer, Launch, Output, Turn, called, said, text};
use super::hooks::{
    Conversation, HookEvent, HookOutput, Moment, PERMISSION_REQUEST, files_named_by, latest_records,
};
use super::settings::{Content, HOOK_SECONDS, JsonEntries, Problem, Scope, Setup, read_json};
use super::usage::{Spent, UsageLimit, tokens};
use super::{Adapter, Role, Starter};
use crate::sys::process::Process;
use crate::variables;

pub(super) struct Copilot;

impl Adapter for Copilot {
    fn oldest_version(&self) -> &'static str {
        "1.0.102"
    }

    fn config_dir(&self, home: &Path) -> PathBuf {
        variables::get(CONFIG_VARIABLE).map_or_else(|| home.join(".copilot"), PathBuf::from)
    }

    fn config_variables(&self) -> &'static [&'static str] {
        &[CONFIG_VARIABLE]
    }

    fn setting_prefixes(&self) -> &'static [&'static str] {
        &["COPILOT_", "GITHUB_COPILOT_", "GH_"]
    }

    fn session_id_variable(&self) -> Option<&'static str> {
        Some("COPILOT_AGENT_SESSION_ID")
    }

    fn child_variables(&self) -> &'static [&'static str] {
        &["COPILOT_CLI", PROJECT_VARIABLE]
    }

    /// VS Code runs the same hooks, and other programs read the same list of servers.
    fn recognize(&self, process: &Process, _event: Option<&HookEvent>) -> Starter {
        if process.program().starts_with("copilot") {
            Starter::Harness
        } else {
            Starter::Other
        }
    }

    fn project_variable(&self) -> Option<&'static str> {
        Some(PROJECT_VARIABLE)
    }

    /// A run that gets its prompt on stdin is headless too, but then never shows an idle prompt.
    fn role(&self, process: &Process) -> Role {
        if has_flag(process, &["-p", "--prompt", "--output-format", "--acp"]) {
            Role::Headless
        } else {
            Role::Interactive
        }
    }

    fn files(&self, setup: &Setup) -> Vec<(PathBuf, Content)> {
        // Events that are named in this way mostly come in the same form as Claude Code's.
        let events = [
            "SessionStart",
            "UserPromptSubmit",
            PERMISSION_REQUEST,
            "PostToolUse",
            "Stop",
            "Notification",
        ];
        let hooks = JsonEntries {
            hooks: events.map(|event| setup.hook(event, HOOK_SECONDS)).to_vec(),
            ..JsonEntries::default()
        };

        // It would otherwise hide the tools behind a search, once it has many.
        let mut server = setup.server();
        server["deferTools"] = json!("never");
        let server = JsonEntries {
            server: Some(server),
            ..JsonEntries::default()
        };

        let scope = &setup.scope;
        let dir = scope.dir(self.config_dir(&scope.home), ".github");
        let servers_file = if scope.global {
            "mcp-config.json"
        } else {
            "mcp.json"
        };
        vec![
            (dir.join("hooks/termlink.json"), Content::Json(hooks)),
            (dir.join(servers_file), Content::Json(server)),
        ]
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[
            ".github/hooks",
            ".github/mcp.json",
            ".github/copilot",
            ".agents/skills",
        ]
    }

    fn next_step(&self) -> &'static str {
        "Next: start copilot, and trust this folder for future sessions. Mail wakes it only if it runs in tmux."
    }

    fn problem(&self, scope: &Scope) -> Option<Problem> {
        let user_dir = self.config_dir(&scope.home);
        let files = [
            scope.project.join(".github/copilot/settings.local.json"),
            scope.project.join(".github/copilot/settings.json"),
            user_dir.join("settings.json"),
        ];

        // The first file that has the setting decides.
        let disabled = files
            .iter()
            .find_map(|file| Some((file, read_json(file)["disableAllHooks"].as_bool()?)));
        if let Some((file, true)) = disabled {
            return Some(Problem {
                cause: format!(
                    "`disableAllHooks` in {} turns the hooks off",
                    file.display()
                ),
                fix: "Remove that setting.".to_owned(),
            });
        }

        (!scope.global && !is_trusted(&scope.project, &user_dir)).then(|| Problem {
            cause: "Copilot CLI does not trust this folder, so it ignores its settings".to_owned(),
            fix: "Start copilot in that folder once, and trust it for future sessions.".to_owned(),
        })
    }

    /// A hook's approval would outweigh `--deny-tool`, so a tool that is named there gets none.
    fn seeks_approval(&self, event: &HookEvent, process: &Process) -> bool {
        let Some(tool) = event.termlink_tool() else {
            return false;
        };

        let rules = ["termlink", "termlink(*)", &format!("termlink({tool})")];
        let arguments = process.arguments().iter();
        let mut words = arguments.flat_map(|argument| argument.split(['=', ',', ' ']));
        let may_be_denied =
            has_flag(process, &["--deny-tool"]) && words.any(|word| rules.contains(&word));
        event.hook_event_name == "permissionRequest" && !may_be_denied
    }

    /// A session starts only with its first prompt. Its end looks the same after `/clear` as after
    /// `/quit`, so the agent ends with the process.
    fn moment(&self, event: &HookEvent) -> Option<Moment> {
        // A resumed session drops what this hook says, so the prompt's hook must tell of mail.
        let is_resumed = event.source.as_deref() == Some("resume");

        match event.hook_event_name.as_str() {
            "SessionStart" if !is_resumed => Some(Moment::NewContext),
            "UserPromptSubmit" => Some(event.prompt_submitted()),
            "PostToolUse" => Some(Moment::Tool),
            "Stop" => Some(Moment::Stop),
            _ => None,
        }
    }

    fn edited_files(&self, event: &HookEvent) -> Vec<PathBuf> {
        let mut files = event.file_in(&["Write", "Edit"], "path");
        // The input of `apply_patch` is the patch itself.
        files.extend(files_named_by(
            event.tool_input.as_str().unwrap_or_default(),
        ));
        files
    }

    /// The transcript lags behind, and has the whole turn only once it names this very hook.
    fn last_words(&self, event: &HookEvent) -> Option<String> {
        let transcript = event.transcript_path.as_ref()?;
        for _ in 0..TRANSCRIPT_LOOKS {
            let records = latest_records(transcript);
            let hook = last_own(records.iter(), "hook.start");
            if hook.is_some_and(|hook| hook["data"]["hookType"] == "agentStop") {
                return text(&last_own(records.iter(), "assistant.message")?["data"]["content"]);
            }
            std::thread::sleep(TRANSCRIPT_PAUSE);
        }
        None
    }

    fn hook_output(&self, _event: &HookEvent, moment: Moment, text: String) -> HookOutput {
        if moment == Moment::Stop {
            HookOutput::continue_turn(text)
        } else {
            HookOutput::Own(json!({"additionalContext": text}))
        }
    }

    /// Neither Esc nor an error fires a hook that ends the turn, but each leaves a record.
    fn turn_has_ended(&self, conversation: &Conversation) -> bool {
        early_end(conversation).is_some()
    }

    fn failure_of_turn(&self, conversation: &Conversation) -> Option<String> {
        text(&early_end(conversation)?["data"]["message"])
    }

    fn idle_prompt(&self) -> Option<&'static str> {
        Some("❯ *")
    }

    /// Its screen would be locked while a hook waited for an answer, so its person only learns of it.
    fn dialog(&self, event: &HookEvent) -> Option<Dialog> {
        let kind = match event.notification_type.as_deref()? {
            "permission_prompt" => WaitKind::Approval,
            "elicitation_dialog" => WaitKind::Question,
            _ => return None,
        };
        let message = event.message.as_deref()?;
        Some(Dialog::new(kind, message, message.to_owned()))
    }

    fn dialog_output(&self, event: &HookEvent, reply: &Reply) -> Option<HookOutput> {
        let approves = event.termlink_tool().is_some() && matches!(reply, Reply::Allow);
        approves.then(|| HookOutput::Own(json!({"behavior": "allow"})))
    }

    fn ready_pattern(&self) -> &'static str {
        "/ commands"
    }

    fn allow_reading(&self, dir: &Path, launch: &mut Launch) {
        launch.add(["--add-dir".as_ref(), dir]);
    }

    fn headless(&self, turn: &Turn<'_>) -> Result<Launch> {
        let mut launch = Launch::for_turn(turn, &["--output-format", "json"]);
        if let Some(session) = turn.session {
            launch.add([format!("--resume={session}")]);
        }
        for image in turn.images {
            launch.add(["--attachment".as_ref(), image.as_path()]);
        }
        if turn.files_dir.is_dir() {
            self.allow_reading(turn.files_dir, &mut launch);
        }
        Ok(launch)
    }

    fn progress(&self, event: &Value) -> Option<String> {
        let data = &event["data"];
        match event["type"].as_str()? {
            "assistant.message" if data["content"] != "" => said(&data["content"]),
            "tool.execution_start" => called(&data["toolName"], &data["arguments"]),
            _ => None,
        }
    }

    /// Its output counts no tokens, but its transcript does.
    fn spent(&self, event: &Value) -> Option<Spent> {
        if event["type"] != "result" {
            return None;
        }
        let user_dir = self.config_dir(&std::env::home_dir()?);
        let file = File::open(transcript(&user_dir, event["sessionId"].as_str()?)).ok()?;

        let mut total = Usage::default();
        for line in BufReader::new(file).lines().map_while(std::io::Result::ok) {
            if line.starts_with(r#"{"type":"session.usage_record""#) {
                let record: Value = serde_json::from_str(&line).unwrap_or_default();
                let figures = &record["data"]["usage"];
                total = total + tokens(figures, &["/inputTokens"], &["/outputTokens"]);
            }
        }
        Some(Spent::in_session(total))
    }

    fn usage_limit(&self, output: &Output, error: &str) -> Option<UsageLimit> {
        let status = &output.last_of_type("session.error")?["data"]["statusCode"];
        UsageLimit::named_in(&format!("{status} {error}"))
    }

    fn answer(&self, output: &Output) -> Answer {
        let last_own = |kind| last_own(output.events.iter().rev(), kind);
        let result = output.last_of_type("result");
        let has_failed = result.is_none_or(|result| result["exitCode"] != 0);

        Answer {
            text: last_own("assistant.message").and_then(|event| text(&event["data"]["content"])),
            session: result.and_then(|result| text(&result["sessionId"])),
            finished: result.is_some(),
            error: last_own("session.error")
                .filter(|_| has_failed)
                .and_then(|event| text(&event["data"]["message"])),
            ..Answer::default()
        }
    }
}

fn has_flag(process: &Process, any_of: &[&str]) -> bool {
    let arguments = process.arguments().iter();
    let mut names = arguments.filter_map(|argument| argument.split('=').next());
    names.any(|name| any_of.contains(&name))
}

/// Only the event that ends a turn names this file.
fn transcript(user_dir: &Path, session: &str) -> PathBuf {
    user_dir.join(format!("session-state/{session}/events.jsonl"))
}

/// The record of the Esc, the error or the `/clear` that has cut the last turn short.
fn early_end(conversation: &Conversation) -> Option<Value> {
    let file = transcript(&conversation.config_dir, conversation.id.as_ref()?);
    for record in latest_records(&file) {
        match record["type"].as_str() {
            _ if is_subagents(&record) => {}
            Some("abort" | "session.error" | "session.shutdown") => return Some(record),
            Some("session.resume" | "user.message" | "assistant.turn_start") => return None,
            _ if record["data"]["hookType"] == "userPromptSubmitted" => return None,
            _ => {}
        }
    }
    None
}

/// The main agent's last event of a type.
fn last_own<'a>(
    mut newest_first: impl Iterator<Item = &'a Value>,
    kind: &str,
) -> Option<&'a Value> {
    newest_first.find(|event| event["type"] == kind && !is_subagents(event))
}

fn is_subagents(event: &Value) -> bool {
    event["agentId"].is_string()
}

fn is_trusted(project: &Path, user_dir: &Path) -> bool {
    let config = read_json(&user_dir.join("config.json"));
    let folders = config["trustedFolders"].as_array().into_iter().flatten();
    let mut folders = folders.filter_map(Value::as_str);

    folders.any(|folder| project.starts_with(folder))
        || variables::get("COPILOT_ALLOW_ALL").as_deref() == Some("true")
}

const CONFIG_VARIABLE: &str = "COPILOT_HOME";
const PROJECT_VARIABLE: &str = "COPILOT_PROJECT_DIR";
// Together these stay well within a hook's time.
const TRANSCRIPT_LOOKS: u32 = 10;
const TRANSCRIPT_PAUSE: Duration = Duration::from_millis(25);
