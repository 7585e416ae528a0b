//! Bad links: the outbox, stalls, moved hubs and wrong clocks.

use serde_json::json;

use crate::support::{
    Background, Host, Proxy, Run, Team, assert_has, each, eventually, free_port, start_hub, text,
};

#[test]
fn queued_messages_are_sent_in_order_once_and_refusals_are_kept() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.desk.id("bob");

    team.hub.kill();
    for line in [
        "agent contact BOB -m one --as a",
        "agent contact nobody -m lost",
        "agent contact bob -m two --as a",
        "agent contact bob -m dropped --as a",
    ] {
        let run = laptop.run(&format!("{line} --queue --json"));
        assert_has(&run.stderr, "NOT delivered");
        let document = run.json();
        assert!(document["queued"].is_object());
        assert!(document["delivered"].is_null());
    }

    laptop
        .pipe(
            "channel post t --ensure-topic --lines --queue --json",
            "x\ny",
        )
        .json();
    let entries = laptop.json("outbox")["entries"].clone();
    laptop.json(&format!("outbox drop {}", text(&entries[3]["id"])));

    let outbox = laptop
        .files()
        .into_iter()
        .find(|file| file.parent().unwrap().ends_with("outbox"))
        .unwrap();

    std::fs::write(outbox.with_file_name("000000000000-0.json"), "{ damaged").unwrap();

    team.restart();
    let racing = [(); 3].map(|()| laptop.spawn("discover --json"));
    for command in &racing {
        command.next();
    }

    let topic = text(&laptop.json("agent contact bob -m three --as a --queue")["topic"]);
    let messages = team.desk.stream(&format!("channel subscribe {topic}"));
    assert_eq!(each(&messages, "payload"), json!(["one", "two", "three"]));
    assert_eq!(
        each(&team.desk.stream("channel subscribe t"), "payload"),
        json!(["x", "y"])
    );

    laptop.fails("agent contact nobody -m now --queue", 3, "unknown_peer");
    let left = laptop.json("outbox list")["entries"].clone();
    assert_eq!(each(&left, "target"), json!(["nobody"]));
    assert_eq!(each(&left, "state"), json!(["refused"]));
    assert_eq!(left[0]["error"]["code"], "unknown_peer");
    assert_eq!(laptop.json("outbox drop --refused")["dropped"], 1);
}

#[test]
fn an_unconfirmed_entry_goes_to_the_same_peer_once() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    let bob = team.desk.register("bob");
    laptop.write("body", "x".repeat(Proxy::LARGE));

    proxy.lose_next_reply();
    laptop.json("agent contact bob --file body --queue --timeout 3");
    assert_eq!(
        each(&laptop.json("outbox")["entries"], "state"),
        json!(["unconfirmed"])
    );

    // The name is ambiguous from here on, which a saved batch does not mind.
    team.join("other").id("bob");
    assert_eq!(laptop.json("outbox flush")["entries"], json!([]));
    assert_eq!(
        laptop.json(&format!("channel info {}", text(&bob.next()["topic"])))["count"],
        1
    );
}

#[test]
fn a_live_session_sends_the_outbox() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    let bob = team.desk.register("bob");
    let _alice = laptop.register("alice");

    proxy.cut();
    assert!(laptop.json("agent contact bob -m later --queue --as alice")["queued"].is_object());

    proxy.restore();
    assert_eq!(bob.next()["payload"], "later");
    eventually("the outbox is empty", || {
        laptop.json("outbox")["entries"] == json!([])
    });
}

#[test]
fn a_stalled_link_is_noticed_and_the_tail_resumes() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    let tail = laptop.spawn("channel subscribe agent-chat-arc --follow --json");
    team.desk
        .json("channel post agent-chat-arc --payload before");
    tail.next();

    proxy.stall();
    team.desk
        .pipe("channel post agent-chat-arc --lines --json", "a\nb")
        .json();
    assert_eq!(tail.next()["offset"], 1);
    assert_eq!(tail.next()["offset"], 2);
    assert_has(&tail.stderr(), "gone silent");
}

#[test]
fn a_link_that_breaks_while_it_is_opened_is_retried_until_the_timeout() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);

    // The breaks fall in the TLS handshake, the upgrade, and a new agent's enrolment.
    for bytes in (0..1600).step_by(200) {
        proxy.break_next_links([bytes]);
        laptop.id(&format!("agent{bytes}"));
    }

    proxy.break_next_links([0; 1000]);
    laptop.fails("discover --timeout 1", 4, "hub_unreachable");

    // This would take an hour if a refused port were retried too.
    proxy.cut();
    let mut refused = laptop.spawn("discover --timeout 3600");
    assert_eq!(refused.status(), 4);
}

#[test]
fn another_hub_at_the_address_is_refused_and_a_moved_one_is_found() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    let _bob = laptop.register("bob");

    team.hub.kill();
    let stranger = Host::new();
    let _impostor = start_hub(&stranger, &team.address, "");
    let stderr = laptop.fails("channel post agent-chat-arc --payload x", 4, "wrong_hub");
    assert_has(&stderr, "another hub");

    let moved = format!("127.0.0.1:{}", free_port());
    let _hub = start_hub(&team.desk, &moved, "");
    laptop.json(&format!("hub set-url {moved}"));
    laptop.fails(&format!("hub set-url {}", team.address), 4, "wrong_hub");
    eventually("the session follows", || {
        each(&laptop.json("discover")["sessions"], "display_name") == json!(["bob"])
    });
}

#[test]
fn a_tail_notices_when_history_is_replaced() {
    let mut team = Team::embedded();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);

    let segment = team.desk.home().join("hub/log/0000000000.seg");
    let older = std::fs::read(&segment).unwrap();
    team.desk.json("channel post agent-chat-arc --payload lost");
    let mut tail = laptop.spawn("channel subscribe agent-chat-arc --follow --json");
    tail.next();

    proxy.cut();
    team.hub.kill();
    std::fs::write(&segment, older).unwrap();
    std::fs::remove_dir_all(team.desk.home().join("hub/index")).unwrap();

    team.restart();
    laptop.fails("discover", 4, "hub_unreachable");
    team.desk.fails(
        "channel subscribe agent-chat-arc --follow --cursor 2",
        3,
        "not_found",
    );

    team.desk
        .json("channel post agent-chat-arc --payload other");
    team.desk.json("channel post agent-chat-arc --payload next");
    proxy.restore();
    assert_eq!(tail.status(), 7);
    assert_has(&tail.stderr(), "Read again from offset 0");
}

#[test]
#[ignore = "needs faketime"]
fn clocks_that_differ_by_hours_break_nothing() {
    let team = Team::new();
    for (name, shift) in [("ahead", "+30h"), ("behind", "-30h")] {
        let host = Host::new();
        let command = |line: &str| {
            let mut command = host.program("faketime");
            command
                .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
                .args(["-f", shift, "termlink"])
                .args(shlex::split(line).unwrap());
            command
        };

        let run = |line: &str| Run::of(&mut command(line), b"").ok();
        run(&format!("join {} --name {name}", team.invite()));
        let mut session = Background::of(&mut command(&format!(
            "register --name {name} --json -- sh -c 'read end'"
        )));
        session.next();
        run(&format!(
            "channel post {name} --ensure-topic --payload now --queue"
        ));
        let stored = team.desk.stream(&format!("channel subscribe {name}"));
        let stored_at = stored[0]["ts"].as_u64().unwrap();
        let skew = stored_at.abs_diff(termlink_client::now());
        assert!(skew < 600_000, "the time is the hub's");
        assert_has(
            &run(&format!("channel subscribe {name} --since 10m")),
            "now",
        );

        let printed = serde_json::from_str(&run(&format!(
            "channel url {name} --ttl 10m --cursor 0 --json"
        )))
        .unwrap();
        crate::support::socket::tail(&printed).unwrap();
        session.type_line("end");
        eventually("it was seen seconds ago", || {
            run(&format!("discover --all --name {name}")).contains("s ago")
        });
    }
}
