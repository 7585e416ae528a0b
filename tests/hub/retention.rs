//! What expires goes, from view and from the disk; all else stays as it was.

use serde_json::json;

use crate::support::{Host, Team, assert_has, each, eventually, socket, text};

fn post_lines(host: &Host, topic: &str, numbers: std::ops::Range<u32>) {
    let lines: String = numbers.map(|n| format!("line-{n}\n")).collect();
    host.pipe(&format!("channel post {topic} --lines"), lines)
        .ok();
}

fn await_count(host: &Host, topic: &str, count: u64) {
    eventually("the topic is trimmed", || {
        host.json(&format!("channel info {topic}"))["count"] == count
    });
}

#[test]
fn a_count_keeps_the_last_messages_tells_of_the_gap_and_still_verifies() {
    let mut team = Team::new();
    let desk = &team.desk;
    desk.json("channel create log --retention messages:3");

    let first = desk.json("channel post log --payload first --client-msg-id one");
    desk.stream("channel subscribe log --resume");
    post_lines(desk, "log", 1..10);
    await_count(desk, "log", 3);

    let whole = desk.run("channel subscribe log --json");
    assert_eq!(whole.stdout.lines().count(), 3);
    assert_eq!(whole.stderr, "");
    assert_eq!(
        each(&desk.stream("channel subscribe log --tail 9"), "offset"),
        json!([7, 8, 9])
    );
    assert_has(
        &desk.run("channel subscribe log --resume").stderr,
        "offsets 1 to 6 of log have expired",
    );

    let mut tail = socket::tail(&desk.json("channel url log --cursor 2")).unwrap();
    assert_eq!(
        socket::next(&mut tail),
        Ok(json!({"gap": {"topic": "log", "from": 2, "until": 7}}))
    );
    assert_eq!(socket::next(&mut tail).unwrap()["payload"], "line-7");
    let stderr = desk.fails(
        &format!("agent status {}", text(&first["id"])),
        3,
        "not_found",
    );
    assert_has(&stderr, "expired");
    assert_eq!(
        desk.json("search line")["messages"]
            .as_array()
            .unwrap()
            .len(),
        3
    );

    desk.json("channel info log --verify");
    desk.write("export", desk.run("channel export log").ok());
    assert_eq!(desk.json("channel verify export")["count"], 3);
    assert_eq!(
        desk.json("channel set log --retention forever")["count"],
        3,
        "nothing comes back"
    );

    team.restart();
    let again = team
        .desk
        .json("channel post log --payload first --client-msg-id one");
    assert_eq!(again["duplicate"], true);
    assert_eq!(again["delivered"], first["delivered"]);
    assert_eq!(
        team.desk.json("channel post log --payload next")["delivered"]["offset"],
        10
    );
}

#[test]
fn a_deleted_topic_ends_its_tails_and_passes_nothing_to_the_next_holder_of_its_name() {
    let team = Team::new();
    let maker = team.join("maker");
    let other = team.join("other");
    maker.json("channel create plans");
    maker.json("channel post plans --payload secret --mention @other");
    let mut tail = other.spawn("channel subscribe plans --follow --json");
    tail.next();

    maker.fails("channel set plans", 2, "invalid");
    other.fails("channel delete plans", 5, "forbidden");
    other.fails("channel set plans --retention latest", 5, "forbidden");
    for kept in ["hub:audit", "agent-chat-arc"] {
        team.desk
            .fails(&format!("channel delete {kept}"), 5, "forbidden");
    }

    maker.json("channel delete plans");
    assert_eq!(tail.status(), 3);
    assert_eq!(other.json("agent inbox")["messages"], json!([]));
    maker.fails("channel post plans --payload late", 3, "unknown_topic");

    assert_eq!(
        other.json("channel post plans --ensure-topic --payload new")["delivered"]["offset"],
        1
    );
    assert_eq!(
        each(&other.stream("channel subscribe plans"), "payload"),
        json!(["new"])
    );
    assert_eq!(
        each(
            &other.json("channel info plans --verify")["senders"],
            "sender"
        ),
        json!(["@other"])
    );

    team.desk.json("channel delete plans");
    assert_has(
        &team.desk.run("channel subscribe hub:audit").ok(),
        "deleted the topic plans",
    );
}

#[test]
fn trimming_frees_the_disk_while_posts_go_on() {
    let mut team = Team::embedded();
    team.desk.json("channel create bulk");
    team.desk
        .pipe(
            "channel post bulk --lines",
            ("x".repeat(500_000) + "\n").repeat(80),
        )
        .ok();

    let log_bytes = |host: &Host| -> u64 {
        let segments = host
            .files()
            .into_iter()
            .filter(|file| file.extension().is_some_and(|end| end == "seg"));
        segments
            .flat_map(|file| file.metadata())
            .map(|file| file.len())
            .sum()
    };
    assert!(log_bytes(&team.desk) > 40_000_000);

    team.desk.json("channel set bulk --retention latest");
    let mut posted = 0;
    eventually("the room is free", || {
        post_lines(&team.desk, "agent-chat-arc", posted..posted + 10);
        posted += 10;
        log_bytes(&team.desk) < 2_000_000
    });

    team.hub.kill();
    std::fs::remove_dir_all(team.desk.home().join("hub/index")).unwrap();
    team.restart();
    assert_eq!(
        team.desk.json("channel info agent-chat-arc --verify")["count"],
        posted
    );
    assert_eq!(
        team.desk.json("channel info bulk --verify")["latest_offset"],
        79
    );
    team.desk.json("hub backup copy");
}

#[test]
fn an_attachment_goes_with_the_last_message_that_refers_to_it() {
    let team = Team::embedded();
    let desk = &team.desk;
    let laptop = team.join("laptop");
    desk.write("shared", "twice attached");
    desk.write("own", "once attached");
    let first = desk.json("agent contact @laptop -m one --attach shared --attach own");
    let topic = text(&first["topic"]);
    desk.json("agent contact @laptop -m two --attach shared");

    let blobs = || {
        std::fs::read_dir(desk.home().join("hub/blobs"))
            .unwrap()
            .count()
    };
    assert_eq!(blobs(), 2);

    desk.json(&format!("channel set {topic} --retention latest"));
    eventually("one file goes", || blobs() == 1);

    let mail = &laptop.json("agent inbox")["messages"];
    let path = text(&mail[0]["attachments"][0]["path"]);
    assert_eq!(std::fs::read(path).unwrap(), b"twice attached");

    desk.json(&format!("channel redact {topic} 1"));
    eventually("the other goes", || blobs() == 0);
}
