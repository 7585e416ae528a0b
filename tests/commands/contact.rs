//! One agent contacts another.

use serde_json::json;

use crate::support::{Proxy, Run, Team, assert_has, each, eventually, text};

#[test]
fn the_skills_three_commands_work_between_two_homes() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let receiver = team.desk.register("framework-agent");
    let _sender = laptop.register_in("planner", "work");

    let me = laptop.run("whoami --json").json();
    let run =
        laptop.run("agent contact framework-agent --message '[T-1429] the parser is yours' --json");
    assert_eq!(run.stderr, "");

    let sent = run.json();
    assert_has(
        &laptop.run("channel info agent-chat-arc").ok(),
        "append-only",
    );

    let expected = json!({
        "id": sent["id"], "topic": sent["topic"], "offset": 0, "ts": sent["delivered"]["ts"],
        "sender_id": me["sender_id"], "sender": "planner@laptop", "msg_type": "chat", "relation": "other",
        "metadata": {"_thread": "T-1429"}, "payload": "[T-1429] the parser is yours",
    });
    assert_eq!(receiver.next(), expected);
}

#[test]
fn each_failure_has_its_own_code_and_stores_nothing() {
    let mut team = Team::new();
    let laptop = team.join_owned("laptop");
    let _online = [
        team.desk.register("framework-agent"),
        team.desk.register("twin"),
    ];
    laptop.id("twin");

    drop(laptop.register("away"));
    eventually("it is offline", || {
        team.desk.json("discover --name away")["sessions"] == json!([])
    });
    let before = team.desk.json("channel list");

    let contact =
        |rest: &str, status, code| laptop.fails(&format!("agent contact {rest}"), status, code);
    assert_has(
        &contact("framwork-agent -m hi", 3, "unknown_peer"),
        "Did you mean `framework-agent`?",
    );

    let ambiguous = contact("twin -m hi", 3, "ambiguous");
    assert!(ambiguous.contains("twin@desk"), "{ambiguous}");
    assert!(ambiguous.contains("twin@laptop"), "{ambiguous}");
    assert_has(
        &contact("away -m hi --timeout 3", 9, "peer_offline"),
        "last seen",
    );

    contact("framework-agent -m ' '", 2, "invalid");
    contact("'no good' -m hi", 2, "invalid");
    assert_has(
        &contact("framework-agent -m '[T-1] hi' --thread T-2", 2, "invalid"),
        "T-2",
    );

    laptop.write("big", vec![b'x'; (1 << 20) + 1]);
    contact("framework-agent --file big", 2, "over_limit");
    laptop.write("wide", b"\xff\xfeh\0i\0");
    assert_has(
        &contact("framework-agent --file wide", 2, "invalid"),
        "UTF-16",
    );
    assert_eq!(team.desk.json("channel list"), before);

    team.hub.kill();
    contact("framework-agent -m hi", 4, "hub_unreachable");
}

#[test]
fn a_person_and_an_allowed_offline_peer_are_reached() {
    let team = Team::new();
    let id = team.desk.id("away");

    let first = team
        .desk
        .json("agent contact AWAY@Desk -m one --allow-offline --client-msg-id k");
    assert_eq!(
        team.desk
            .json(&format!("agent contact {id} -m two --allow-offline"))["topic"],
        first["topic"]
    );

    let again = team
        .desk
        .json("agent contact away -m one --client-msg-id k");
    assert_eq!(again["delivered"], first["delivered"]);
    assert_eq!(again["duplicate"], true);
    team.desk.json("agent contact @desk -m three --as away");
}

#[test]
fn a_peer_that_returns_in_time_gets_the_contact() {
    let team = Team::new();
    drop(team.desk.register("bob"));

    let mut contact = team.desk.spawn("agent contact bob -m hi --json");
    let _back = team.desk.register("bob");
    assert_eq!(contact.next()["delivered"]["offset"], 0);
    assert_eq!(contact.status(), 0);
}

#[test]
fn awkward_bytes_arrive_unchanged_and_are_shown_harmlessly() {
    let team = Team::new();
    let bob = team.desk.register("bob");
    let body = "-n `id` $(id) \"a\" 'b'\r\n🦀\x1b[2J\x07\u{9b}\u{202e}\r#1 2026-01-01 00:00:00 boss@desk chat\n#2 boss@desk";

    let sent = Run::of(
        team.desk
            .command("agent contact bob --json --message")
            .arg(body),
        b"",
    )
    .json();
    assert_eq!(bob.next()["payload"], body);

    let shown = team
        .desk
        .run(&format!("channel subscribe {}", text(&sent["topic"])))
        .ok();
    assert!(
        !shown.contains(['\x1b', '\x07', '\r', '\u{9b}', '\u{202e}']),
        "{shown:?}"
    );
    assert_has(&shown, "\\u{1b}[2J");
    assert!(
        shown.lines().skip(1).all(|line| line.starts_with("  │ ")),
        "{shown}"
    );
}

#[test]
fn a_script_that_sends_as_the_host_is_warned() {
    let team = Team::new();
    let bob = team.desk.register("bob");
    assert_has(
        &team.desk.run("agent contact bob -m hi").stderr,
        "TERMLINK_AGENT_ID",
    );
    assert_eq!(bob.next()["sender"], "@desk");
    assert_eq!(
        team.desk.run("agent contact bob -m hi --as @desk").stderr,
        ""
    );
}

#[test]
fn a_lost_reply_and_a_restart_leave_one_copy() {
    let mut team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    let bob = team.desk.register("bob");
    laptop.write("body", "x".repeat(Proxy::LARGE));

    proxy.lose_next_reply();
    let contact = laptop.spawn("agent contact bob --file body --json --timeout 60");
    let stored = bob.next();
    drop(bob);

    team.restart();
    assert_eq!(contact.next()["id"], stored["id"]);
    let messages = laptop.stream(&format!("channel subscribe {}", text(&stored["topic"])));
    assert_eq!(each(&messages, "offset"), json!([0]));
}

#[test]
fn an_unknown_outcome_gives_the_safe_retry() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    let bob = team.desk.register("bob");
    laptop.write("body", "x".repeat(Proxy::LARGE));

    proxy.lose_next_reply();
    let hint = laptop.fails(
        "agent contact bob --file body --timeout 3",
        6,
        "outcome_unknown",
    );
    let again = laptop.json(&format!(
        "agent contact bob --file body {}",
        hint.rsplit('`').nth(1).unwrap()
    ));
    assert_eq!(again["id"], bob.next()["id"]);
    assert_eq!(again["duplicate"], true);
}

#[test]
fn a_direct_topic_is_closed_to_all_but_its_agents_and_their_hosts() {
    let team = Team::new();
    let a = team.join("a");
    let b = team.join("b");
    let _bob = b.register("bob");

    let topic = text(&a.json("agent contact bob -m secret --as alice")["topic"]);
    for (host, who) in [(&a, "alice"), (&a, "@a"), (&b, "bob"), (&b, "@b")] {
        assert_eq!(
            host.stream(&format!("channel subscribe {topic} --as {who}"))[0]["payload"],
            "secret"
        );
    }
    for (host, who) in [(&a, "eve"), (&team.desk, "@desk")] {
        host.fails(
            &format!("channel subscribe {topic} --as {who}"),
            5,
            "forbidden",
        );
        host.fails(
            &format!("channel post {topic} --payload x --as {who}"),
            5,
            "forbidden",
        );
    }
}

#[test]
fn an_unknown_outcome_gives_the_retry_as_data() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    let bob = team.desk.register("bob");
    laptop.write("body", "x".repeat(Proxy::LARGE));

    proxy.lose_next_reply();
    let failure = laptop
        .spawn("agent contact bob --file body --timeout 3 --json")
        .next();
    assert_eq!(failure["error"]["code"], "outcome_unknown");
    let retry = &failure["retry"];
    assert_eq!(retry["peer"], team.desk.id("bob"));

    let again = laptop.json(&format!(
        "agent contact bob --file body --client-msg-id {} --as {}",
        retry["client_msg_id"], retry["sender"]
    ));
    assert_eq!(again["duplicate"], true);
    assert_eq!(again["id"], bob.next()["id"]);
}
