//! Exports that verify offline, and redaction.

use serde_json::{Value, json};

use crate::support::{Host, Team, assert_has, each, text};

/// An export of six messages: the seal, then lines 1-2 for offset 0, 3-7 for 1 to 4, 8-9 for 5.
fn exported(team: &Team) -> Vec<String> {
    team.desk
        .json("channel post t --ensure-topic --payload zero --as bob");
    team.desk
        .pipe(
            "channel post t --lines --client-msg-id k --json",
            "one\ntwo\nthree\nfour",
        )
        .json();
    team.desk
        .pipe("channel post t --reply-to 0 --json", b"\xff")
        .json();

    team.desk
        .run("channel export t")
        .ok()
        .lines()
        .map(String::from)
        .collect()
}

#[test]
fn any_tampering_is_found_at_its_offset() {
    let mut team = Team::new();
    let lines = exported(&team);
    team.hub.kill();

    let verify = |lines: &[String]| team.desk.pipe("channel verify - --json", lines.join("\n"));
    assert_eq!(verify(&lines).json()["count"], 6);

    let set = |lines: &mut Vec<String>, at: usize, pointer: &str, value: Value| {
        let mut line: Value = serde_json::from_str(&lines[at]).unwrap();
        *line.pointer_mut(pointer).unwrap() = value;
        lines[at] = line.to_string();
    };
    type Change<'a> = &'a dyn Fn(&mut Vec<String>);
    let changes: [(Change<'_>, u64); 16] = [
        (&|lines| set(lines, 5, "/payload", json!("2")), 2),
        (&|lines| set(lines, 6, "/metadata", json!({"a": "b"})), 3),
        (&|lines| set(lines, 2, "/sender", json!("eve@desk")), 0),
        (&|lines| set(lines, 9, "/ts", json!(1)), 5),
        (
            &|lines| lines[4] = lines[4].replacen('{', r#"{"approved":true,"#, 1),
            1,
        ),
        (&|lines| set(lines, 8, "/batch/time", json!(1)), 5),
        (
            &|lines| {
                lines[9] =
                    lines[9].replace(r#""in_reply_to""#, r#""in_reply_to":"3","in_reply_to""#)
            },
            5,
        ),
        (&|lines| drop(lines.remove(6)), 3),
        (&|lines| drop(lines.drain(3..8)), 1),
        (&|lines| lines.swap(5, 6), 2),
        (&|lines| lines.insert(5, lines[4].clone()), 2),
        (&|lines| lines.push(lines[9].clone()), 6),
        (&|lines| drop(lines.drain(1..3)), 0),
        (&|lines| drop(lines.drain(..3)), 0),
        (&|lines| lines.truncate(8), 5),
        (&|lines| set(lines, 0, "/seal/end/next", json!(5)), 0),
    ];

    for (number, (change, offset)) in changes.into_iter().enumerate() {
        let mut tampered = lines.clone();
        change(&mut tampered);
        let stderr = verify(&tampered).failed(1, "damaged");
        assert!(
            stderr.contains(&format!("at offset {offset}:")),
            "change {number}: {stderr}"
        );
    }
}

#[test]
fn an_export_needs_a_trusted_key_and_survives_an_editor() {
    let team = Team::new();
    let outsider = Host::new();

    outsider.write(
        "t.jsonl",
        format!("\u{feff}{}\r\n\r\n", exported(&team).join("\r\n\r\n")),
    );
    let stderr = outsider.fails("channel verify t.jsonl", 1, "damaged");
    assert_has(&stderr, "--hub-key");
    outsider.fails(
        &format!("channel verify t.jsonl --hub-key {}", "11".repeat(32)),
        1,
        "damaged",
    );

    outsider.json(&format!(
        "channel verify t.jsonl --hub-key {}",
        text(&team.desk.json("hub status")["key"])
    ));
}

#[test]
fn a_redacted_secret_leaves_the_disk_and_the_rest_verifies() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    laptop.json("channel create t --private --as bob");
    laptop
        .pipe(
            "channel post t --lines --client-msg-id k --as bob --json",
            "before\nhunter2-one\nhunter2-two\nafter",
        )
        .json();

    let copies = |team: &Team| {
        let mut count = 0;
        for file in team.desk.files() {
            let bytes = std::fs::read(file).unwrap();
            count += String::from_utf8_lossy(&bytes).matches("hunter2").count();
        }
        count
    };
    assert_eq!(copies(&team), 2);

    laptop.fails("channel redact t 1 --as eve", 5, "forbidden");
    laptop.fails("channel redact t 9 --as bob", 3, "not_found");
    laptop.fails(
        "channel post t --payload x --msg-type redaction --metadata redacts=1 --as bob",
        2,
        "invalid",
    );
    let redacted = laptop.json("channel redact t 1 --as bob");
    let repeated = laptop.json("channel redact t 1 --as bob");
    assert_eq!(redacted, repeated);

    team.desk.json("channel redact t 2");
    team.desk.fails("channel redact t 4", 5, "forbidden");
    assert_eq!(copies(&team), 0);
    laptop
        .pipe(
            "channel post t --lines --client-msg-id k --as bob --json",
            "before\nclean\nclean\nafter",
        )
        .failed(7, "conflict");

    team.restart();
    let read = laptop.stream("channel subscribe t");
    assert_eq!(
        each(&read, "payload"),
        json!(["before", null, null, "after", "redacted #1", "redacted #2"])
    );
    assert_eq!(read[1]["redacted"], true);
    assert_eq!(read[5]["sender"], "@desk");

    team.desk.json("channel info t --verify");
    assert_has(
        &team.desk.run("channel subscribe hub:audit --tail 1").ok(),
        "redacted offset 2 of t",
    );

    let export = laptop.run("channel export t").ok();
    laptop.pipe("channel verify - --json", export).json();
}

#[test]
fn a_body_that_is_gone_without_a_record_is_damage() {
    let team = Team::new();
    let mut lines = exported(&team);
    team.desk.json("channel redact t 2");
    let after_redaction = team.desk.run("channel export t").ok();
    lines[5] = after_redaction.lines().nth(5).unwrap().to_owned();

    let stderr = team
        .desk
        .pipe("channel verify - --json", lines.join("\n"))
        .failed(1, "damaged");
    assert_has(
        &stderr,
        "offset 2: its body is missing, with no redaction record",
    );
}
