//! Messages to `tag:T` and `all`, and messages that wake no one.

use serde_json::{Value, json};

use crate::support::jobs::worker;
use crate::support::{Harness, Host, Team, assert_has, each, eventually, text};

fn mail(host: &Host, name: &str) -> Value {
    each(
        &host.json(&format!("inbox --peek --as {name}"))["messages"],
        "payload",
    )
}

#[test]
fn each_member_gets_one_copy_however_often_it_is_sent() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let _agents = [
        team.desk.register_tagged("alice", "rust"),
        laptop.register_tagged("bob", "rust"),
        laptop.register_tagged("carol", "docs"),
    ];
    let _worker = worker(&laptop, "--name w --tag rust --allow @desk -- true");
    team.desk.write("plan.txt", "the plan");

    let line = "agent contact TAG:Rust stop --client-msg-id one --attach plan.txt --as alice";
    let first = team.desk.json(line);
    assert_eq!(each(&first["sent"], "target"), json!(["bob@laptop"]));
    assert_eq!(first["workers"], 1);

    let _late = laptop.register_tagged("dave", "rust");
    let second = team.desk.json(line);
    assert_eq!(each(&second["sent"], "duplicate"), json!([true, false]));
    for name in ["bob", "dave"] {
        let inbox = laptop.json(&format!("inbox --as {name}"));
        assert_eq!(each(&inbox["messages"], "payload"), json!(["stop"]));
        assert!(inbox["messages"][0]["attachments"][0]["path"].is_string());
    }
    let status = format!("agent status {} --as alice", text(&second["sent"][1]["id"]));
    assert_eq!(team.desk.json(&status)["state"], "read");

    let everyone = team.desk.json("send all hello --as @desk");
    assert_eq!(everyone["sent"].as_array().unwrap().len(), 4);
    assert_eq!(mail(&laptop, "carol"), json!(["hello"]));
}

#[test]
fn a_group_without_anyone_to_reach_is_an_error_and_stores_nothing() {
    let team = Team::new();
    drop(team.desk.register_tagged("bob", "rust"));
    eventually("bob is offline", || {
        team.desk.json("discover")["sessions"] == json!([])
    });

    assert_has(
        &team.desk.fails("send tag:go hi", 3, "unknown_peer"),
        "has the tag go",
    );
    team.desk.fails("send tag:rust hi", 9, "peer_offline");
    team.desk.fails("send tag: hi", 2, "invalid");
    team.desk.fails(
        "channel post agent-chat-arc hi --mention tag:go",
        3,
        "unknown_peer",
    );
    assert_eq!(team.desk.stream("log --as bob"), json!([]));

    team.desk.json("send tag:rust later --allow-offline");
    assert_eq!(mail(&team.desk, "bob"), json!(["later"]));
}

#[test]
fn one_failed_copy_fails_the_command_and_the_others_stay_delivered() {
    let team = Team::new();
    let _agents = ["bob", "carol"].map(|name| team.desk.register(name));
    team.desk.json("send bob other --client-msg-id one");

    let run = team.desk.run("send all text --client-msg-id one --json");
    let sent = serde_json::from_str::<Value>(&run.stdout).unwrap()["sent"].clone();
    assert_has(&run.failed(7, "conflict"), "not delivered to 1 of 2 agents");
    assert!(
        sent[0]["delivered"].is_null() && sent[0]["error"]["code"] == "conflict",
        "{sent}"
    );
    assert!(
        sent[1]["delivered"].is_object() && sent[1]["error"].is_null(),
        "{sent}"
    );
}

#[test]
fn answers_are_gathered_and_a_silent_member_is_named() {
    let team = Team::new();
    let bob = team.desk.register("bob");
    let asking = team
        .desk
        .spawn("send all ready? --wait answer --json --as @desk");
    team.desk
        .json(&format!("reply {} yes --as bob", text(&bob.next()["id"])));
    assert_eq!(asking.next()["sent"][0]["answer"]["payload"], "yes");

    let stderr = team
        .desk
        .fails("send all again? --wait answer --timeout 3", 10, "timed_out");
    assert_has(&stderr, "bob@desk");
}

#[test]
fn an_agent_named_all_does_not_capture_the_groups_mail() {
    let team = Team::new();
    let _agents = ["all", "bob"].map(|name| team.desk.register(name));

    team.desk.json("send all@desk one");
    team.desk.json("send all two");
    assert_eq!(mail(&team.desk, "all"), json!(["one", "two"]));
    assert_eq!(mail(&team.desk, "bob"), json!(["two"]));
}

#[test]
fn a_mention_reaches_those_of_a_group_who_may_read() {
    let team = Team::new();
    let _agents = ["bob", "carol"].map(|name| team.desk.register_tagged(name, "rust"));
    team.desk.json("channel create plans --private");
    team.desk.json("channel allow plans bob");

    team.desk
        .json("channel post plans secret --mention tag:rust --mention bob");
    team.desk
        .json("channel post fresh open --mention all --ensure-topic");
    assert_eq!(mail(&team.desk, "bob"), json!(["secret", "open"]));
    assert_eq!(mail(&team.desk, "carol"), json!(["open"]));
}

#[test]
fn quiet_mail_starts_no_turn_and_comes_with_the_next_prompt() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    laptop.dir("coder");
    let mut setup = laptop.command("setup claude --tag rust --tag review");
    assert!(
        setup
            .current_dir(laptop.dir("coder"))
            .output()
            .unwrap()
            .status
            .success()
    );
    // This runs `setup` again, which keeps the tags.
    let mut agent = Harness::start(&laptop, "claude", "coder", "s1");
    agent.event("SessionStart", json!({}));
    agent.event("UserPromptSubmit", json!({"prompt": "work"}));
    let bot = laptop.spawn("register --name bot --tag rust --json --on-message 'cat >> got'");
    bot.next();

    let quiet = team.desk.run("send tag:rust quiet --no-wake --as @desk");
    assert_eq!(quiet.stderr, "");
    assert_eq!(quiet.ok().lines().count(), 2);
    team.desk.json("send bot loud");
    let got = || std::fs::read_to_string(laptop.dir("work").join("got")).unwrap_or_default();
    eventually("the later message is handled", || got().contains("loud"));
    assert!(!got().contains("quiet"), "{}", got());

    assert_eq!(agent.event("Stop", json!({})), Value::Null);
    eventually("a prompt brings it", || {
        let answer = agent.event("UserPromptSubmit", json!({"prompt": "go on"}));
        answer.to_string().contains("1 message")
    });
}

#[test]
fn a_ring_through_a_group_stops() {
    let team = Team::new();
    let ring = ["a", "b"].map(|name| {
        let agent = team.desk.spawn(&format!(
            "register --name {name} --tag ring --json --on-message 'termlink send tag:ring ping'"
        ));
        agent.next();
        agent
    });

    team.desk.json("send a ping --as @desk");
    eventually("a sender is told", || {
        ring.iter()
            .any(|agent| agent.stderr().contains("wakes no one"))
    });
    assert_eq!(team.desk.stream("log --as a").as_array().unwrap().len(), 17);
}
