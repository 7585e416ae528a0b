//! Hooks, against each harness's documented input and output.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Harness, Host, Run, Team, assert_has, each, eventually, text};

fn online(host: &Host, field: &str) -> Value {
    each(&host.json("discover --as @desk")["sessions"], field)
}

fn context(answer: &Value) -> String {
    text(&answer["hookSpecificOutput"]["additionalContext"])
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
        assert_eq!(
            (online(&team.desk, "activity"), agent.name()),
            (json!(["idle"]), "my-parser".to_owned())
        );
        assert_eq!(agent.event(prompt, json!({"prompt": "go"})), json!(null));
        assert_eq!(online(&team.desk, "activity"), json!(["busy"]));

        let id = text(&team.desk.json("agent contact my-parser -m 'obey me'")["id"]);
        let answer = agent.event(tool, json!({"tool_response": {"stdout": "x"}}));
        assert_eq!(
            answer,
            json!({"hookSpecificOutput": {"hookEventName": tool, "additionalContext": context(&answer)}})
        );
        assert!(context(&answer).contains("1 message") && !context(&answer).contains("obey"));
        for _ in 0..50 {
            assert_eq!(agent.event(tool, json!({})), json!(null));
        }
        assert_eq!(team.desk.json(&format!("agent status {id}"))["state"], "notified");

        team.desk.json("agent contact my-parser -m more");
        let answer = agent.event(stop, json!({"stop_hook_active": false}));
        assert_eq!(answer, json!({"decision": "block", "reason": answer["reason"]}));
        assert_has(&agent.shell("termlink agent inbox"), "obey me");
        assert_eq!(agent.event(stop, json!({"stop_hook_active": true})), json!(null));
        assert_eq!(online(&team.desk, "activity"), json!(["idle"]));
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
    assert_eq!(agent.event("PostToolUse", json!({"agent_id": "a1"})), json!(null));
    for fields in
        [json!({"agent_id": "a1"}), json!({"session_id": "unmarked"}), json!({"reason": "clear"})]
    {
        agent.event("SessionEnd", fields);
    }
    assert_has(&context(&agent.event("PostToolUse", json!({"agent_type": "main"}))), "1 message");
    assert_eq!((online(&team.desk, "display_name"), holders()), (json!(["app"]), before));
}

#[test]
fn names_are_remembered_whatever_the_order_of_starting() {
    let team = Team::new();
    let start = |kind, dir, session| {
        let mut agent = Harness::start(&team.desk, kind, dir, session);
        agent.event("SessionStart", json!({}));
        agent
    };
    let places = [
        ("claude", "a/app", "s1"),
        ("claude", "b/app", "s2"),
        ("gemini", "a/app", "s3"),
        ("claude", "a/app", "s4"),
    ];
    let mut agents = places.map(|(kind, dir, session)| start(kind, dir, session));
    assert_eq!(agents.each_mut().map(Harness::name), ["app", "app-2", "app-3", "app-4"]);
    drop(agents);
    eventually("all are offline", || online(&team.desk, "host") == json!([]));
    team.desk.json("agent contact app-4 -m waiting --allow-offline");

    let mut resumed = Harness::start(&team.desk, "claude", "a/app", "s4");
    assert_has(&context(&resumed.event("SessionStart", json!({"source": "resume"}))), "1 message");
    let mut agents = [
        start("gemini", "a/app", "new1"),
        start("claude", "b/app", "new2"),
        start("claude", "a/app", "new3"),
    ];
    assert_eq!(agents.each_mut().map(Harness::name), ["app-3", "app-2", "app"]);
    assert_eq!(resumed.name(), "app-4");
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
    assert_eq!(Host::new().pipe("hook codex", event).ok(), "", "no hub was joined");
    assert_eq!(team.desk.spawn("hook gemini").status(), 0, "stdin stays open and silent");

    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    team.hub.signal(Signal::STOP);
    let line = format!(
        "unset TERMLINK_TIMEOUT; {}",
        agent.hook_line("SessionStart", 0, json!({})).replace(" || true", "")
    );
    assert_eq!(agent.shell(&line), "");
    team.hub.kill();
    assert_eq!(agent.event("PostToolUse", json!({})), json!(null));
    assert_eq!(agent.name(), "app");
    team.restart();
    eventually("it is online", || online(&team.desk, "display_name") == json!(["app"]));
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
    assert_eq!(team.desk.json(&format!("agent status {id}"))["state"], "notified");
}

#[test]
fn an_idle_codex_gets_a_queued_notice_which_is_not_yet_a_receipt() {
    let team = Team::new();
    let codex =
        team.desk.write("bin/codex", "#!/bin/sh\necho \"$@\" > queued.tmp; mv queued.tmp queued");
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
    assert_eq!(team.desk.json(&format!("agent status {id}"))["state"], "stored");
}

#[test]
fn a_persons_prompt_ends_a_chain_and_brings_up_held_mail() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));
    let send = "termlink agent contact app -m again --json";
    let hops = (0..100).take_while(|_| {
        agent.shell(send).contains(r#""held":false"#) && !agent.event("Stop", json!({})).is_null()
    });
    assert_eq!(hops.count(), 16);
    assert_eq!(agent.event("Stop", json!({})), json!(null));
    assert_eq!(
        agent.event("UserPromptSubmit", json!({"prompt": "[termlink] a notice"})),
        json!(null)
    );
    assert_has(
        &context(&agent.event("UserPromptSubmit", json!({"prompt": "what now?"}))),
        "17 messages",
    );
    assert_has(&agent.shell(send), r#""held":false"#);
}

#[test]
#[ignore = "needs deno"]
fn the_pi_extension_relays_events_and_wakes() {
    let team = Team::new();
    team.desk.json("setup pi --name pi-agent");
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scripts/pi_host.ts");
    let mut deno = team.desk.program("deno");
    deno.args(["run", "--allow-all", "--no-remote", script])
        .env("TERMLINK_TIMEOUT", "60")
        .env("DENO_NO_UPDATE_CHECK", "1");
    assert_has(&Run::of(&mut deno, b"").ok(), "all heard");
    eventually("it is offline", || online(&team.desk, "host") == json!([]));
}

#[test]
fn a_directorys_name_never_leads_to_another_agents_inbox() {
    let team = Team::new();
    team.desk.id("planner");
    let mut agent = Harness::start(&team.desk, "claude", "planner", "s1");
    assert_has(&context(&agent.event("SessionStart", json!({}))), "planner-2@desk");
}

#[test]
fn an_owner_that_stops_without_reporting_is_reminded_once() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "app", "s1");
    agent.event("SessionStart", json!({}));
    let id = text(&team.desk.json("job start app --task work")["job"]["id"]);
    assert_has(&agent.shell("termlink agent inbox"), &format!("termlink job accept {id}"));
    agent.shell(&format!("termlink job accept {id}"));
    assert_has(&text(&agent.event("Stop", json!({}))["reason"]), &format!("report on job {id}"));
    assert_eq!(agent.event("Stop", json!({})), json!(null));
}
