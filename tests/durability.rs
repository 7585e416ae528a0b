//! What was acknowledged stays, whatever happens to the hub.

use serde_json::json;

use crate::support::{Host, Load, Proxy, Run, Team, assert_has, each, free_port, start_hub};

#[test]
fn every_acknowledged_message_survives_kill_9_under_load() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let (load, index) = (Load::start(&laptop), team.desk.home().join("hub/index"));
    let earlier = team.desk.dir("earlier");
    for fate in [
        "kept",
        "saved",
        "kept",
        "set aside",
        "saved",
        "stale",
        "damaged",
        "deleted",
    ] {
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
            let _ = self
                .0
                .program("umount")
                .arg("-l")
                .arg(self.0.home().join("hub"))
                .status();
        }
    }
    let host = Host::new();
    let disk = host.dir("termlink/hub");
    Run::of(
        host.program("mount")
            .args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"])
            .arg(&disk),
        b"",
    )
    .ok();
    let (_mounted, address) = (Mounted(&host), format!("127.0.0.1:{}", free_port()));
    let mut hub = start_hub(&host, &address, "");
    let post = || host.pipe("channel post agent-chat-arc --json", "x".repeat(100_000));
    post().json();
    std::fs::write(disk.join("ballast"), vec![1; 16 << 20]).unwrap_err();

    let fitted = std::iter::repeat_with(post)
        .take(50)
        .take_while(|run| run.status == 0)
        .count();
    assert_has(&post().failed(1, "io"), "nothing was stored");
    assert_eq!(
        host.stream("channel subscribe agent-chat-arc")
            .as_array()
            .unwrap()
            .len(),
        1 + fitted
    );
    std::fs::remove_file(disk.join("ballast")).unwrap();
    assert_eq!(post().json()["delivered"]["offset"], 1 + fitted);
    hub.kill();
    let _hub = start_hub(&host, &address, "");
    assert_eq!(
        host.json("channel info agent-chat-arc --verify")["count"],
        2 + fitted
    );
}

#[test]
fn damage_is_named_and_never_served() {
    let mut team = Team::embedded();
    for body in ["first", "needle", "last"] {
        team.desk
            .json(&format!("channel post agent-chat-arc --payload {body}"));
    }
    let segment = team.desk.home().join("hub/log/0000000000.seg");
    let mut bytes = std::fs::read(&segment).unwrap();
    let at = bytes
        .windows(6)
        .position(|window| window == b"needle")
        .unwrap();
    bytes[at] ^= 1;
    std::fs::write(&segment, &bytes).unwrap();

    team.desk
        .fails("channel subscribe agent-chat-arc --cursor 1", 1, "damaged");
    let verdict = team.desk.run("channel info agent-chat-arc --verify --json");
    let document: serde_json::Value = serde_json::from_str(&verdict.stdout).unwrap();
    assert_eq!(
        each(&document["invariants"], "holds"),
        json!([true, true, true, true, false])
    );
    assert_has(&verdict.failed(1, "damaged"), "offset 1");

    team.hub.kill();
    assert_has(
        &team
            .desk
            .fails("hub start --listen 127.0.0.1:0", 1, "damaged"),
        "0000000000.seg is damaged at byte",
    );
    assert!(
        std::fs::read(&segment).unwrap() == bytes,
        "a refusal must change nothing"
    );
}
