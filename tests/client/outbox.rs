//! The outbox and automatic batches, against a hub whose limits are lowered.

use std::ops::Range;

use futures_util::future::join_all;
use rustix::process::Signal;
use serde_json::{Value, json};
use termlink_client::{Code, Destination, Draft, Home, Membership, Outgoing, Topic};

use crate::support::{Host, Team, assert_has, each, eventually, files_in, text};

#[test]
fn the_outbox_keeps_to_the_rate_limit() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.restart_with("--max-rate 20");
    push_numbers(&laptop, 0..80);

    assert_eq!(laptop.json("outbox flush")["entries"], json!([]));
    assert_eq!(lobby(&laptop), numbers(0..80));
}

#[tokio::test]
async fn only_an_illegal_post_fails_in_an_automatic_batch() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.restart_with(LOW_LIMITS);
    let client = hub_of(&laptop).connect().await.unwrap();

    let mut drafts: Vec<_> = (0..300).map(|n| Draft::note(n.to_string())).collect();
    drafts.insert(100, Draft::note("x".repeat(101)));
    drafts.insert(200, Draft::note("x").with("key", "v".repeat(50)));
    let posts = drafts
        .into_iter()
        .map(|draft| client.post(Topic::lobby(), draft));

    for (index, outcome) in join_all(posts).await.into_iter().enumerate() {
        let expected = [100, 200].contains(&index).then_some(Code::OverLimit);
        assert_eq!(outcome.err().map(|error| error.code), expected, "{index}");
    }
    assert_eq!(lobby(&laptop), numbers(0..300));
}

#[test]
fn only_an_illegal_line_fails() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.restart_with(&format!("{LOW_LIMITS} --max-rate 5"));
    let input = lines(0..300) + &"x".repeat(101) + "\n" + &lines(300..310);
    let post = "channel post agent-chat-arc --lines --client-msg-id all --json";

    // A repeat stores nothing twice, also once the limits are raised.
    for _ in 0..2 {
        let stderr = laptop.pipe(post, &input).failed(2, "over_limit");
        assert_has(&stderr, "line 301: bytes in the body");
        assert_eq!(lobby(&laptop), numbers(0..300));
    }
    team.restart();
    laptop.pipe(post, &input).json();
    assert_eq!(lobby(&laptop).as_array().unwrap().len(), 311);
}

#[test]
fn only_an_illegal_queued_line_is_refused_and_it_can_be_retried() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.hub.kill();
    let input = lines(0..100) + &"x".repeat(101) + "\n" + &lines(100..200);
    let post = "channel post agent-chat-arc --lines --queue --client-msg-id all --json";
    laptop.pipe(post, input).json();

    team.restart_with(LOW_LIMITS);
    let left = laptop.json("outbox flush")["entries"].clone();
    assert_eq!(each(&left, "state"), json!(["refused"]));
    assert_eq!(lobby(&laptop), numbers(0..200));

    team.restart();
    laptop.fails("outbox retry unknown", 3, "not_found");
    let retry = format!("outbox retry {}", text(&left[0]["id"]));
    assert_eq!(laptop.json(&retry)["entries"], json!([]));
    assert_eq!(lobby(&laptop)[200], "x".repeat(101));
}

#[test]
fn the_sender_of_a_refused_entry_is_told_once_by_mail() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    laptop.id("alice");
    team.hub.kill();
    for sender in ["alice", "@laptop"] {
        laptop.json(&format!("send nobody hi --queue --timeout 1 --as {sender}"));
    }

    team.restart();
    laptop.json("outbox flush");
    let refused = laptop.json("outbox flush")["entries"].take();

    for (index, sender) in ["alice", "@laptop"].into_iter().enumerate() {
        let mail = laptop.json(&format!("inbox --as {sender}"))["messages"].take();
        assert_eq!(each(&mail, "msg_type"), json!(["undelivered"]));
        assert_eq!(mail[0]["metadata"]["outbox_id"], refused[index]["id"]);
    }
}

#[test]
fn a_running_agent_hears_that_its_queued_message_was_refused() {
    let team = Team::new();
    let alice = team.desk.register("alice");

    let outgoing = Outgoing::new(
        Destination::Topic {
            name: "missing".parse().unwrap(),
            create: false,
        },
        vec![Draft::note("hi")],
    );
    let outbox = hub_of(&team.desk).outbox();
    outbox.push("alice".parse().ok(), outgoing).unwrap();

    assert_eq!(alice.next()["msg_type"], "undelivered");
}

#[test]
fn a_sender_that_gets_the_refusal_itself_gets_no_mail() {
    let team = Team::new();
    team.desk.fails("send nobody hi --queue", 3, "unknown_peer");

    assert_eq!(team.desk.json("inbox")["messages"], json!([]));
}

#[test]
fn others_go_on_while_a_process_that_sends_the_outbox_is_suspended() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.restart_with("--max-rate 1");
    push_numbers(&laptop, 0..100);

    let mut suspended = laptop.spawn("outbox flush");
    eventually("it has begun", || lobby(&team.desk) != json!([]));
    suspended.signal(Signal::STOP);
    team.restart();

    laptop.json("channel post agent-chat-arc -m 100");
    assert_eq!(lobby(&team.desk), numbers(0..101));

    suspended.signal(Signal::CONT);
    suspended.status();
    assert_eq!(lobby(&team.desk), numbers(0..101));
    assert_eq!(laptop.json("outbox")["entries"], json!([]));
}

#[test]
fn processes_that_send_side_by_side_store_each_entry_once_and_in_order() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    team.hub.kill();
    let post = "channel post agent-chat-arc --lines --queue --timeout 1 --client-msg-id all";
    laptop.pipe(post, lines(0..200)).ok();
    push_numbers(&laptop, 200..230);

    // With the lock taken, they all give up waiting at about the same time.
    let outbox = hub_of(&laptop).dir().join("outbox");
    let lock = std::fs::File::create(outbox.join(".sending")).unwrap();
    lock.lock().unwrap();
    team.restart_with("--max-batch 2000");

    for mut flush in [(); 4].map(|()| laptop.spawn("outbox flush")) {
        assert_eq!(flush.status(), 0, "{}", flush.stderr());
    }
    assert_eq!(lobby(&team.desk), numbers(0..230));
    assert_eq!(files_in(&outbox), [outbox.join(".sending")]);
}

#[tokio::test]
async fn a_batch_that_must_stay_whole_is_refused_whole() {
    let mut team = Team::new();
    team.restart_with("--max-batch 2000 --max-frame 1100000");
    let client = hub_of(&team.desk).connect().await.unwrap();

    for (bytes, flag) in [(1_500, "--max-batch"), (600_000, "--max-frame")] {
        let mut outgoing = to_lobby("x".repeat(bytes));
        outgoing.drafts.push(outgoing.drafts[0].clone());
        assert!(
            client.send(&outgoing).await.unwrap_err().limit().is_some(),
            "{flag}"
        );
    }
    let next = client.send(&to_lobby("fits".to_owned())).await;
    assert_eq!(next.unwrap().offset, 0);
}

#[tokio::test]
async fn a_flush_reports_a_delivery_before_the_entry_is_gone() {
    let team = Team::new();
    let client = hub_of(&team.desk).connect().await.unwrap();
    let outbox = client.membership().outbox();
    outbox.push(None, to_lobby("one".to_owned())).unwrap();

    // So a flush that is dropped at any point has either reported the entry, or left it.
    let mut entries_at_report = None;
    let report = |_: &_, _| entries_at_report = Some(outbox.entries().unwrap().count());
    outbox.flush(&client, report).await.unwrap();

    assert_eq!(entries_at_report, Some(1));
    assert_eq!(outbox.entries().unwrap().count(), 0);
}

fn hub_of(host: &Host) -> Membership {
    Home::at(host.home()).unwrap().hub(None).unwrap()
}

fn push_numbers(host: &Host, range: Range<u32>) {
    let outbox = hub_of(host).outbox();
    for number in range {
        outbox.push(None, to_lobby(number.to_string())).unwrap();
    }
}

fn to_lobby(body: String) -> Outgoing {
    let to = Destination::Topic {
        name: Topic::lobby(),
        create: false,
    };
    Outgoing::new(to, vec![Draft::note(body)])
}

fn lobby(host: &Host) -> Value {
    let messages = host.stream("channel subscribe agent-chat-arc --limit 0");
    each(&messages, "payload")
}

fn numbers(range: Range<u32>) -> Value {
    range.map(|number| number.to_string()).collect()
}

fn lines(range: Range<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}

const LOW_LIMITS: &str = "--max-batch 2000 --max-body 100 --max-metadata 50";
