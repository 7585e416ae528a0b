//! `termlink log`, and the list of threads.

use serde_json::json;

use crate::support::{Team, assert_has, each};

#[test]
fn the_log_has_all_that_one_may_read_in_order_and_marks_nothing() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let server = team.join("server");
    laptop.id("bob");
    server.id("carol");
    for line in [
        "channel post agent-chat-arc '[T-1] one'",
        "send bob '[PROJ-2] two' --allow-offline",
        "send carol '[T-3] hidden' --allow-offline",
    ] {
        server.json(&format!("{line} --as alice"));
    }
    laptop
        .pipe(
            "channel post news --lines --ensure-topic",
            "[T-1] three\nsecret\nfour\n",
        )
        .ok();
    laptop.json("channel redact news 1");

    let bodies = |flags: &str| each(&laptop.stream(&format!("log {flags}")), "payload");
    let all = json!([
        "[T-1] one",
        "[PROJ-2] two",
        "[T-1] three",
        null,
        "four",
        "redacted #1"
    ]);
    assert_eq!(bodies(""), all);
    assert_eq!(bodies("--since 1h"), all);
    assert_eq!(bodies("--since 2099-01-01"), json!([]));
    assert_eq!(bodies("--limit 2"), json!(["four", "redacted #1"]));
    assert_eq!(bodies("--since 1h --limit 1"), json!(["[T-1] one"]));
    assert_eq!(bodies("--thread t-1"), json!(["[T-1] one", "[T-1] three"]));
    assert_eq!(bodies("--thread T-1 --from alice"), json!(["[T-1] one"]));
    assert_eq!(bodies("--from alice --limit 1"), json!(["[PROJ-2] two"]));
    laptop.fails("log --from nobody", 3, "unknown_peer");

    let lines = laptop.stream("log");
    assert_eq!(lines[1]["to"], "bob@laptop");
    assert_eq!(
        bodies(&format!("--cursor {} --limit 2", lines[2]["cursor"])),
        json!([null, "four"])
    );
    assert_has(&laptop.run("log").ok(), "alice@server → bob@laptop");
    assert_eq!(laptop.json("inbox --peek --as bob")["unread"], 1);

    let threads = laptop.json("agent thread")["threads"].clone();
    assert_eq!(each(&threads, "thread"), json!(["T-1", "PROJ-2"]));
    assert_eq!(each(&threads, "count"), json!([2, 1]));
    assert_eq!(threads[0]["last_ts"], lines[2]["ts"]);
}

#[test]
fn a_follower_misses_nothing_across_a_killed_hub_and_sees_new_topics() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    let post = |team: &Team, number: u32| {
        team.desk.json(&format!(
            "channel post t{number} '[T-1] {number}' --ensure-topic"
        ));
    };
    post(&team, 0);

    let followers =
        ["", "--thread T-1"].map(|flags| laptop.spawn(&format!("log --follow --json {flags}")));
    let expect = |number: u32| {
        for follower in &followers {
            assert_eq!(follower.next()["payload"], format!("[T-1] {number}"));
        }
    };
    expect(0);
    post(&team, 1);
    expect(1);

    team.restart();
    (2..5).for_each(|number| post(&team, number));
    (2..5).for_each(expect);
}

#[test]
fn a_deleted_topic_leaves_the_log() {
    let team = Team::new();
    let laptop = team.join("laptop");
    laptop.json("channel post old '[T-1] gone' --ensure-topic");
    laptop.json("channel delete old");
    laptop.json("channel post old new --ensure-topic");

    assert_eq!(each(&laptop.stream("log"), "payload"), json!(["new"]));
    assert_eq!(laptop.json("agent thread")["threads"], json!([]));
}
