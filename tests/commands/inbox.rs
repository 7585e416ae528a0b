//! Mail reaches its reader, and its sender learns when.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Host, Run, Team, assert_has, each, eventually, text};

fn send(host: &Host, body: &str) -> String {
    text(
        &host.json(&format!(
            "agent contact bob -m '{body}' --allow-offline --as alice"
        ))["id"],
    )
}

fn payloads(document: &Value) -> Value {
    each(&document["messages"], "payload")
}

#[test]
fn a_first_message_goes_from_stored_to_answered_across_a_restart() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    laptop.id("bob");
    let id = send(&team.desk, "[T-7] which schema?");

    let status = |team: &Team| team.desk.json(&format!("agent status {id} --as alice"));
    assert_eq!(laptop.json("agent inbox --peek --as bob")["unread"], 1);
    assert_eq!(status(&team)["state"], "stored");

    let inbox = laptop.json("agent inbox --as bob");
    assert_eq!(payloads(&inbox), json!(["[T-7] which schema?"]));
    assert_eq!(inbox["unread"], 0);

    team.restart();
    assert_eq!(payloads(&laptop.json("agent inbox --as bob")), json!([]));

    laptop.json("agent contact alice -m unrelated --allow-offline --as bob");
    assert_eq!(status(&team)["state"], "read");

    let info = team.desk.json(&format!(
        "channel info {}",
        text(&inbox["messages"][0]["topic"])
    ));
    assert_eq!(
        info["receipts"],
        json!([{"sender_id": laptop.id("bob"), "sender": "bob@laptop", "up_to": 0}])
    );

    let answer = text(&inbox["messages"][0]["reply_with"]).replace('…', "the new one");
    Run::of(laptop.program("sh").args(["-c", &answer]), b"").ok();
    let status = status(&team);
    assert_eq!(status["state"], "answered");
    assert_eq!(
        status["answer"]["metadata"],
        json!({"_thread": "T-7", "in_reply_to": "0"})
    );
    assert!(status["stored_at"].as_u64() <= status["read_at"].as_u64());
    assert!(status["read_at"].as_u64() <= status["answered_at"].as_u64());
    assert_eq!(
        each(&team.desk.json("agent status --as alice")["sent"], "state"),
        json!(["answered"])
    );
    assert_eq!(
        payloads(&laptop.json("agent inbox --all --as bob")),
        json!(["[T-7] which schema?"])
    );
    laptop.id("eve");
    laptop.fails(&format!("agent status {id} --as eve"), 5, "forbidden");
}

#[test]
fn a_closed_pipe_loses_no_mail() {
    let team = Team::new();
    team.desk.id("bob");
    team.desk
        .pipe(
            "agent contact bob --file - --allow-offline",
            "x".repeat(1 << 20),
        )
        .ok();

    for format in ["", "--json"] {
        let mut reader = team
            .desk
            .command(&format!("agent inbox --as bob {format}"))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        drop(reader.stdout.take());
        reader.wait().unwrap();
    }
    assert_eq!(team.desk.json("agent inbox --peek --as bob")["unread"], 1);
}

#[test]
fn a_question_and_its_answer_are_one_command() {
    let mut team = Team::new();
    team.desk.id("bob");
    team.desk.id("alice");
    team.desk
        .json("agent contact alice -m earlier --allow-offline --as bob");

    let bob = team.desk.spawn("agent inbox --wait --json --as bob");
    let mut alice = team
        .desk
        .spawn("agent contact bob -m question --allow-offline --wait answer --json --as alice");
    let question = bob.next()["messages"][0].clone();

    team.restart();
    team.desk.json(&format!(
        "agent reply {} -m answer --as bob",
        text(&question["id"])
    ));
    assert_eq!(alice.next()["answer"]["payload"], "answer");
    assert_eq!(alice.status(), 0);

    let info = team
        .desk
        .json(&format!("channel info {}", text(&question["topic"])));
    assert_eq!(
        each(&info["receipts"], "sender"),
        json!(["bob@desk"]),
        "alice has skipped offset 0"
    );
    assert_eq!(
        payloads(&team.desk.json("agent inbox --as alice")),
        json!(["earlier"])
    );
}

#[test]
fn a_timeout_says_that_the_message_stays_delivered() {
    let team = Team::new();
    team.desk.id("bob");

    let run = team
        .desk
        .run("agent contact bob -m hello --allow-offline --wait read --timeout 3 --json");
    let document: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(run.status, 10);
    assert_eq!(document["delivered"]["offset"], 0);
    assert_has(
        &run.stderr,
        &format!("{} stays delivered", text(&document["id"])),
    );
    team.desk
        .fails("agent inbox --wait --timeout 2", 10, "timed_out");
}

#[test]
fn mentions_are_mail_and_a_reply_finds_its_way_back() {
    let team = Team::new();
    team.desk.id("bob");
    let lines: String = (0..300).map(|n| format!("{n}\n")).collect();
    team.desk
        .pipe(
            "channel post agent-chat-arc --lines --mention bob --as alice",
            lines,
        )
        .ok();
    team.desk
        .json("channel post agent-chat-arc --payload 'for no one' --as alice");

    let first = team.desk.json("agent inbox --limit 2 --as bob");
    assert_eq!(payloads(&first), json!(["0", "1"]));
    assert_eq!(first["unread"], 298);

    let rest = team.desk.json("agent inbox --limit 0 --since 1h --as bob");
    assert_eq!(
        payloads(&rest),
        json!((2..300).map(|n| n.to_string()).collect::<Vec<_>>())
    );
    assert_eq!(rest["unread"], 0);

    team.desk.json(&format!(
        "agent reply {} -m seen --as bob",
        text(&first["messages"][1]["id"])
    ));
    assert_eq!(
        team.desk.json("agent inbox --as alice")["messages"][0]["metadata"]["in_reply_to"],
        "1"
    );
}

#[test]
fn resume_goes_on_where_it_stopped() {
    let mut team = Team::new();
    team.desk.id("bob");
    team.desk
        .pipe("channel post agent-chat-arc --lines", "a\nb\nc")
        .ok();

    let resume = |team: &Team, flags: &str| {
        each(
            &team.desk.stream(&format!(
                "channel subscribe agent-chat-arc --resume {flags}"
            )),
            "payload",
        )
    };
    assert_eq!(resume(&team, "--limit 2"), json!(["a", "b"]));

    team.restart();
    assert_eq!(resume(&team, ""), json!(["c"]));
    assert_eq!(resume(&team, ""), json!([]));
    assert_eq!(resume(&team, "--as bob --limit 1"), json!(["a"]));

    let _tail = team
        .desk
        .spawn("channel subscribe agent-chat-arc --resume --follow --as bob");
    eventually("the tail's progress is noted", || {
        each(
            &team.desk.json("channel info agent-chat-arc")["receipts"],
            "up_to",
        ) == json!([2, 2])
    });
}

#[test]
fn threads_and_searches_span_what_the_caller_may_read() {
    let team = Team::new();
    let laptop = team.join("laptop");
    team.desk.id("bob");
    send(&team.desk, "[T-1] Parser secret");
    let lines: String = (0..600)
        .map(|n| format!("[T-{}] parser ÜBER {n}\n", n % 2))
        .collect();
    team.desk
        .pipe("channel post agent-chat-arc --lines --as bob", lines)
        .ok();

    let count = |host: &Host, line: &str| host.json(line)["messages"].as_array().unwrap().len();
    assert_eq!(count(&team.desk, "agent thread t-1 --as bob"), 301);
    assert_eq!(count(&laptop, "agent thread T-1"), 300);
    assert_eq!(count(&team.desk, "search secret parser"), 1);
    assert_eq!(count(&laptop, "search secret"), 0);
    assert_eq!(count(&team.desk, "search parser --from alice"), 1);
    assert_eq!(count(&team.desk, "search secret --topic agent-chat-arc"), 0);

    let mut offsets = Vec::new();
    let mut before = String::new();
    loop {
        let page = laptop.json(&format!(
            "search über PARSER --since 1h --limit 250 {before}"
        ));
        let messages = page["messages"].as_array().unwrap();
        offsets.extend(
            messages
                .iter()
                .map(|message| message["offset"].as_u64().unwrap()),
        );
        before = format!("--before {}", text(&messages.last().unwrap()["id"]));
        if page["more"] == false {
            break;
        }
    }
    assert_eq!(offsets, (0..600).rev().collect::<Vec<_>>());
}

#[test]
fn a_handoff_needs_its_task_file_and_only_adds_to_it() {
    let team = Team::new();
    let bob = team.desk.register("bob");
    let before = "\u{feff}# Parser\r\n\r\n## Updates\r\n- begun\r\n";
    let after = "\r\n## Notes\r\nno newline";
    let file = team
        .desk
        .write(".tasks/active/t-1429-parser.md", format!("{before}{after}"));

    team.desk
        .fails("agent handoff bob T-14 wrong", 3, "not_found");
    team.desk
        .fails("agent handoff nobody T-1429 lost", 3, "unknown_peer");

    let mut handoff = team
        .desk
        .command("agent handoff bob t-1429 '- it is yours' --as alice --client-msg-id k --json");
    handoff.current_dir(team.desk.dir("work/src/deep"));
    let sent = Run::of(&mut handoff, b"").json();
    // A retry must not add a second entry to the task file.
    Run::of(&mut handoff, b"").json();
    assert_eq!(bob.next()["payload"], "[T-1429] - it is yours");

    let content = std::fs::read_to_string(file).unwrap();
    let entry = content
        .strip_prefix(before)
        .unwrap()
        .strip_suffix(after)
        .unwrap();
    let (time, rest) = entry.strip_prefix("- ").unwrap().split_once(' ').unwrap();
    time.parse::<jiff::Timestamp>().unwrap();
    assert_eq!(
        rest,
        format!(
            "handoff from alice@desk to bob, \"- it is yours\": offset 0, id {}\r\n",
            text(&sent["id"])
        )
    );
}

#[test]
fn a_sandbox_is_not_taken_for_a_dead_hub() {
    let mut team = Team::new();
    team.hub.kill();

    let run = Run::of(
        team.desk
            .command("agent inbox --json")
            .env("CODEX_SANDBOX_NETWORK_DISABLED", "1"),
        b"",
    );

    let said = run.failed(4, "network_denied");
    assert!(said.contains("MCP"), "{said}");
    assert!(!said.contains("cannot reach"), "{said}");
}

#[test]
fn the_doctor_names_what_fails_and_its_fix() {
    let mut team = Team::new();
    let statuses = |team: &Team, flags: &str| {
        let run = team.desk.run(&format!("doctor --json {flags}"));
        let checks = serde_json::from_str::<Value>(&run.stdout).unwrap()["checks"].clone();
        let mut failed = Vec::new();
        for check in checks.as_array().unwrap() {
            if check["status"] == "failed" && check["fix"].is_string() {
                failed.push(text(&check["name"]));
            }
        }
        (run.status, failed.join(","))
    };

    assert_eq!(statuses(&team, ""), (0, String::new()));
    assert_eq!(
        team.desk.json("agent inbox")["messages"],
        json!([]),
        "the round trip is no mail"
    );
    team.desk.id("bob");
    assert_eq!(statuses(&team, "--as bob"), (1, "session".to_owned()));

    team.desk.write(
        ".claude/settings.json",
        r#"{"hooks":{"Stop":[{"hooks":[{"command":"/gone/termlink hook claude --wake"}]}]}}"#,
    );
    team.hub.kill();
    team.desk
        .json("channel post agent-chat-arc --payload x --queue");
    assert_eq!(statuses(&team, ""), (1, "hub,hooks,outbox".to_owned()));
}
