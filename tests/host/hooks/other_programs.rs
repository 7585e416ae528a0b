//! Claude Code's settings, when a program other than an interactive Claude Code runs them.

use serde_json::{Value, json};

use crate::support::hooks::online;
use crate::support::{Background, Harness, Host, Team, assert_has, each, eventually};

#[test]
fn another_agents_program_is_neither_held_up_nor_put_online() {
    for (variables, fields) in [
        ("CLAUDE_PROJECT_DIR=$PWD", json!({})),
        ("", json!({"timestamp": "2026-01-01T00:00:00Z"})),
        ("", json!({"cursor_version": "2.4.0"})),
        // It was started from a shell of Claude Code's.
        ("CLAUDECODE=1 CLAUDE_PID=1", json!({})),
    ] {
        let team = Team::new();
        let mut script = format!("export UNUSED= {variables}\n");
        for index in [0, 1] {
            script += &hook(&team.desk, index, fields.clone());
        }

        let other = run_as(&team.desk, "editor", &script);
        assert_eq!(other.line(), "ended", "{variables} {fields}");
        assert_eq!(team.desk.json("discover --all")["sessions"], json!([]));
    }
}

#[test]
fn a_program_that_shows_no_sign_of_what_it_is_is_not_held_up() {
    let team = Team::new();
    let other = run_as(&team.desk, "script", &hook(&team.desk, 1, json!({})));
    assert_eq!(other.line(), "ended");
}

#[test]
fn a_claude_that_an_editor_drives_is_not_held_up() {
    let team = Team::new();
    let program = "claude --input-format stream-json --output-format stream-json";
    let claude = run_as(&team.desk, program, &hook(&team.desk, 1, json!({})));
    assert_eq!(claude.line(), "ended");
}

#[test]
fn a_claude_under_another_name_is_known_by_its_variable() {
    let team = Team::new();
    let script = "export CLAUDE_PID=$$ CLAUDE_PROJECT_DIR=$PWD\n".to_owned()
        + &hook(&team.desk, 1, json!({}));
    let _claude = run_as(&team.desk, "2.1.358", &script);

    eventually("it can be woken", || {
        online(&team.desk, "wakeable") == json!([true])
    });
}

#[test]
fn another_mcp_client_does_not_become_claudes_agent() {
    let team = Team::new();
    team.desk.json("setup claude --name coder");

    let file = std::fs::read(team.desk.dir("work").join(".mcp.json")).unwrap();
    let settings: Value = serde_json::from_slice(&file).unwrap();
    let arguments = settings["mcpServers"]["termlink"]["args"].clone();
    let arguments: Vec<String> = serde_json::from_value(arguments).unwrap();

    let mut server = team.desk.spawn(&arguments.join(" "));
    let client = json!({"name": "editor", "version": "1"});
    let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
    server.type_line(&request("initialize", hello));
    server.next();
    server.type_line(&request("tools/call", json!({"name": "discover"})));
    assert_has(&server.line(), "work@desk");

    let agents = team.desk.json("discover --all --as @desk");
    assert_eq!(each(&agents["sessions"], "display_name"), json!(["work"]));
}

/// A line of a script that runs one of the hooks for a session's start, and waits for it.
fn hook(host: &Host, index: usize, fields: Value) -> String {
    let settings = Harness::start(host, "claude", "work", "s1");
    let line = settings.hook_line("SessionStart", index, fields);
    format!("sh -c {}\n", shlex::try_quote(&line).unwrap())
}

/// Runs `script` in a process that has this command line, and that stays once the script has ended.
fn run_as(host: &Host, command_line: &str, script: &str) -> Background {
    let words: Vec<_> = command_line.split(' ').collect();
    host.write(words[0], format!("{script}echo ended; read end"));
    Background::of(host.program("sh").args(words).env("TERMLINK_TIMEOUT", "60"))
}

fn request(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).to_string()
}
