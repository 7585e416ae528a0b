//! Posting to topics and reading them back.

use std::process::Stdio;

use serde_json::json;

use crate::support::{Team, assert_has, each};

#[test]
fn create_post_list_and_describe() {
    let team = Team::new();
    let desk = &team.desk;
    assert_eq!(
        desk.json("channel create Builds --description 'CI news'")["created"],
        true
    );
    assert_eq!(desk.json("channel create builds")["created"], false);

    desk.json(
        "channel post builds --payload '[t-7] green' --metadata commit=a=b --msg-type status",
    );
    desk.pipe(
        "channel post BUILDS --reply-to 0 --as bob --json",
        b"\xff\0",
    )
    .json();

    let read = desk.stream("channel subscribe builds");
    assert_eq!(
        each(&read, "metadata"),
        json!([{"_thread": "T-7", "commit": "a=b"}, {"in_reply_to": "0"}])
    );
    assert_eq!(each(&read, "payload"), json!(["[t-7] green", null]));
    assert_eq!(
        each(&read, "payload_b64"),
        json!(["W3QtN10gZ3JlZW4=", "/wA="])
    );

    let listed = desk.json("channel list --as bob");
    assert_eq!(each(&listed["topics"], "latest_offset"), json!([null, 1]));

    let info = desk.json("channel info builds --verify");
    assert_eq!(info["description"], "CI news");
    assert_eq!(each(&info["senders"], "posts"), json!([1, 1]));
    assert_eq!(
        each(&info["invariants"], "holds"),
        json!([true, true, true, true, true])
    );
}

#[test]
fn bad_posts_store_nothing() {
    let team = Team::new();
    let before = team.desk.json("channel list");

    let large = format!("--payload x --metadata k={}", "v".repeat(70_000));
    for (flags, code) in [
        ("--payload ''", "invalid"),
        ("--lines", "invalid"),
        ("--payload x --reply-to 0", "invalid"),
        ("--payload x --metadata in_reply_to=00", "invalid"),
        ("--payload x --msg-type ''", "invalid"),
        ("--payload '[T-1] x' --metadata _thread=T-2", "invalid"),
        ("--payload x --metadata nothing", "invalid"),
        ("--payload x --no-such-flag", "invalid"),
        (&large, "over_limit"),
    ] {
        team.desk
            .fails(&format!("channel post agent-chat-arc {flags}"), 2, code);
    }

    let stderr = team
        .desk
        .fails("channel post nowhere --payload x", 3, "unknown_topic");
    assert_has(&stderr, "channel create");
    team.desk.fails(
        "channel post agent-chat-arc --payload x --mention nobody",
        3,
        "unknown_peer",
    );
    for name in ["dm:a:b", "job:1", "a/b"] {
        team.desk
            .fails(&format!("channel create {name}"), 2, "invalid");
    }
    assert_eq!(team.desk.json("channel list"), before);
}

#[test]
fn a_repeated_id_is_stored_once() {
    let team = Team::new();
    let post = "channel post t --ensure-topic --client-msg-id build-1 --payload";

    let first = team.desk.json(&format!("{post} a"));
    let again = team.desk.json(&format!("{post} a"));
    assert_eq!(again["delivered"], first["delivered"]);
    assert_eq!(again["duplicate"], true);

    team.desk.fails(&format!("{post} b"), 7, "conflict");
    assert_eq!(
        team.desk.json(&format!("{post} b --as other"))["delivered"]["offset"],
        1
    );
}

#[test]
fn lines_become_messages_and_reading_can_start_anywhere() {
    let team = Team::new();
    let lines: String = (0..600)
        .map(|n| format!("[T-{}] {n}\r\n\r\n", n % 3))
        .collect();
    for _ in 0..2 {
        let post = "channel post t --ensure-topic --lines --client-msg-id log --json";
        assert_eq!(
            team.desk.pipe(post, format!("\u{feff}{lines}")).json()["delivered"]["offset"],
            599
        );
    }

    let offsets = |flags: &str| {
        each(
            &team.desk.stream(&format!("channel subscribe t {flags}")),
            "offset",
        )
    };
    assert_eq!(
        team.desk.stream("channel subscribe t --limit 1")[0]["payload"],
        "[T-0] 0"
    );
    assert_eq!(offsets(""), json!((0..100).collect::<Vec<_>>()));
    assert_has(
        &team.desk.run("channel subscribe t --json").stderr,
        "--cursor 100",
    );
    assert_eq!(
        offsets("--since 1h --limit 0"),
        json!((0..600).collect::<Vec<_>>())
    );
    assert_eq!(
        offsets("--cursor 254 --limit 4"),
        json!([254, 255, 256, 257])
    );
    assert_eq!(offsets("--tail 2"), json!([598, 599]));
    assert_eq!(offsets("--tail 2 --thread t-1"), json!([595, 598]));
    assert_eq!(
        offsets("--thread T-2 --limit 0"),
        json!((2..600).step_by(3).collect::<Vec<_>>())
    );
    assert_eq!(offsets("--cursor 600"), json!([]));
}

#[test]
fn the_largest_body_goes_through_and_a_closed_pipe_is_quiet() {
    let team = Team::new();
    let body = "x".repeat(1 << 20);

    team.desk
        .pipe(
            "channel post agent-chat-arc --lines --json",
            format!("{body}\n{body}\n{body}"),
        )
        .json();
    let messages = team.desk.stream("channel subscribe agent-chat-arc");
    assert_eq!(each(&messages, "payload"), json!([body, body, body]));

    let mut command = team.desk.command("channel subscribe agent-chat-arc");
    let mut reader = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    drop(reader.stdout.take());
    let output = reader.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(0));
    assert_eq!(output.stderr, b"");
}

#[test]
fn a_bad_line_stops_the_input_just_there() {
    let team = Team::new();

    let run = team.desk.pipe(
        "channel post agent-chat-arc --lines --metadata _thread=T-1 --json",
        "a\nb\n[T-2] c\nd",
    );
    assert_has(&run.stdout, r#""sent_lines":2"#);
    assert_has(&run.failed(2, "invalid"), "line 3");
    let messages = team.desk.stream("channel subscribe agent-chat-arc");
    assert_eq!(each(&messages, "payload"), json!(["a", "b"]));
}

#[tokio::test]
async fn posts_that_wait_together_share_batches_and_keep_their_order_and_own_outcomes() {
    use termlink_client::{Code, Draft, Home, Topic};
    let team = Team::new();
    let client = Home::at(team.desk.home())
        .unwrap()
        .hub(None)
        .unwrap()
        .connect()
        .await
        .unwrap();
    let draft = |n: u64| {
        if n == 300 {
            Draft::note("bad").reply_to(9999)
        } else {
            Draft::note(n.to_string())
        }
    };

    let posts: Vec<_> = (0..1000)
        .map(|n| client.post(Topic::lobby(), draft(n)))
        .collect();
    let mut outcomes = futures_util::future::join_all(posts).await;
    assert_eq!(outcomes.remove(300).unwrap_err().code, Code::Invalid);
    let offsets = outcomes.into_iter().map(|outcome| outcome.unwrap().offset);
    assert!(offsets.eq(0..999));

    let stored = each(
        &team
            .desk
            .stream("channel subscribe agent-chat-arc --limit 0"),
        "payload",
    );
    let expected: Vec<_> = (0..1000)
        .filter(|&n| n != 300)
        .map(|n| n.to_string())
        .collect();
    assert_eq!(stored, json!(expected));

    let export = team.desk.run("channel export agent-chat-arc").ok();
    let batches = export.matches(r#"{"batch""#).count();
    assert!(batches < 10);

    // Each of these needs a batch of its own, so they outnumber the requests that may be open.
    let posts: Vec<_> = (0..1500)
        .map(|_| client.post(Topic::lobby(), Draft::note("re").reply_to(0)))
        .collect();
    let outcomes = futures_util::future::join_all(posts).await;
    let offsets = outcomes.into_iter().map(|outcome| outcome.unwrap().offset);
    assert!(offsets.eq(999..2499));
}

#[test]
fn bench_runs_each_work_and_leaves_nothing_behind() {
    let team = Team::new();

    let results = team.desk.json("bench --messages 50 --clients 3")["results"].clone();
    assert_eq!(
        each(&results, "work"),
        json!(["post", "pipeline", "tails", "replay", "latency"])
    );
    assert_eq!(
        each(&team.desk.json("channel list")["topics"], "name"),
        json!(["agent-chat-arc", "hub:audit"])
    );
}
