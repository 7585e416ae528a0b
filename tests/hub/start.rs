//! Starting and stopping a hub, and the demo.

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Host, Run, Team, assert_has, each, free_port};

#[test]
fn a_new_hub_has_its_lobby_and_the_five_invariants() {
    let team = Team::new();
    let _session = team.desk.register_in("solo", "work");

    let info = team.desk.json("channel info agent-chat-arc");
    assert_eq!(
        each(&info["invariants"], "id"),
        json!(["typed", "signed", "threaded", "linked", "append-only"])
    );

    let me = team.desk.json("whoami");
    assert_eq!(me["display_name"], "solo");
    assert_eq!(me["sender_id"].as_str().unwrap().len(), 16);
}

#[test]
fn a_second_hub_and_a_taken_port_are_refused() {
    let team = Team::new();
    let stderr = team
        .desk
        .fails("hub start --listen 127.0.0.1:0", 7, "conflict");
    assert_has(&stderr, "already running");
    let stderr = team
        .desk
        .fails("hub start --listen 127.0.0.1:0 --detach", 7, "conflict");
    assert_has(&stderr, "already running");
    let stderr = Host::new().fails(
        &format!("hub start --listen {}", team.address),
        7,
        "conflict",
    );
    assert_has(&stderr, "--listen");
    team.desk.json("hub status");
}

#[test]
fn signals_stop_it_cleanly() {
    let mut team = Team::new();
    for signal in [Signal::INT, Signal::TERM] {
        team.desk.json("channel post agent-chat-arc --payload x");
        let tail = team
            .desk
            .spawn("channel subscribe agent-chat-arc --follow --json");
        tail.next();
        team.hub.signal(signal);
        assert_eq!(team.hub.status(), 0);

        team.restart();
        let log = team.hub.stderr();
        assert!(
            log.lines().all(|line| line.contains("is serving")),
            "a clean stop leaves nothing to repair: {log}"
        );
    }
    assert_eq!(team.desk.json("channel info agent-chat-arc")["count"], 2);
}

#[test]
fn detach_status_and_stop() {
    let host = Host::new();
    assert_has(&host.fails("discover", 4, "not_joined"), "hub start");

    let started = host.json(&format!(
        "hub start --detach --listen 127.0.0.1:{}",
        free_port()
    ));
    let status = host.run("hub status --json");
    assert_eq!(host.json("hub stop")["stopped"], true);

    let status = status.json();
    for field in ["pid", "url", "fingerprint"] {
        assert_eq!(status[field], started[field]);
    }
    assert_has(&host.fails("hub status", 4, "hub_unreachable"), "hub start");
    assert_eq!(host.json("hub stop")["stopped"], false);
}

#[test]
fn a_hub_whose_key_is_gone_does_not_make_another() {
    let mut team = Team::embedded();
    team.hub.kill();

    std::fs::remove_file(team.desk.home().join("hub/hub.key")).unwrap();
    let stderr = team
        .desk
        .fails("hub start --listen 127.0.0.1:0", 1, "damaged");
    assert_has(&stderr, "hub.key");
}

#[test]
fn the_demo_runs_and_leaves_nothing() {
    let host = Host::new();
    let shown = Run::of(host.command("demo").env("TMPDIR", host.dir("tmp")), b"").ok();
    assert_has(&shown, "termlink agent contact framework-agent");
    assert_has(&shown, "│ [T-1429] the parser is yours");
    assert_has(&shown, "append-only  holds");
    assert!(host.dir("tmp").read_dir().unwrap().next().is_none());
    assert!(!host.home().exists());
}
