//! Hosts that come and go: CI runners, leaving, and starting before the hub does.

use serde_json::json;

use crate::support::{Host, Team, assert_has, each, eventually, free_port, text};

fn runner(invite: &str) -> (Host, String) {
    let host = Host::new();
    let joined = host.json(&format!("join {invite} --name runner"));
    (host, text(&joined["host"]))
}

fn hosts(team: &Team) -> String {
    each(&team.desk.json("hub members")["members"], "host").to_string()
}

#[test]
fn runners_get_unique_names_and_those_that_have_gone_make_no_name_ambiguous() {
    let team = Team::new();
    let invite = text(&team.desk.json("hub invite --ephemeral")["invite"]);
    let (first, first_name) = runner(&invite);
    let (second, second_name) = runner(&invite);
    assert_ne!(first_name, second_name);

    first.json("channel post agent-chat-arc -m done --as builder");
    let builder = second.register("builder");
    team.desk.json("send builder hello");
    assert_eq!(builder.next()["payload"], "hello");
}

#[test]
fn a_runner_retires_once_it_has_been_away_and_its_messages_stay() {
    let team = Team::new();
    let invite = text(&team.desk.json("hub invite --ephemeral --retire-after 5s")["invite"]);
    let (staying, staying_name) = runner(&invite);
    let _online = staying.register("watcher");
    let (gone, gone_name) = runner(&invite);
    gone.json("channel post agent-chat-arc -m done --as builder");

    eventually("the runner retires", || !hosts(&team).contains(&gone_name));
    assert_has(&hosts(&team), &staying_name);
    let agents = team.desk.json("discover --all")["sessions"].take();
    assert_eq!(each(&agents, "display_name"), json!(["watcher"]));

    let posts = team.desk.stream("channel subscribe agent-chat-arc");
    assert_eq!(posts[0]["sender"], format!("builder@{gone_name}"));
    assert_eq!(gone.run("channel list").status, 5);
}

#[test]
fn leaving_frees_the_name_but_waits_for_the_outbox_and_keeps_the_last_admin() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.hub.kill();
    laptop.json("send @desk bye --queue --timeout 200ms");
    team.restart();

    assert_has(&laptop.fails("leave", 7, "conflict"), "outbox");
    laptop.json("outbox flush");
    laptop.json("leave");
    laptop.fails("channel list", 4, "not_joined");
    assert_eq!(team.desk.json("inbox")["messages"][0]["payload"], "bye");

    team.join("laptop");
    assert_ne!(team.desk.run("leave").status, 0);
    team.desk.json("hub members");
}

#[test]
fn a_worker_waits_for_a_hub_that_is_away() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.hub.kill();

    let worker = laptop.spawn("worker --json --name runner --allow @desk -- true");
    eventually("it says that it waits", || {
        worker.stderr().contains("waiting for the hub")
    });
    team.restart();
    assert_eq!(worker.next()["display_name"], "runner");
}

#[test]
fn a_restart_keeps_the_flags_and_a_start_with_others_says_what_it_drops() {
    let desk = Host::new();
    let http = format!("127.0.0.1:{}", free_port());
    let listen = format!("--listen 127.0.0.1:{}", free_port());
    let first = desk.json(&format!("hub start --detach {listen} --http-listen {http}"));

    let again = desk.json("hub restart");
    desk.json("hub stop");
    assert_ne!(again["pid"], first["pid"]);
    assert_eq!(again["url"], first["url"]);
    assert_has(&text(&again["http_url"]), &http);

    let plain = desk.run(&format!("hub start --detach {listen}"));
    desk.json("hub stop");
    assert_has(&plain.stderr, &format!("--http-listen was {http}"));
}
