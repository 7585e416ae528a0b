//! A hub whose clock is wrong deletes nothing before its time.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::jobs::start;
use crate::support::{Background, Host, Postgres, Run, Team, each, eventually, text};

#[test]
#[ignore = "needs faketime"]
fn a_start_with_the_clock_ahead_loses_nothing() {
    let mut team = Team::new();
    let kept = Kept::make(&team);

    FakeClock::start_hub(&mut team, "+400d");
    kept.assert_outlasts_a_sweep(&team.desk);

    team.restart_with(KEEP);
    kept.assert_outlasts_a_sweep(&team.desk);
}

#[test]
#[ignore = "needs faketime"]
fn what_a_hub_stamps_with_its_clock_behind_outlasts_the_correction() {
    let mut team = Team::new();
    FakeClock::start_hub(&mut team, "-400d");
    let kept = Kept::make(&team);

    team.restart_with(KEEP);
    kept.assert_outlasts_a_sweep(&team.desk);
}

#[test]
#[ignore = "needs faketime, and takes a minute"]
fn a_clock_that_is_corrected_while_the_hub_runs_is_believed_and_loses_nothing() {
    let mut team = Team::new();
    let clock = FakeClock::start_hub(&mut team, "-400d");
    let kept = Kept::make(&team);
    let desk = &team.desk;

    clock.set("+0");
    let jumped = hub_time(desk);
    // The hub doubts the clock for a minute, which is too long for one wait.
    eventually("half a minute has passed", || {
        hub_time(desk) > jumped + 30_000
    });
    eventually("the clock is believed", || {
        hub_time(desk) > jumped + 399 * DAY
    });

    kept.assert_outlasts_a_sweep(desk);
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_that_jumps_ahead_for_a_moment_leaves_no_mark() {
    let mut team = Team::new();
    let clock = FakeClock::start_hub(&mut team, "+0");
    let kept = Kept::make(&team);
    let desk = &team.desk;
    let before = hub_time(desk);

    clock.set("+365d");
    let during = hub_time(desk);
    kept.assert_outlasts_a_sweep(desk);
    clock.set("+0");

    let after = hub_time(desk);
    assert!(before <= during && during <= after && after - before < DAY);
}

#[test]
#[ignore = "needs faketime"]
fn jobs_still_expire_after_a_start_with_the_clock_ahead() {
    let mut team = Team::new();
    team.desk.id("bob");
    FakeClock::start_hub(&mut team, "+400d");

    team.restart_with("--keep-jobs 1s");
    let id = start(&team.desk, "bob --task ended --allow-offline");
    team.desk.json(&format!("job cancel {id}"));

    eventually("the job expires", || {
        sweep(&team.desk);
        team.desk.run(&format!("job get {id}")).status == 3
    });
}

#[test]
#[ignore = "needs PostgreSQL and faketime"]
fn days_expire_by_their_stamps_in_a_store_from_before_the_upgrade() {
    let database = Postgres::start();
    let mut team = Team::on(Some(database.url()));
    for (topic, retention) in [("day", "days:1"), ("week", "days:7")] {
        team.desk
            .json(&format!("channel create {topic} --retention {retention}"));
        team.desk.json(&format!("channel post {topic} -m old"));
    }
    FakeClock::start_hub(&mut team, "+2d");
    team.desk.json("channel post day -m new");

    // Earlier versions kept no record of their running time.
    team.hub.kill();
    database.sql("DELETE FROM termlink_values WHERE key = 'running-time'");
    FakeClock::start_hub(&mut team, "+2d");
    sweep(&team.desk);

    for (topic, left) in [("day", "new"), ("week", "old")] {
        let messages = team.desk.stream(&format!("channel subscribe {topic}"));
        assert_eq!(each(&messages, "payload"), json!([left]));
    }
}

/// One of each thing that a hub deletes by its age.
struct Kept {
    job: String,
    runner: Host,
}

impl Kept {
    fn make(team: &Team) -> Self {
        let desk = &team.desk;
        desk.json("channel create month --retention days:30");
        desk.json("channel post month -m kept");

        desk.json("channel create last --retention latest");
        desk.json(POST_ONCE);
        desk.json("channel post last -m later");

        desk.id("bob");
        let job = start(desk, "bob --task ended --allow-offline");
        desk.json(&format!("job cancel {job}"));

        desk.clone_project("work");
        for version in ["first", "second"] {
            desk.pipe("handoff save plan", version).ok();
        }

        let invite = text(&desk.json("hub invite --ephemeral")["invite"]);
        let runner = Host::new();
        runner.json(&format!("join {invite} --name runner"));
        Self { job, runner }
    }

    fn assert_outlasts_a_sweep(&self, desk: &Host) {
        sweep(desk);

        // Setting a retention trims at once.
        assert_eq!(
            desk.json("channel set month --retention days:30")["count"],
            1
        );
        assert_eq!(desk.json(POST_ONCE)["duplicate"], true);
        desk.json(&format!("job get {}", self.job));
        self.runner.json("channel list");

        desk.json("handoff prune --older-than 30d");
        let first = desk.json("handoff pickup plan --version 1");
        assert_eq!(first["data"]["content"], "first");

        let retired = desk.json("agent retire --offline-for 30d");
        assert_eq!(retired["retired"], json!([]));
    }
}

/// Returns once the hub has finished a sweep. A second one shows that the first is over.
fn sweep(desk: &Host) {
    desk.json("channel create swept --retention latest");
    for _ in 0..2 {
        desk.pipe("channel post swept --lines", "one\ntwo\n").ok();
        eventually("the hub has swept", || {
            desk.json("channel info swept")["count"] == 1
        });
    }
}

fn hub_time(desk: &Host) -> u64 {
    let posted = desk.json("channel post agent-chat-arc -m tick");
    posted["delivered"]["ts"].as_u64().unwrap()
}

/// A file from which a hub reads how far its system's clock is off.
struct FakeClock(PathBuf);

impl FakeClock {
    fn start_hub(team: &mut Team, offset: &str) -> Self {
        let clock = Self(team.desk.write("clock", offset));
        team.hub.kill();

        // The library is loaded directly, since the `faketime` program would fix the offset.
        let mut ask = team.desk.program("faketime");
        ask.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]);
        let library = Run::of(&mut ask, b"").ok();

        let line = format!("hub start --json --listen {} {KEEP}", team.address);
        let mut hub = team.desk.command(&line);
        hub.env("LD_PRELOAD", library.trim())
            .env("FAKETIME_TIMESTAMP_FILE", &clock.0)
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        team.hub = Background::of(&mut hub);
        assert_eq!(team.hub.next()["ok"], true);
        clock
    }

    fn set(&self, offset: &str) {
        let next = self.0.with_extension("next");
        fs::write(&next, offset).unwrap();
        fs::rename(next, &self.0).unwrap();
    }
}

const KEEP: &str = "--keep-jobs 30d --keep-note-versions 30d";
const POST_ONCE: &str = "channel post last -m once --client-msg-id one";
const DAY: u64 = 86_400_000;
