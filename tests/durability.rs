//! What was acknowledged stays, whatever happens to the hub.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use termlink_client::{Draft, Home, Patience, Topic};
use tokio::runtime::Runtime;

use crate::support::{
    Background, Host, PATIENCE, Proxy, Run, Team, assert_has, each, eventually, free_port,
    start_hub, text,
};

/// Posters and tails at work on one topic, and the checker of all that they saw.
struct Load<'a> {
    host: &'a Host,
    posters: Runtime,
    acknowledged: Arc<Mutex<BTreeMap<String, u64>>>,
    tails: [Background; 2],
}

impl<'a> Load<'a> {
    fn start(host: &'a Host) -> Self {
        let hub = Home::at(host.home())
            .unwrap()
            .with_patience(Patience::Each(PATIENCE))
            .hub(None)
            .unwrap();
        let tails =
            [(); 2].map(|()| host.spawn("channel subscribe agent-chat-arc --follow --json"));
        let load =
            Self { host, posters: Runtime::new().unwrap(), acknowledged: Arc::default(), tails };
        host.json("channel post agent-chat-arc --payload start");
        load.tails.iter().for_each(|tail| drop(tail.next()));
        for poster in 0..8 {
            let client = load
                .posters
                .block_on(hub.connect_as(format!("poster{poster}").parse().unwrap()))
                .unwrap();
            let acknowledged = load.acknowledged.clone();
            load.posters.spawn(async move {
                for n in 0..100_000 {
                    let body = format!("{poster}/{n}");
                    let delivered =
                        client.post(Topic::lobby(), Draft::note(body.clone())).await.unwrap();
                    acknowledged.lock().unwrap().insert(body, delivered.offset);
                }
            });
        }
        load
    }

    fn advance(&self, posts: usize) {
        let count = || self.acknowledged.lock().unwrap().len();
        let goal = count() + posts;
        eventually("the posters make progress", || count() >= goal);
    }

    /// Each acknowledged message is at its offset, none is there twice, and each tail saw just the log.
    fn check(self) {
        self.posters.shutdown_timeout(Duration::from_secs(10));
        let stored = self.host.stream("channel subscribe agent-chat-arc --limit 0");
        for (body, &offset) in self.acknowledged.lock().unwrap().iter() {
            assert_eq!(stored[offset as usize]["payload"], *body);
        }
        let stored = stored.as_array().unwrap();
        let bodies: BTreeSet<_> = stored.iter().map(|message| text(&message["payload"])).collect();
        assert_eq!(bodies.len(), stored.len(), "a retry was stored twice");
        for tail in &self.tails {
            stored[1..].iter().for_each(|message| assert_eq!(tail.next(), *message));
        }
        self.host.json("channel info agent-chat-arc --verify");
    }
}

#[test]
fn every_acknowledged_message_survives_kill_9_under_load() {
    let mut team = Team::new();
    let laptop = team.join("laptop");
    let (load, index) = (Load::start(&laptop), team.desk.home().join("hub/index"));
    let earlier = team.desk.dir("earlier");
    for fate in ["kept", "saved", "kept", "set aside", "saved", "stale", "damaged", "deleted"] {
        load.advance(300);
        if fate == "saved" {
            team.desk.json("hub stop");
        }
        team.hub.kill();
        match fate {
            "set aside" => std::fs::rename(&index, &earlier).unwrap(),
            "stale" => std::fs::remove_dir_all(&index)
                .and_then(|()| std::fs::rename(&earlier, &index))
                .unwrap(),
            "damaged" => std::fs::write(index.join("tables/0"), [0xa5; 500]).unwrap(),
            "deleted" => std::fs::remove_dir_all(&index).unwrap(),
            _ => {}
        }
        team.restart();
    }
    load.advance(100);
    load.check();
    team.desk.json("hub check");
}

#[test]
fn links_that_break_in_mid_frame_lose_and_double_nothing() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    let load = Load::start(&laptop);
    for _ in 0..6 {
        proxy.tear();
        load.advance(200);
    }
    load.check();
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_full_disk_refuses_posts_serves_reads_and_recovers() {
    struct Mounted<'a>(&'a Host);
    impl Drop for Mounted<'_> {
        fn drop(&mut self) {
            let _ = self.0.program("umount").arg("-l").arg(self.0.home().join("hub")).status();
        }
    }
    let host = Host::new();
    let disk = host.dir("termlink/hub");
    Run::of(host.program("mount").args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"]).arg(&disk), b"")
        .ok();
    let (_mounted, address) = (Mounted(&host), format!("127.0.0.1:{}", free_port()));
    let mut hub = start_hub(&host, &address, "");
    let post = || host.pipe("channel post agent-chat-arc --json", "x".repeat(100_000));
    post().json();
    std::fs::write(disk.join("ballast"), vec![1; 16 << 20]).unwrap_err();

    let fitted = std::iter::repeat_with(post).take(50).take_while(|run| run.status == 0).count();
    assert_has(&post().failed(1, "io"), "nothing was stored");
    assert_eq!(
        host.stream("channel subscribe agent-chat-arc").as_array().unwrap().len(),
        1 + fitted
    );
    std::fs::remove_file(disk.join("ballast")).unwrap();
    assert_eq!(post().json()["delivered"]["offset"], 1 + fitted);
    hub.kill();
    let _hub = start_hub(&host, &address, "");
    assert_eq!(host.json("channel info agent-chat-arc --verify")["count"], 2 + fitted);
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
