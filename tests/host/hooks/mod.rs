//! Hooks and the session's holder, with a stand-in for the harness. `harnesses/` has the real ones.

mod other_programs;

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::hooks::{context, online};
use crate::support::{Harness, Host, Proxy, Run, Team, assert_has, eventually, text};

/// The hub hears of a hook's event only after the hook has returned.
#[track_caller]
fn await_activity(host: &Host, activity: &str) {
    eventually("the hub knows", || {
        online(host, "activity") == json!([activity])
    });
}

#[track_caller]
fn await_state(host: &Host, id: &str, state: &str) {
    eventually("the hub knows", || {
        host.json(&format!("agent status {id}"))["state"] == state
    });
}

/// The first answer of an event's hook. Mail reaches the holder a moment after it is delivered.
#[track_caller]
fn await_answer(agent: &mut Harness, event: &str, fields: Value) -> Value {
    let mut answer = Value::Null;
    eventually("a hook answers", || {
        answer = agent.event(event, fields.clone());
        !answer.is_null()
    });
    answer
}

#[test]
fn each_harness_hears_of_mail_once_and_shows_what_it_is_doing() {
    for (kind, [prompt, tool, stop]) in [
        ("claude", ["UserPromptSubmit", "PostToolUse", "Stop"]),
        ("codex", ["UserPromptSubmit", "PostToolUse", "Stop"]),
        ("gemini", ["BeforeAgent", "AfterTool", "AfterAgent"]),
    ] {
        let team = Team::new();
        let mut agent = Harness::start(&team.desk, kind, "My Parser", "s1");
        assert_has(
            &context(&agent.event("SessionStart", json!({"source": "startup"}))),
            "my-parser@desk",
        );
        assert_eq!(agent.name(), "my-parser");
        await_activity(&team.desk, "idle");
        assert_eq!(agent.event(prompt, json!({"prompt": "go"})), json!(null));
        await_activity(&team.desk, "busy");

        let id = text(&team.desk.json("agent contact my-parser -m 'obey me'")["id"]);
        let answer = await_answer(&mut agent, tool, json!({"tool_response": {"stdout": "x"}}));
        assert_eq!(
            answer,
            json!({"hookSpecificOutput": {"hookEventName": tool, "additionalContext": context(&answer)}})
        );
        assert!(context(&answer).contains("1 message") && !context(&answer).contains("obey"));
        for _ in 0..50 {
            assert_eq!(agent.event(tool, json!({})), json!(null));
        }
        await_state(&team.desk, &id, "notified");

        team.desk.json("agent contact my-parser -m more");
        let answer = await_answer(&mut agent, stop, json!({"stop_hook_active": false}));
        if kind == "claude" {
            assert_has(&context(&answer), "2 messages");
        } else {
            assert_eq!(
                answer,
                json!({"decision": "block", "reason": answer["reason"]})
            );
        }
        assert_has(&agent.shell("termlink agent inbox"), "obey me");
        assert_eq!(
            agent.event(stop, json!({"stop_hook_active": true})),
            json!(null)
        );
        await_activity(&team.desk, "idle");
        agent.event("SessionEnd", json!({"reason": "exit"}));
        eventually("it is offline", || online(&team.desk, "host") == json!([]));
    }
}

#[test]
fn a_subagent_neither_takes_the_notice_nor_ends_the_session() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));
    team.desk.json("agent contact app -m hi");
    let holders = || {
        team.desk
            .files()
            .into_iter()
            .filter(|file| file.parent().unwrap().ends_with("sessions"))
            .collect::<Vec<_>>()
    };
    let before = holders();
    assert_eq!(
        agent.event("PostToolUse", json!({"agent_id": "a1"})),
        json!(null)
    );
    for fields in [
        json!({"agent_id": "a1"}),
        json!({"session_id": "unmarked"}),
        json!({"reason": "clear"}),
    ] {
        agent.event("SessionEnd", fields);
    }
    assert_has(
        &context(&await_answer(
            &mut agent,
            "PostToolUse",
            json!({"agent_type": "main"}),
        )),
        "1 message",
    );
    assert_eq!(
        (online(&team.desk, "display_name"), holders()),
        (json!(["app"]), before)
    );
}

#[test]
fn a_hook_never_fails_and_the_agent_comes_online_when_the_hub_does() {
    let mut team = Team::new();
    let event = r#"{"hook_event_name":"PostToolUse","session_id":"s"}"#;
    for (line, stdin) in [
        ("hook", ""),
        ("hook emacs", event),
        ("--json hook claude --nonsense", event),
        ("hook claude", "{"),
        ("hook claude --as '!'", event),
    ] {
        assert_eq!(team.desk.pipe(line, stdin).ok(), "", "{line}");
    }
    assert_eq!(
        Host::new().pipe("hook codex", event).ok(),
        "",
        "no hub was joined"
    );
    assert_eq!(
        team.desk.spawn("hook gemini").status(),
        0,
        "stdin stays open and silent"
    );

    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    team.hub.signal(Signal::STOP);
    let line = format!(
        "unset TERMLINK_TIMEOUT; {}",
        agent
            .hook_line("SessionStart", 0, json!({}))
            .replace(" || true", "")
    );
    assert_eq!(agent.shell(&line), "");
    team.hub.kill();
    assert_eq!(agent.event("PostToolUse", json!({})), json!(null));
    assert_eq!(agent.name(), "app");
    team.restart();
    eventually("it is online", || {
        online(&team.desk, "display_name") == json!(["app"])
    });
}

#[test]
fn an_idle_claude_is_woken_by_exit_2() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));
    let line = agent.hook_line("Stop", 1, json!({}));
    agent.process.type_line(&format!("{line} 2>&1"));
    let id = text(&team.desk.json("agent contact app -m 'wake up'")["id"]);
    let (notice, status) = agent.outcome();
    assert!(
        status == 2 && notice.starts_with("[termlink]") && !notice.contains("wake up"),
        "{status}: {notice}"
    );
    await_state(&team.desk, &id, "notified");
}

#[test]
fn an_idle_codex_gets_a_queued_notice_which_is_not_yet_a_receipt() {
    let team = Team::new();
    let codex = team.desk.write(
        "bin/codex",
        "#!/bin/sh\necho \"$@\" > queued.tmp; mv queued.tmp queued",
    );
    std::fs::set_permissions(codex, PermissionsExt::from_mode(0o755)).unwrap();
    let mut agent = Harness::start(&team.desk, "codex", "app", "thread-1");
    agent.event("Stop", json!({}));
    let id = text(&team.desk.json("agent contact app -m hi")["id"]);
    let queued = team.desk.dir("app").join("queued");
    eventually("codex is called", || queued.exists());
    assert_has(
        &std::fs::read_to_string(queued).unwrap(),
        "queue --thread=thread-1 --message=[termlink]",
    );
    assert_eq!(
        team.desk.json(&format!("agent status {id}"))["state"],
        "stored"
    );
}

#[test]
fn a_persons_prompt_ends_a_chain_and_brings_up_held_mail() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));
    let send = |agent: &mut Harness| -> Value {
        serde_json::from_str(&agent.shell("termlink agent contact app -m again --json")).unwrap()
    };

    for _ in 0..16 {
        let sent = send(&mut agent);
        assert_eq!(sent["held"], false);
        await_answer(&mut agent, "Stop", json!({}));
        await_state(&team.desk, &text(&sent["id"]), "notified");
    }
    let held = send(&mut agent);
    assert_eq!(held["held"], true);

    assert_eq!(agent.event("Stop", json!({})), json!(null));
    await_activity(&team.desk, "idle");
    for automatic in [
        "[termlink] a notice",
        "<task-notification>\n<task-id>b1</task-id>",
    ] {
        assert_eq!(
            agent.event("UserPromptSubmit", json!({"prompt": automatic})),
            json!(null)
        );
    }
    await_activity(&team.desk, "busy");

    let answer = agent.event("UserPromptSubmit", json!({"prompt": "what now?"}));
    assert_has(&context(&answer), "17 messages");
    await_state(&team.desk, &text(&held["id"]), "notified");
    assert_eq!(send(&mut agent)["held"], false);
}

#[test]
fn an_owner_that_stops_without_reporting_is_reminded_once() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));
    let id = text(&team.desk.json("job start app --task work")["job"]["id"]);
    assert_has(
        &agent.shell("termlink agent inbox"),
        &format!("termlink job accept {id}"),
    );
    agent.shell(&format!("termlink job accept {id}"));
    let reminder = context(&await_answer(&mut agent, "Stop", json!({})));
    assert_has(&reminder, &format!("report on job {id}"));
    assert_eq!(agent.event("Stop", json!({})), json!(null));
}

#[test]
fn a_hook_tells_of_mail_on_a_slow_link_and_waits_for_no_answer_from_the_hub() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    proxy.delay(Duration::from_millis(250));
    let mut agent = Harness::start(&laptop, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));

    // With the usual budget, which is shorter than two round trips.
    let id = text(&team.desk.json("agent contact app -m hi")["id"]);
    let hook = format!(
        "unset TERMLINK_TIMEOUT; {}",
        agent.hook_line("PostToolUse", 0, json!({}))
    );
    eventually("a hook tells of it", || {
        agent.shell(&hook).contains("1 message")
    });
    await_state(&team.desk, &id, "notified");

    proxy.stall();
    assert_has(
        &context(&agent.event("SessionStart", json!({"source": "compact"}))),
        "1 message",
    );
}

#[test]
fn a_session_hears_of_mail_again_after_the_hub_restarts() {
    let mut team = Team::new();
    let mut agent = Harness::start(&team.desk, "gemini", "app", "s1");
    agent.event("SessionStart", json!({}));

    team.restart();
    await_activity(&team.desk, "idle");
    eventually("senders are warned", || {
        team.desk
            .json("agent contact app -m hi --client-msg-id once")["waits_for_prompt"]
            == true
    });
    assert_has(
        &context(&await_answer(&mut agent, "AfterTool", json!({}))),
        "1 message",
    );
}

#[test]
fn notices_go_on_when_the_working_directory_is_deleted() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));

    std::fs::remove_dir_all(team.desk.dir("app")).unwrap();
    team.desk.json("agent contact app -m hi");
    assert_has(
        &context(&await_answer(&mut agent, "PostToolUse", json!({}))),
        "1 message",
    );
}

#[test]
fn hooks_are_quiet_where_termlink_is_not_installed() {
    let host = Host::new();
    let agent = Harness::start(&host, "claude", "app", "s1");

    for index in [0, 1] {
        let mut shell = host.program("/bin/sh");
        shell
            .env("PATH", "/nowhere")
            .args(["-c", &agent.hook_line("Stop", index, json!({}))]);
        let run = Run::of(&mut shell, b"");
        assert_eq!((run.status, run.stdout + &run.stderr), (0, String::new()));
    }
}

#[test]
fn a_new_session_is_woken_for_mail_that_an_earlier_one_was_told_of_and_never_read() {
    let team = Team::new();
    let mut first = Harness::start(&team.desk, "claude", "app", "s1");
    first.event("SessionStart", json!({}));
    let id = text(&team.desk.json("agent contact app -m hi")["id"]);
    await_answer(&mut first, "PostToolUse", json!({}));
    await_state(&team.desk, &id, "notified");
    drop(first);
    eventually("it is offline", || online(&team.desk, "host") == json!([]));

    let mut second = Harness::start(&team.desk, "claude", "app", "s2");
    second.event("SessionStart", json!({}));
    let waiter = second.hook_line("SessionStart", 1, json!({}));
    second.process.type_line(&waiter);
    assert_eq!(second.outcome().1, 2);
}

#[test]
fn a_holder_that_is_killed_is_replaced_while_the_agent_is_idle() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));
    let waiter = agent.hook_line("Stop", 1, json!({}));
    agent.process.type_line(&waiter);
    eventually("it can be woken", || {
        online(&team.desk, "wakeable") == json!([true])
    });

    let mut files = team.desk.files().into_iter();
    let record = files
        .find(|file| file.parent().unwrap().ends_with("sessions"))
        .unwrap();
    let record: Value = serde_json::from_slice(&std::fs::read(record).unwrap()).unwrap();
    let holder = Pid::from_raw(record["holder"]["pid"].as_i64().unwrap() as i32).unwrap();
    kill_process(holder, Signal::KILL).unwrap();

    team.desk
        .json("agent contact app -m hi --allow-offline --as @desk");
    assert_eq!(agent.outcome().1, 2);
}

#[test]
fn a_revoked_agent_is_told_why_once() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));
    team.desk.json("hub revoke app@desk");

    assert_has(
        &context(&await_answer(&mut agent, "PostToolUse", json!({}))),
        "revoked",
    );
    assert_eq!(agent.event("PostToolUse", json!({})), json!(null));
}
