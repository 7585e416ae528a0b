//! The programs besides an interactive Claude Code that run what `setup claude` writes.

use serde_json::{Value, json};

use super::lab::{Lab, NOTICE};
use super::model::Model;
use super::programs::{CLAUDE, COPILOT};
use crate::support::{Background, PATIENCE, assert_has, eventually};

#[test]
#[ignore = "needs GitHub Copilot CLI, and root for a network namespace"]
fn copilot_is_neither_held_up_nor_put_online() {
    let lab = Lab::new(&CLAUDE);
    // This shows that Copilot does run the hooks in Claude Code's files.
    let witness = json!({"hooks": [{"type": "command", "command": "touch hooks-ran"}]});
    let file = lab.laptop.dir("work").join(".claude/settings.json");
    let mut settings: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    let at_start = settings["hooks"]["SessionStart"].as_array_mut().unwrap();
    at_start.push(witness);
    std::fs::write(file, settings.to_string()).unwrap();

    let model = Model::start();
    let mut command = lab.laptop.program("copilot");
    command.args(["-p", "please work"]).envs([
        ("COPILOT_PROVIDER_BASE_URL", &*format!("{}/v1", model.url)),
        ("COPILOT_MODEL", "scripted"),
        ("COPILOT_OFFLINE", "true"),
        ("COPILOT_AUTO_UPDATE", "false"),
        // It then trusts the folder.
        ("COPILOT_ALLOW_ALL", "true"),
    ]);
    let mut copilot = Background::of(&mut command);
    drop(copilot.child.stdin.take());

    let request = || model.next_within(PATIENCE).expect("Copilot asks the model");
    let shell = json!({"command": "termlink whoami", "description": "a command"});
    request().call("bash", shell);
    let after_tool = request();
    assert_has(&after_tool.news(), "you act as the person");
    after_tool.say("Done.");

    assert_eq!(copilot.status(), 0, "{}", copilot.stderr());
    assert!(lab.laptop.dir("work").join("hooks-ran").exists());
    assert_eq!(lab.team.desk.json("discover --all")["sessions"], json!([]));
}

#[test]
#[ignore = "needs GitHub Copilot CLI, tmux, and root for a network namespace"]
fn copilot_set_up_beside_claude_is_one_agent_and_is_told_once() {
    let lab = Lab::new(&COPILOT);
    lab.laptop.json("setup claude --name other --allow all");
    let terminal = lab.terminal();
    let window = terminal.open("");
    lab.assert_wakes("coder", "sent before any prompt");

    window.enter("please work");
    let request = lab.harness.request_with("please work");
    lab.contact("coder", "sent between tools");
    lab.harness.call_termlink(request, "discover", json!({}));
    let request = lab.harness.request();
    assert_eq!(request.news().matches(NOTICE).count(), 1);
    let sessions = &lab.team.desk.json("discover --all")["sessions"];
    assert_eq!(sessions.as_array().unwrap().len(), 1, "{sessions}");

    // What Claude Code may do is no approval for Copilot.
    let message = json!({"target": "@desk", "message": "hello"});
    lab.harness.call_termlink(request, "contact", message);
    window.await_text(COPILOT.tool_approval[0].0, &[]);
}

/// Claude Code waits half a minute for a background hook before it exits, so it must have none.
#[test]
#[ignore = "needs Claude Code, tmux, and root for a network namespace"]
fn a_claude_that_an_editor_drives_hears_of_mail_at_its_next_prompt() {
    let lab = Lab::new(&CLAUDE);
    lab.trust_project();
    let mut command = lab.laptop.program("claude");
    command
        .args(["--input-format", "stream-json"])
        .args(["--output-format", "stream-json", "--verbose"])
        .env("CLAUDE_CODE_ENTRYPOINT", "claude-vscode");
    let mut claude = Background::of(&mut command);
    let prompt = json!({"type": "user", "message": {"role": "user", "content": "please work"}});

    claude.type_line(&prompt.to_string());
    lab.harness.request_with("please work").say("Done.");
    lab.await_idle("coder");
    eventually("senders are warned", || {
        let sent = lab.team.desk.json("send coder hello --client-msg-id once");
        sent["waits_for_prompt"] == true
    });

    claude.type_line(&prompt.to_string());
    lab.harness.request_with(NOTICE).say("Done.");
    drop(claude.child.stdin.take());
    assert_eq!(claude.status(), 0, "{}", claude.stderr());
}
