//! The hub's storage under faults: stale directories, killed commands, failing files and bad clocks.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::support::{Host, Postgres, Run, Team, assert_has, each, eventually, text};

#[test]
#[ignore = "needs PostgreSQL"]
fn the_directory_of_a_migrated_hub_is_refused() {
    let database = Postgres::start();
    let mut team = Team::embedded();
    team.desk.json("hub backup before");
    team.hub.kill();
    team.desk
        .json(&format!("hub migrate --store {}", database.url()));

    assert_is_refused_as_stale(&team.desk);
}

#[test]
fn a_directory_with_the_mark_of_a_migration_is_refused() {
    let mut team = Team::embedded();
    team.desk.json("hub backup before");
    team.hub.kill();

    // This file is all that a migration changes in the directory, in every version.
    let mark = team.desk.home().join("hub/in-database");
    fs::write(&mark, "a public key").unwrap();
    assert_is_refused_as_stale(&team.desk);

    fs::remove_file(mark).unwrap();
    team.desk.json("hub restore before");
}

fn assert_is_refused_as_stale(desk: &Host) {
    for (command, next_step) in [
        ("hub backup after", "pg_dump"),
        ("hub check", "--verify"),
        ("hub check --salvage after", "pg_dump"),
        ("hub restore before", "pg_restore"),
        ("hub start --listen 127.0.0.1:0", "--store URL"),
    ] {
        let refusal = desk.fails(command, 7, "conflict");
        assert_has(&refusal, "out of date");
        assert_has(&refusal, next_step);
    }
    assert_eq!(names_in(&desk.dir("work/after")), [""; 0]);

    let stale = desk.home().join("hub");
    Host::new().fails(&format!("hub restore {}", stale.display()), 7, "conflict");
}

#[test]
fn a_killed_backup_does_not_block_the_next() {
    let team = Team::embedded();
    let desk = &team.desk;
    let destination = desk.dir("work/copy");

    let trap = Trap::set(desk, &desk.home().join("hub"));
    let mut backup = desk.spawn("hub backup copy");
    let held = trap.wait();
    assert_has(&desk.fails("hub backup copy", 7, "conflict"), "another");
    backup.kill();
    drop(held);
    assert_ne!(names_in(&destination), [""; 0]);

    desk.json("hub backup copy");
    assert_eq!(hidden_in(&destination), [""; 0]);
    desk.json("hub check copy");
    desk.fails("hub backup copy", 7, "conflict");
}

#[test]
fn a_backup_removes_only_what_an_interrupted_one_has_left() {
    let team = Team::embedded();
    let desk = &team.desk;

    // Version 0.1 leaves this if it is killed while it moves the files into place.
    desk.write("old/.tmpAb12Cd/log/0000000000.seg", "half");
    desk.write("old/hub.key", "of another hub");
    desk.json("hub backup old");
    assert_eq!(hidden_in(&desk.dir("work/old")), [""; 0]);
    desk.json("hub check old");

    for (dir, file) in [("a", "hub.key"), ("b", ".tmpAb12Cd/notes")] {
        let mine = desk.write(&format!("{dir}/{file}"), "mine");
        desk.fails(&format!("hub backup {dir}"), 7, "conflict");
        assert!(mine.exists());
    }
}

#[test]
fn the_copy_of_a_killed_restore_goes_with_the_next_restore_or_start() {
    let mut team = Team::embedded();
    team.desk.json("hub backup copy");
    team.hub.kill();
    let home = team.desk.home();
    let hidden_before = hidden_in(&home);

    kill_a_restore(&team.desk);
    assert_ne!(hidden_in(&home), hidden_before);
    team.restart();
    assert_eq!(hidden_in(&home), hidden_before);

    team.hub.kill();
    kill_a_restore(&team.desk);
    // Version 0.1 leaves this.
    fs::create_dir_all(home.join(".tmpAb12Cd/hub/log")).unwrap();
    team.desk.json("hub restore copy");
    assert_eq!(hidden_in(&home), hidden_before);
}

fn kill_a_restore(desk: &Host) {
    let trap = Trap::set(desk, &desk.dir("work/copy"));
    let mut restore = desk.spawn("hub restore copy");
    let _held = trap.wait();
    restore.kill();
}

/// A named pipe among a hub's attachments. A command that copies them waits there.
struct Trap(PathBuf);

impl Trap {
    fn set(host: &Host, hub_dir: &Path) -> Self {
        fs::create_dir_all(hub_dir.join("blobs")).unwrap();
        let path = hub_dir.join("blobs/trap");
        Run::of(host.program("mkfifo").arg(&path), b"").ok();
        Self(path)
    }

    /// Waits for a command to open the pipe, and removes it. The result holds that command up.
    fn wait(self) -> fs::File {
        let (opened, waiting) = std::sync::mpsc::channel();
        let path = self.0.clone();
        std::thread::spawn(move || opened.send(fs::File::create(path).unwrap()));

        let pipe = waiting.recv_timeout(crate::support::PATIENCE).unwrap();
        fs::remove_file(self.0).unwrap();
        pipe
    }
}

#[test]
fn a_hub_is_unready_for_as_long_as_it_cannot_start_a_segment() {
    let team = Team::embedded();
    let ca = team.ca();
    let post = |bytes| {
        let line = "channel post agent-chat-arc --json";
        team.desk.pipe(line, "x".repeat(bytes))
    };

    // A folder in the place of its temporary file keeps the next segment from being made.
    let obstacle = team.desk.home().join("hub/log/.unfinished");
    fs::create_dir(&obstacle).unwrap();
    post(1).json();
    team.desk.fails("channel redact agent-chat-arc 0", 1, "io");
    post(1).failed(1, "io");

    let (status, reason) = team.get("/readyz", &ca, &[]);
    assert_eq!(status, 503);
    assert_has(&reason, ".unfinished");

    // A load balancer sends an unready hub no posts, so it must recover without one.
    fs::remove_dir(obstacle).unwrap();
    eventually("the hub is ready", || {
        team.get("/readyz", &ca, &[]).0 == 200
    });
    post(1).json();
}

#[test]
fn a_failed_compaction_shows_in_a_metric() {
    let mut team = Team::embedded();
    let ca = team.ca();
    team.desk.write("token", "sesame");
    team.restart_with("--metrics-token-file token");
    let has_failures = || {
        let (_, metrics) = team.get("/metrics", &ca, &["Authorization: Bearer sesame"]);
        assert_has(&metrics, "\ntermlink_compaction_failures_total ");
        !metrics.contains("\ntermlink_compaction_failures_total 0\n")
    };

    team.desk
        .json("channel post old --ensure-topic --payload x");
    assert!(!has_failures());

    fs::create_dir(team.desk.home().join("hub/log/.rewritten")).unwrap();
    team.desk.json("channel delete old");
    eventually("the failure is counted", has_failures);
    team.desk.json("channel post agent-chat-arc --payload x");
}

#[test]
fn emptied_segments_go() {
    let mut team = Team::embedded();
    let log = team.desk.home().join("hub/log");
    let segments = || {
        let names = names_in(&log);
        names.iter().filter(|name| name.ends_with(".seg")).count()
    };

    // Each redaction seals a segment.
    team.desk.json("channel create old");
    let first_post = "channel post old --payload first --client-msg-id one";
    let first = team.desk.json(first_post);
    for _ in 0..5 {
        let posted = team.desk.json("channel post old --payload x");
        let offset = &posted["delivered"]["offset"];
        team.desk.json(&format!("channel redact old {offset}"));
    }
    team.desk.json("channel post agent-chat-arc --payload kept");

    team.desk.json("channel set old --retention latest");
    eventually("the segments are merged", || segments() <= 3);

    team.desk.json("hub backup copy");
    team.hub.kill();
    team.desk.json("hub restore copy");
    team.restart();

    let kept = team.desk.stream("channel subscribe agent-chat-arc");
    assert_eq!(each(&kept, "payload"), json!(["kept"]));
    assert_eq!(team.desk.json(first_post)["delivered"], first["delivered"]);
}

#[test]
fn an_attachment_goes_when_a_later_post_displaces_its_message() {
    let team = Team::embedded();
    let desk = &team.desk;
    let blobs = desk.home().join("hub/blobs");
    team.join("laptop");
    let first = desk.json("agent contact @laptop -m first");
    let topic = text(&first["topic"]);
    desk.json(&format!("channel set {topic} --retention latest"));

    desk.write("file", "attached");
    desk.json("agent contact @laptop -m second --attach file");
    assert_eq!(names_in(&blobs).len(), 1);

    desk.json("agent contact @laptop -m third");
    eventually("the file goes", || names_in(&blobs).is_empty());
}

fn names_in(dir: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir).unwrap() {
        names.push(entry.unwrap().file_name().into_string().unwrap());
    }
    names.sort();
    names
}

fn hidden_in(dir: &Path) -> Vec<String> {
    let mut names = names_in(dir);
    names.retain(|name| name.starts_with('.'));
    names
}
