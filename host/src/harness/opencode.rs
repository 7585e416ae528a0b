//! OpenCode. It has no command hooks, so the plugin in `opencode.ts` passes its events on and
//! wakes it.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use termlink_client::Result;
use termlink_client::job::Usd;
use termlink_client::protocol::dialog::Reply;

use super::dialog::Dialog;
use super::headless::{Answer, Launch, Output, Turn, called, said, text};
use super::hooks::HookOutput;
use super::hooks::{HookEvent, Moment};
use super::settings::{Content, Setup};
use super::usage::{Spent, UsageLimit, cost, tokens};
use super::{Adapter, Role};
use crate::sys::process::Process;
use crate::variables;

pub(super) struct OpenCode;

impl Adapter for OpenCode {
    fn oldest_version(&self) -> &'static str {
        "1.19.5"
    }

    fn config_dir(&self, home: &Path) -> PathBuf {
        let base = variables::get(CONFIG_VARIABLE).map_or(home.join(".config"), PathBuf::from);
        base.join("opencode")
    }

    fn config_variables(&self) -> &'static [&'static str] {
        &[CONFIG_VARIABLE, "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR"]
    }

    fn setting_prefixes(&self) -> &'static [&'static str] {
        &[
            "OPENCODE_",
            "ANTHROPIC_",
            "GEMINI_",
            "GOOGLE_",
            "OPENAI_",
            "OPENROUTER_",
        ]
    }

    fn child_variables(&self) -> &'static [&'static str] {
        &["OPENCODE", "OPENCODE_PID"]
    }

    fn role(&self, process: &Process) -> Role {
        if process.has_argument(&["run", "acp"]) {
            Role::Headless
        } else {
            Role::Interactive
        }
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".opencode/plugins", "opencode.json", ".agents/skills"]
    }

    fn files(&self, setup: &Setup) -> Vec<(PathBuf, Content)> {
        let dir = setup
            .scope
            .dir(self.config_dir(&setup.scope.home), ".opencode");
        vec![(
            dir.join("plugins/termlink.ts"),
            setup.extension(include_str!("opencode.ts")),
        )]
    }

    fn next_step(&self) -> &'static str {
        "Next: start opencode."
    }

    fn edited_files(&self, event: &HookEvent) -> Vec<PathBuf> {
        let mut files = event.file_in(&["edit", "multiedit", "write"], "filePath");
        files.extend(event.files_in_patch(&["apply_patch", "patch"], "patchText"));
        files
    }

    fn dialog(&self, event: &HookEvent) -> Option<Dialog> {
        match event.hook_event_name.as_str() {
            "question.asked" => Some(Dialog::for_questions(&event.tool_input["questions"])),
            "permission.asked" => Some(Dialog::for_call(
                event.tool_name.as_deref()?,
                &event.tool_input,
            )),
            _ => None,
        }
    }

    /// The plugin reads the same answer as Claude Code.
    fn dialog_output(&self, event: &HookEvent, reply: &Reply) -> Option<HookOutput> {
        Some(HookOutput::permission(event, reply))
    }

    fn confirms_answers(&self) -> bool {
        true
    }

    fn moment(&self, event: &HookEvent) -> Option<Moment> {
        match event.hook_event_name.as_str() {
            "session.created" => Some(Moment::NewContext),
            "chat.message" => Some(event.prompt_submitted()),
            "tool.execute.after" => Some(Moment::Tool),
            "session.idle" => Some(Moment::Stop),
            // The program starts long before its first session does.
            "start" | "session.error" => Some(Moment::Idle),
            _ => None,
        }
    }

    fn ready_pattern(&self) -> &'static str {
        r"Ask anything"
    }

    /// The variable is merged over the user's own permissions.
    fn allow_reading(&self, dir: &Path, launch: &mut Launch) {
        let inherited = variables::get(PERMISSION_VARIABLE).unwrap_or_default();
        let mut rules = serde_json::from_str(&inherited).unwrap_or(json!({}));

        // A single rule for all outside folders is the user's own decision, and stays.
        let outside = rules
            .as_object_mut()
            .map(|rules| rules.entry("external_directory").or_insert(json!({})));
        if let Some(Value::Object(folders)) = outside {
            folders.insert(format!("{}/*", dir.display()), json!("allow"));
        }
        launch
            .environment
            .push((PERMISSION_VARIABLE, rules.to_string()));
    }

    fn headless(&self, turn: &Turn<'_>) -> Result<Launch> {
        let mut launch = Launch::for_turn(turn, &["run", "--format", "json"]);
        if let Some(session) = turn.session {
            launch.add(["--session", session]);
        }
        for image in turn.images {
            launch.add(["--file".as_ref(), image.as_path()]);
        }
        self.allow_reading(turn.files_dir, &mut launch);
        Ok(launch)
    }

    fn progress(&self, event: &Value) -> Option<String> {
        let part = &event["part"];
        match event["type"].as_str()? {
            "text" => said(&part["text"]),
            "tool_use" => called(&part["tool"], &part["state"]["input"]),
            _ => None,
        }
    }

    fn spent(&self, event: &Value) -> Option<Spent> {
        let part = &event["part"];
        let usage = || {
            tokens(
                &part["tokens"],
                &["/input", "/cache/read", "/cache/write"],
                &["/output", "/reasoning"],
            )
        };
        (event["type"] == "step_finish").then(|| Spent::in_run(usage() + cost(&part["cost"])))
    }

    fn budget_arguments(&self, _budget: Usd) -> Option<Vec<String>> {
        Some(Vec::new())
    }

    fn usage_limit(&self, output: &Output, error: &str) -> Option<UsageLimit> {
        let status = &output.last_of_type("error")?["error"]["data"]["statusCode"];
        UsageLimit::named_in(&format!("{status} {error}"))
    }

    fn answer(&self, output: &Output) -> Answer {
        let last_step = output.last_of_type("step_finish");
        let error = output.last_of_type("error").map(|event| &event["error"]);

        Answer {
            text: output
                .last_of_type("text")
                .and_then(|event| text(&event["part"]["text"])),
            session: output.first_text("sessionID"),
            finished: last_step.is_some_and(|event| event["part"]["reason"] == "stop"),
            error: error.and_then(|error| text(&error["data"]["message"]).or(text(&error["name"]))),
            ..Answer::default()
        }
    }
}

const CONFIG_VARIABLE: &str = "XDG_CONFIG_HOME";
const PERMISSION_VARIABLE: &str = "OPENCODE_PERMISSION";
