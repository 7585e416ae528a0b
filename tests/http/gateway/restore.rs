//! Streams across a restore or a rollback, after which offsets are used again.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Bearer, Gateway, Run, Team, text};

const BUILDS: &str = "/v1/topics/builds/messages";

struct Scene {
    team: Team,
    ci: Bearer,
    _gateway: Gateway,
}

impl Scene {
    /// The topic `builds` has one message.
    fn new() -> Self {
        let team = Team::embedded();
        team.desk.json("channel post builds --ensure-topic -m kept");
        let gateway = Gateway::start(&team.desk, "");
        let ci = gateway.bearer(&team.desk, "ci --can read");
        Self {
            team,
            ci,
            _gateway: gateway,
        }
    }

    fn post(&self, bodies: &[&str]) {
        for body in bodies {
            self.team
                .desk
                .json(&format!("channel post builds -m {body}"));
        }
    }

    /// The id of the event at `offset`, as a viewer gets it who starts at the oldest message.
    fn view_up_to(&self, offset: usize) -> String {
        text(&self.ci.events(BUILDS, None).nth(offset).unwrap()["id"])
    }

    fn back_up(&self, name: &str) {
        self.team.desk.json(&format!("hub backup {name}"));
    }

    fn restore(&mut self, name: &str) {
        self.team.hub.kill();
        self.team.desk.json(&format!("hub restore {name}"));
        self.team.restart();
    }
}

#[track_caller]
fn assert_rewinds(mut events: impl Iterator<Item = Value>, from: u64, until: u64, next: &str) {
    let sign = events.next().unwrap();
    let lost = json!({ "topic": "builds", "from": from, "until": until, "rewound": true });
    assert_eq!((&sign["event"], &sign["data"]), (&json!("gap"), &lost));
    assert_eq!(events.next().unwrap()["data"]["payload"], next);
}

#[test]
fn a_stream_that_resumes_after_a_restore_is_told_and_misses_nothing() {
    let mut scene = Scene::new();
    scene.back_up("first");
    scene.post(&["lost", "lost"]);
    let last_id = scene.view_up_to(2);

    scene.restore("first");
    scene.post(&["new-1", "new-2", "new-3"]);
    scene.view_up_to(3);

    assert_rewinds(scene.ci.events(BUILDS, Some(&last_id)), 1, 3, "new-1");
}

#[test]
fn a_stream_that_began_after_a_restore_resumes_with_no_gap() {
    let mut scene = Scene::new();
    scene.back_up("first");
    scene.restore("first");
    scene.post(&["new-1", "new-2"]);

    let mut resumed = scene.ci.events(BUILDS, Some(&scene.view_up_to(1)));
    assert_eq!(resumed.next().unwrap()["data"]["payload"], "new-2");
}

#[test]
fn a_second_restore_rewinds_only_as_far_as_its_own_backup() {
    let mut scene = Scene::new();
    scene.back_up("first");
    scene.restore("first");
    scene.post(&["kept"]);
    scene.back_up("second");
    scene.post(&["lost"]);
    let last_id = scene.view_up_to(2);

    scene.restore("second");
    scene.post(&["new-2", "new-3"]);
    assert_rewinds(scene.ci.events(BUILDS, Some(&last_id)), 2, 3, "new-2");
}

#[test]
fn an_open_stream_goes_on_across_a_restore() {
    let mut scene = Scene::new();
    scene.back_up("first");
    scene.post(&["lost"]);
    let mut events = scene.ci.events(BUILDS, None);
    assert_eq!(events.nth(1).unwrap()["data"]["payload"], "lost");

    scene.restore("first");
    scene.post(&["new-1"]);
    assert_rewinds(events, 1, 2, "new-1");
}

#[test]
fn a_stream_that_resumes_after_a_rollback_by_hand_is_told_and_misses_nothing() {
    let mut scene = Scene::new();
    let data = scene.team.desk.home().join("hub");
    let snapshot = scene.team.desk.dir("snapshot");
    scene.team.hub.kill();
    copy_dir(&data, &snapshot);
    scene.team.restart();
    scene.post(&["lost", "lost"]);
    let last_id = scene.view_up_to(2);

    scene.team.hub.kill();
    copy_dir(&snapshot, &data);
    scene.team.restart();
    scene.post(&["new-1", "new-2", "new-3"]);
    scene.view_up_to(3);

    assert_rewinds(scene.ci.events(BUILDS, Some(&last_id)), 1, 3, "new-1");
}

/// Replaces `to` with a copy of `from`.
fn copy_dir(from: &Path, to: &Path) {
    std::fs::remove_dir_all(to).unwrap();
    Run::of(Command::new("cp").arg("-Rp").args([from, to]), b"").ok();
}
