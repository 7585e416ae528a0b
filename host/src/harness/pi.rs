//! Pi. It has no command hooks, so the extension in `pi.ts` passes its events on and wakes it.

use std::path::{Path, PathBuf};

use serde_json::Value;
use termlink_client::Result;
use termlink_client::job::Usd;

use super::headless::{Answer, Launch, Output, Turn, called, said, text};
use super::hooks::{HookEvent, Moment};
use super::settings::{Content, Setup};
use super::usage::{Spent, cost, tokens};
use super::{Adapter, Role};
use crate::sys::process::Process;
use crate::variables;

pub(super) struct Pi;

impl Adapter for Pi {
    fn oldest_version(&self) -> &'static str {
        "1.10.0"
    }

    fn config_dir(&self, home: &Path) -> PathBuf {
        variables::get(CONFIG_VARIABLE).map_or_else(|| home.join(".pi/agent"), PathBuf::from)
    }

    fn config_variables(&self) -> &'static [&'static str] {
        &[CONFIG_VARIABLE]
    }

    fn setting_prefixes(&self) -> &'static [&'static str] {
        &["PI_", "ANTHROPIC_", "GEMINI_", "OPENAI_", "OPENROUTER_"]
    }

    fn session_id_variable(&self) -> Option<&'static str> {
        Some("PI_SESSION_ID")
    }

    fn child_variables(&self) -> &'static [&'static str] {
        &["PI_CODING_AGENT", "PI_SESSION_FILE"]
    }

    /// Pi hides its arguments. The extension knows the mode, and starts no waiter when headless.
    fn role(&self, _process: &Process) -> Role {
        Role::Interactive
    }

    fn project_settings(&self) -> &'static [&'static str] {
        &[".pi/extensions", ".pi/settings.json", ".agents/skills"]
    }

    fn files(&self, setup: &Setup) -> Vec<(PathBuf, Content)> {
        let dir = setup.scope.dir(self.config_dir(&setup.scope.home), ".pi");
        vec![(
            dir.join("extensions/termlink.ts"),
            setup.extension(include_str!("pi.ts")),
        )]
    }

    fn has_approvals(&self) -> bool {
        false
    }

    fn next_step(&self) -> &'static str {
        "Next: start pi, and trust this project if it asks."
    }

    fn edited_files(&self, event: &HookEvent) -> Vec<PathBuf> {
        event.file_in(&["edit", "write"], "path")
    }

    fn moment(&self, event: &HookEvent) -> Option<Moment> {
        match event.hook_event_name.as_str() {
            "session_start" => Some(Moment::Start),
            "before_agent_start" => Some(event.prompt_submitted()),
            "agent_woken" => Some(Moment::Wake),
            "tool_result" => Some(Moment::Tool),
            "agent_end" => Some(Moment::Stop),
            "agent_aborted" => Some(Moment::Idle),
            "session_shutdown" => event.session_end(&["reload", "new", "resume", "fork"]),
            _ => None,
        }
    }

    /// Its footer shows how much of the context is used.
    fn ready_pattern(&self) -> &'static str {
        r"%/\d+(\.\d+)?[kM]"
    }

    fn headless(&self, turn: &Turn<'_>) -> Result<Launch> {
        let mut launch = Launch::for_turn(turn, &["-p", "--mode", "json"]);
        if let Some(session) = turn.session {
            launch.add(["--session", session]);
        }
        launch.add(
            turn.images
                .iter()
                .map(|image| format!("@{}", image.display())),
        );
        Ok(launch)
    }

    fn progress(&self, event: &Value) -> Option<String> {
        if event["type"] != "message_end" || event["message"]["role"] != "assistant" {
            return None;
        }

        let parts = event["message"]["content"].as_array()?.iter();
        let line = |part: &Value| said(&part["text"]).or(called(&part["name"], &part["arguments"]));
        Some(parts.filter_map(line).collect())
    }

    fn spent(&self, event: &Value) -> Option<Spent> {
        let figures = &event["message"]["usage"];
        let usage = || {
            tokens(
                figures,
                &["/input", "/cacheRead", "/cacheWrite"],
                &["/output"],
            )
        };
        (event["type"] == "message_end")
            .then(|| Spent::in_run(usage() + cost(&figures["cost"]["total"])))
    }

    fn budget_arguments(&self, _budget: Usd) -> Option<Vec<String>> {
        Some(Vec::new())
    }

    fn answer(&self, output: &Output) -> Answer {
        let session = output
            .last_of_type("session")
            .and_then(|event| text(&event["id"]));
        let last_reply = output.events.iter().rfind(|event| {
            event["type"] == "message_end" && event["message"]["role"] == "assistant"
        });
        let Some(message) = last_reply.map(|event| &event["message"]) else {
            return Answer {
                session,
                ..Answer::default()
            };
        };

        let parts = message["content"].as_array().into_iter().flatten();
        Answer {
            text: Some(parts.filter_map(|part| text(&part["text"])).collect()),
            session,
            finished: output.last_of_type("agent_settled").is_some(),
            // Pi exits with status 0 after a model's error.
            error: text(&message["errorMessage"]),
            ..Answer::default()
        }
    }
}

const CONFIG_VARIABLE: &str = "PI_CODING_AGENT_DIR";
