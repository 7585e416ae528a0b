//! Mail that piles up, and old versions of handoff notes.

use serde_json::{Value, json};
use termlink_client::{Draft, Home, Topic};

use crate::support::{Host, Run, Team, assert_has, each, eventually, text};

#[tokio::test]
async fn the_count_of_a_backlog_follows_reads_rights_retention_and_deletion() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let bob = laptop.id("bob").parse().unwrap();
    team.desk.json("channel create busy");

    let hub = Home::at(team.desk.home()).unwrap().hub(None).unwrap();
    let client = hub.connect().await.unwrap();
    let topic: Topic = "busy".parse().unwrap();
    let posts = (0..300).map(|_| client.post(topic.clone(), Draft::chat("look").mention(bob)));
    futures_util::future::try_join_all(posts).await.unwrap();

    let unread = || laptop.json("agent inbox --peek --limit 1 --as bob")["unread"].clone();
    assert_eq!(unread(), 300);
    assert_eq!(laptop.json("agent inbox --limit 5 --as bob")["unread"], 295);

    team.desk.json("channel deny busy bob");
    assert_eq!(unread(), 0);
    team.desk.json("channel allow busy bob");
    assert_eq!(unread(), 295);

    team.desk.json("channel set busy --retention messages:100");
    let page = laptop.json("agent inbox --limit 1 --as bob");
    assert_eq!(each(&page["messages"], "offset"), json!([200]));
    assert_eq!(page["unread"], 99);

    team.desk.json("channel delete busy");
    assert_eq!(unread(), 0);
}

#[test]
fn of_another_persons_versions_only_an_admin_prunes_and_only_the_shared_ones() {
    let team = Team::new();
    let [laptop, sam] = ["laptop", "sam"].map(|name| team.join(name));
    for host in [&team.desk, &laptop, &sam] {
        clone_repository(host);
    }
    save(&sam, "plan --share", "stale");
    save(&sam, "plan", "current");

    assert_eq!(prune(&laptop, "plan"), json!([0, 1]));
    assert_eq!(prune(&team.desk, "plan"), json!([1, 0]));
    assert_eq!(pick_up(&sam, "plan --version 1"), "stale");
}

#[test]
fn pruning_erases_the_old_versions_of_all_of_a_persons_hosts() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    clone_repository(&team.desk);
    clone_repository(&laptop);
    save(&team.desk, "plan", "stale-one");
    save(&laptop, "plan", "stale-two");
    save(&laptop, "plan", "current");
    save(&laptop, "gone", "stale-three");
    laptop.json("handoff delete gone");

    assert_eq!(prune(&laptop, "--older-than 1h"), json!([0, 0]));
    assert_eq!(prune(&laptop, "--branch other"), json!([0, 0]));
    assert_eq!(prune(&laptop, "plan"), json!([2, 0]));
    assert_eq!(pick_up(&laptop, "gone --version 1"), "stale-three");
    assert_eq!(prune(&team.desk, "--all"), json!([1, 0]));
    assert_eq!(prune(&team.desk, "--all"), json!([0, 0]));

    assert_only_the_current_version_is_left(&laptop, 3);
    for file in team.desk.files() {
        let content = std::fs::read(&file).unwrap_or_default();
        assert!(
            !content.windows(6).any(|bytes| bytes == b"stale-"),
            "{file:?}"
        );
    }
    assert_eq!(save(&laptop, "plan", "next")["version"], 4);
}

#[test]
fn old_versions_expire_only_by_the_setting() {
    let mut team = Team::new();
    clone_repository(&team.desk);
    save(&team.desk, "plan", "stale");
    save(&team.desk, "plan", "current");

    team.restart_with("--keep-note-versions 1h");
    assert_eq!(pick_up(&team.desk, "plan --version 1"), "stale");

    team.restart_with("--keep-note-versions 1ms");
    eventually("the old version expires", || {
        team.desk.run("handoff pickup plan --version 1").status != 0
    });
    assert_only_the_current_version_is_left(&team.desk, 2);
}

#[test]
fn a_redacted_version_keeps_its_number_and_shows_no_text() {
    let team = Team::new();
    clone_repository(&team.desk);
    save(&team.desk, "plan", "harmless");
    let saved = save(&team.desk, "plan", "hunter2");

    let place = text(&saved["entryLocator"]).replace('#', " ");
    team.desk.json(&format!("channel redact {place}"));
    assert_has(&team.desk.run("handoff list").ok(), "(redacted)");
    assert_has(
        &team.desk.fails("handoff pickup plan", 3, "not_found"),
        "--version",
    );
    assert_eq!(pick_up(&team.desk, "plan --version 1"), "harmless");

    assert_eq!(save(&team.desk, "plan", "current")["version"], 3);
    assert_eq!(prune(&team.desk, ""), json!([1, 0]));
    assert_only_the_current_version_is_left(&team.desk, 3);
}

#[track_caller]
fn assert_only_the_current_version_is_left(host: &Host, version: u64) {
    let listed = host.json("handoff list")["data"]["handoffs"].clone();
    assert_eq!(each(&listed, "version"), json!([version]));
    assert_eq!(pick_up(host, "plan"), "current");
    for old in 1..version {
        host.fails(
            &format!("handoff pickup plan --version {old}"),
            3,
            "not_found",
        );
    }

    let locator = text(&listed[0]["entryLocator"]);
    let (topic, _) = locator.split_once('#').unwrap();
    host.json(&format!("channel info {topic} --verify"));
    let export = host.run(&format!("channel export {topic}")).ok();
    assert!(export.contains("current") && !export.contains("stale"));
}

fn clone_repository(host: &Host) {
    for line in [
        "init -q -b main",
        "remote add origin https://example.org/app",
    ] {
        Run::of(host.program("git").args(line.split(' ')), b"").ok();
    }
}

fn save(host: &Host, slug: &str, content: &str) -> Value {
    host.pipe(&format!("handoff save {slug} --json"), content)
        .json()["data"]
        .clone()
}

fn pick_up(host: &Host, arguments: &str) -> String {
    text(&host.json(&format!("handoff pickup {arguments}"))["data"]["content"])
}

/// How many versions were erased, and how many were kept.
fn prune(host: &Host, arguments: &str) -> Value {
    let pruned = &host.json(&format!("handoff prune {arguments}"))["data"];
    json!([pruned["erased"], pruned["kept"]])
}
