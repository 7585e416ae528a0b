//! Claude Code's settings: where they are, what `setup` puts there, and what they approve.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{BEFORE_TOOL, Claude, PERSONAL_FILE, PROJECT_VARIABLE, WAKE_SECONDS};
use crate::harness::Adapter;
use crate::harness::hooks::{HookEvent, PERMISSION_REQUEST};
use crate::harness::settings::{Allow, HOOK_SECONDS, Hook, ListItem, Scope, Setup, read_json};
use crate::sys::process::Process;
use crate::variables;

pub(super) fn settings_dir(scope: &Scope) -> PathBuf {
    scope.dir(Claude.config_dir(&scope.home), ".claude")
}

/// The files that hold its settings in a project, the one that outweighs the others first.
pub(super) fn settings_files(project: &Path, home: &Path) -> [PathBuf; 3] {
    [
        project.join(PERSONAL_FILE),
        project.join(".claude/settings.json"),
        Claude.config_dir(home).join("settings.json"),
    ]
}

/// Whether the user's settings or command line approve one of termlink's tools.
pub(super) fn has_allow_rule(tool: &str, event: &HookEvent, process: &Process) -> bool {
    let covers_tool = |rule: &str| [tool, "mcp__termlink", "mcp__termlink__*"].contains(&rule);
    let arguments = process.arguments().iter();
    let mut words = arguments.flat_map(|argument| argument.split(['=', ',', ' ']));
    if words.any(covers_tool) {
        return true;
    }

    let project = variables::get(PROJECT_VARIABLE).map(PathBuf::from);
    let project = project.or(event.cwd.clone()).unwrap_or_default();
    let home = std::env::home_dir().unwrap_or_default();
    settings_files(&project, &home).iter().any(|file| {
        let settings = read_json(file);
        let rules = settings["permissions"]["allow"].as_array().into_iter();
        rules.flatten().filter_map(Value::as_str).any(covers_tool)
    })
}

pub(super) fn hooks(setup: &Setup) -> Vec<Hook> {
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PostToolUse",
        "Stop",
        "StopFailure",
        "SessionEnd",
    ];
    let mut hooks = events.map(|event| setup.hook(event, HOOK_SECONDS)).to_vec();

    let sending: Vec<_> = setup.sending_tools().map(tool_name).collect();
    hooks.push(Hook {
        matcher: Some(sending.join("|")),
        ..setup.hook(BEFORE_TOOL, HOOK_SECONDS)
    });

    hooks.push(setup.hook_with(PERMISSION_REQUEST, &["--dialog"], WAKE_SECONDS));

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

pub(super) fn approvals(setup: &Setup) -> Vec<ListItem> {
    if setup.allow == Allow::None {
        return Vec::new();
    }

    let rule = |text: &str| ListItem::new(&["permissions", "allow"], text);
    let tools = setup.approved_tools();
    let mut items: Vec<_> = tools.iter().map(|tool| rule(&tool_name(tool))).collect();

    for command in Claude.approved_commands() {
        items.push(rule(&format!("Bash({command})")));
    }
    if !setup.scope.global {
        items.push(ListItem::new(&["enabledMcpjsonServers"], "termlink"));
    }
    items
}

fn tool_name(tool: &str) -> String {
    format!("mcp__termlink__{tool}")
}
