//! What was acknowledged stays, whatever happens to the hub.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{
    Host, Load, Proxy, Run, Team, assert_has, each, eventually, free_port, start_hub,
};

/// An index engine, and where it keeps its files.
#[derive(Clone, Copy)]
struct Engine {
    name: &'static str,
    dir: &'static str,
    /// A file in `dir` that holds keys.
    data_file: &'static str,
}

const LSM: Engine = Engine {
    name: "lsm",
    dir: "hub/index",
    data_file: "tables/0",
};
const SLED: Engine = Engine {
    name: "sled",
    dir: "hub/index-sled",
    data_file: "db",
};

impl Engine {
    fn flag(self) -> String {
        format!("--index {}", self.name)
    }

    fn path(self, host: &Host) -> PathBuf {
        host.home().join(self.dir)
    }

    /// A team whose hub uses this engine. Later restarts rely on the hub to remember it.
    fn team(self) -> Team {
        let mut team = Team::embedded();
        team.restart_with(&self.flag());
        team
    }
}

/// What happens to the index between the end of one hub and the start of the next.
#[derive(Clone, Copy, PartialEq)]
enum IndexFate {
    Kept,
    /// The hub is stopped cleanly, which saves the index.
    Saved,
    SetAside,
    /// The index that was set aside is put back.
    Stale,
    Damaged,
    Deleted,
}

#[test]
fn every_acknowledged_message_survives_kill_9_under_load_on_lsm() {
    survives_kill_9_under_load(LSM);
}

#[test]
fn every_acknowledged_message_survives_kill_9_under_load_on_sled() {
    survives_kill_9_under_load(SLED);
}

fn survives_kill_9_under_load(engine: Engine) {
    use IndexFate::{Damaged, Deleted, Kept, Saved, SetAside, Stale};

    let mut team = engine.team();
    let laptop = team.join("laptop");
    let load = Load::start(&laptop);
    let index = engine.path(&team.desk);
    let earlier = team.desk.dir("earlier");

    for fate in [Kept, Saved, Kept, SetAside, Saved, Stale, Damaged, Deleted] {
        load.advance(300);
        if fate == Saved {
            team.desk.json("hub stop");
        }
        team.hub.kill();

        match fate {
            Kept | Saved => {}
            SetAside => fs::rename(&index, &earlier).unwrap(),
            Stale => {
                fs::remove_dir_all(&index).unwrap();
                fs::rename(&earlier, &index).unwrap();
            }
            Damaged => fs::write(index.join(engine.data_file), [0xa5; 500]).unwrap(),
            Deleted => fs::remove_dir_all(&index).unwrap(),
        }
        team.restart();
    }

    load.advance(100);
    load.check();
    team.desk.json("hub check");
}

#[test]
fn a_change_of_index_engine_under_load_loses_nothing_and_is_remembered() {
    let mut team = Team::embedded();
    let laptop = team.join("laptop");
    let load = Load::start(&laptop);

    for (old, new) in [(LSM, SLED), (SLED, LSM)] {
        load.advance(200);
        team.restart_with(&new.flag());
        load.advance(200);
        team.restart();

        let remembered = fs::read_to_string(team.desk.home().join("hub/index-engine")).unwrap();
        assert_eq!(remembered.trim(), new.name);
        assert!(new.path(&team.desk).exists());
        assert!(!old.path(&team.desk).exists());
    }

    load.advance(100);
    load.check();
}

#[test]
fn an_index_engine_is_refused_for_a_hub_on_postgresql() {
    let host = Host::new();
    let store = format!("postgres://hub@127.0.0.1:{}/hub", free_port());

    let line = format!("hub start --listen 127.0.0.1:0 --index sled --store {store}");
    let refusal = host.fails(&line, 2, "invalid");
    assert_has(&refusal, "--index cannot be used with --store");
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
    for engine in [LSM, SLED] {
        survives_a_full_disk(engine);
    }
}

fn survives_a_full_disk(engine: Engine) {
    let host = Host::new();
    let disk = SmallDisk::mount(&host);
    let address = format!("127.0.0.1:{}", free_port());
    let mut hub = start_hub(&host, &address, &engine.flag());
    let post = || host.pipe("channel post agent-chat-arc --json", "x".repeat(100_000));
    post().json();

    // A few posts still fit into the space that the log has preallocated.
    let ballast = disk.path.join("ballast");
    fs::write(&ballast, vec![1; 16 << 20]).unwrap_err();
    let mut stored = 1;
    while stored <= 50 && post().status == 0 {
        stored += 1;
    }
    assert_has(&post().failed(1, "io"), "nothing was stored");

    let messages = host.stream("channel subscribe agent-chat-arc");
    assert_eq!(messages.as_array().unwrap().len(), stored);

    fs::remove_file(ballast).unwrap();
    assert_eq!(post().json()["delivered"]["offset"], stored);

    hub.kill();
    let _hub = start_hub(&host, &address, "");
    let info = host.json("channel info agent-chat-arc --verify");
    assert_eq!(info["count"], stored + 1);
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_full_hub_can_free_itself() {
    let ways_to_free = [
        "channel delete bulk",
        "channel set bulk --retention latest",
        "channel redact bulk 0",
    ];
    for engine in [LSM, SLED] {
        for way in ways_to_free {
            frees_a_full_disk(engine, way);
        }
    }
}

fn frees_a_full_disk(engine: Engine, way_to_free: &str) {
    let desk = Host::new();
    let address = format!("127.0.0.1:{}", free_port());
    let disk = SmallDisk::mount(&desk);
    let mut hub = start_hub(&desk, &address, &engine.flag());

    // One segment holds both topics, so the kept one has to be copied to free the other.
    let post = |topic: &str, bytes: usize| {
        let line = format!("channel post {topic} --ensure-topic --json");
        desk.pipe(&line, "x".repeat(bytes))
    };
    for topic in ["bulk", "kept", "bulk", "kept", "kept"] {
        post(topic, 1_000_000).json();
    }

    // Not even the smallest commit fits afterwards.
    fs::write(disk.path.join("ballast"), vec![1; 16 << 20]).unwrap_err();
    let mut kept = 3;
    for bytes in [100_000, 10_000, 1000, 1] {
        while post("kept", bytes).status == 0 {
            kept += 1;
        }
    }
    assert_has(&post("kept", 1).failed(1, "io"), "nothing was stored");

    desk.json(way_to_free);
    eventually("posts are stored again", || post("kept", 1).status == 0);

    hub.kill();
    let _hub = start_hub(&desk, &address, "");
    assert_eq!(desk.json("channel info kept --verify")["count"], kept + 1);
    desk.json("hub check");
}

#[test]
fn a_hub_without_room_can_cancel_a_job() {
    let mut team = Team::embedded();
    team.desk.id("bob");
    let id = crate::support::jobs::start(&team.desk, "bob --task long --allow-offline");

    // A folder in its place keeps the reserve from being filled, as a full disk would.
    team.hub.kill();
    let reserve = team.desk.home().join("hub/reserve");
    fs::remove_file(&reserve).unwrap();
    fs::create_dir(&reserve).unwrap();
    team.restart();
    team.desk.fails("channel post agent-chat-arc -m x", 1, "io");

    let canceled = team.desk.json(&format!("job cancel {id}"));
    assert_eq!(canceled["job"]["state"], "canceled");
}

#[test]
#[ignore = "needs the right to mount a tmpfs"]
fn a_hub_with_a_full_disk_can_cancel_a_job_and_its_program_ends() {
    let desk = Host::new();
    let disk = SmallDisk::mount(&desk);
    let _hub = start_hub(&desk, &format!("127.0.0.1:{}", free_port()), "");
    let program = "trap 'touch ended; exit' TERM; touch started; sleep 600 & wait";
    let worker = desk.spawn(&format!(
        "worker --json --name bob --allow @desk -- sh -c \"{program}\""
    ));
    worker.next();
    let id = crate::support::jobs::start(&desk, "bob --task long --as @desk");
    eventually("it runs", || desk.dir("work").join("started").exists());

    fs::write(disk.path.join("ballast"), vec![1; 16 << 20]).unwrap_err();
    let post = |bytes| desk.pipe("channel post agent-chat-arc --as @desk", "x".repeat(bytes));
    for bytes in [100_000, 10_000, 1000, 1] {
        while post(bytes).status == 0 {}
    }

    let canceled = desk.json(&format!("job cancel {id} --as @desk"));
    assert_eq!(canceled["job"]["state"], "canceled");
    eventually("it ends", || desk.dir("work").join("ended").exists());
}

/// A tmpfs of 16 MiB over a host's data directory. It is unmounted when this is dropped.
struct SmallDisk<'a> {
    host: &'a Host,
    path: PathBuf,
}

impl<'a> SmallDisk<'a> {
    fn mount(host: &'a Host) -> Self {
        let path = host.dir("termlink/hub");
        let mut mount = host.program("mount");
        mount
            .args(["-t", "tmpfs", "-o", "size=16m", "tmpfs"])
            .arg(&path);
        Run::of(&mut mount, b"").ok();
        Self { host, path }
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        let _ = self
            .host
            .program("umount")
            .arg("-l")
            .arg(&self.path)
            .status();
    }
}

#[test]
fn damage_is_named_and_never_served() {
    for engine in [LSM, SLED] {
        names_damage(engine);
    }
}

fn names_damage(engine: Engine) {
    let mut team = engine.team();
    for body in ["first", "needle", "last"] {
        team.desk
            .json(&format!("channel post agent-chat-arc --payload {body}"));
    }

    let segment = team.desk.home().join("hub/log/0000000000.seg");
    let mut damaged = fs::read(&segment).unwrap();
    let needle = damaged
        .windows(6)
        .position(|window| window == b"needle")
        .unwrap();
    damaged[needle] ^= 1;
    fs::write(&segment, &damaged).unwrap();

    // The running hub refuses to serve the message.
    team.desk
        .fails("channel subscribe agent-chat-arc --cursor 1", 1, "damaged");
    let verdict = team.desk.run("channel info agent-chat-arc --verify --json");
    let document: serde_json::Value = serde_json::from_str(&verdict.stdout).unwrap();
    assert_eq!(
        each(&document["invariants"], "holds"),
        json!([true, true, true, true, false])
    );
    assert_has(&verdict.failed(1, "damaged"), "offset 1");

    // A new hub refuses to start.
    team.hub.kill();
    let refusal = team
        .desk
        .fails("hub start --listen 127.0.0.1:0", 1, "damaged");
    assert_has(&refusal, "0000000000.seg is damaged at byte");
    assert!(
        fs::read(&segment).unwrap() == damaged,
        "a refusal must change nothing"
    );
}
