//! What was acknowledged stays, whatever happens to the hub.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use termlink_client::{Draft, Home, Patience, Topic};

use crate::support::{PATIENCE, Team, assert_has, each, eventually};

#[test]
fn every_acknowledged_message_survives_kill_9_under_load() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    let hub =
        Home::at(laptop.home()).unwrap().with_patience(Patience::Each(PATIENCE)).hub(None).unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let acknowledged = Arc::new(Mutex::new(BTreeMap::new()));
    for poster in 0..8 {
        let client =
            runtime.block_on(hub.connect_as(format!("poster{poster}").parse().unwrap())).unwrap();
        let acknowledged = acknowledged.clone();
        runtime.spawn(async move {
            for n in 0..100_000 {
                let body = format!("{poster}/{n}");
                let delivered =
                    client.post(Topic::lobby(), Draft::note(body.clone())).await.unwrap();
                acknowledged.lock().unwrap().insert(body, delivered.offset);
            }
        });
    }
    let count = || acknowledged.lock().unwrap().len();
    for round in 0..4 {
        let goal = count() + 700;
        eventually("the posters make progress", || count() >= goal);
        team.hub.kill();
        if round == 2 {
            std::fs::remove_dir_all(team.desk.home().join("hub/index")).unwrap();
        }
        team.restart();
    }
    runtime.shutdown_timeout(Duration::from_secs(10));
    team.restart();

    let stored = laptop.stream("channel subscribe agent-chat-arc --limit 0");
    for (body, &offset) in acknowledged.lock().unwrap().iter() {
        assert_eq!(stored[offset as usize]["payload"], *body);
    }
    let mut bodies: Vec<String> = serde_json::from_value(each(&stored, "payload")).unwrap();
    bodies.sort();
    assert!(bodies.windows(2).all(|pair| pair[0] != pair[1]), "a retry was stored twice");
    laptop.json("channel info agent-chat-arc --verify");
}

#[test]
fn damage_is_named_and_never_served() {
    let mut team = Team::new();
    for body in ["first", "needle", "last"] {
        team.desk.json(&format!("channel post agent-chat-arc --payload {body}"));
    }
    let segment = team.desk.home().join("hub/log/0000000000.seg");
    let mut bytes = std::fs::read(&segment).unwrap();
    let at = bytes.windows(6).position(|window| window == b"needle").unwrap();
    bytes[at] ^= 1;
    std::fs::write(&segment, &bytes).unwrap();

    team.desk.fails("channel subscribe agent-chat-arc --cursor 1", 1, "damaged");
    let verdict = team.desk.run("channel info agent-chat-arc --verify --json");
    let document: serde_json::Value = serde_json::from_str(&verdict.stdout).unwrap();
    assert_eq!(each(&document["invariants"], "holds"), json!([true, true, true, true, false]));
    assert_has(&verdict.failed(1, "damaged"), "offset 1");

    team.hub.kill();
    assert_has(
        &team.desk.fails("hub start --listen 127.0.0.1:0", 1, "damaged"),
        "0000000000.seg is damaged at byte",
    );
    assert!(std::fs::read(&segment).unwrap() == bytes, "a refusal must change nothing");
}
