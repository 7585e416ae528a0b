//! Jobs that start after others.

use serde_json::json;

use super::scene::{Scene, sh, task, worker};
use crate::support::jobs::{outcome, start, wait};
use crate::support::{Background, Host, assert_has, text};

const WAIT_FOR_GO: &str = "until [ -e $HOME/go ]; do sleep 0.05; done";

/// The worker `v`, on a host and in a clone of its own.
fn reviewer(scene: &Scene, flags: &str) -> (Background, Host) {
    let host = scene.team.join_owned("other");
    scene.clone_on(&host, "repo", "");
    (
        worker(&host, &format!("--name v --root ../repo {flags}")),
        host,
    )
}

#[test]
fn a_chain_runs_across_hosts_while_the_requester_is_away() {
    let scene = Scene::new();
    let laptop = scene.team.join_owned("laptop");
    let _worker = worker(&scene.server, "--name w --root ../repo --allow @laptop");
    let _reviewer = reviewer(&scene, "--allow @laptop");
    scene.clone_on(&laptop, "work", "");
    sh(&laptop, "work", "echo begun > log");

    let first = start(
        &laptop,
        &format!(
            "w {}",
            task(&format!("{WAIT_FOR_GO}; echo implemented >> log"))
        ),
    );
    let second = start(
        &laptop,
        &format!("v --after {first} {}", task("echo reviewed >> log")),
    );
    let third = start(
        &laptop,
        &format!("w --after {second} {}", task("echo merged >> log")),
    );
    assert_eq!(
        laptop.json(&format!("job get {third}"))["job"]["waits_for"],
        json!([second])
    );
    drop(laptop);

    sh(&scene.server, "home", "touch go");
    scene.completed(&third);
    let log = scene.edit(&format!("git show {}:log", scene.fetch(&third)));
    assert_eq!(log, "begun\nimplemented\nreviewed\nmerged");
}

#[test]
fn the_next_job_gets_the_report_and_its_diff_is_its_own() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let first = scene.complete("touch first; echo mind the gap");

    let second = scene.start(
        &format!("w --after {first}"),
        r#"touch second; echo "$PROMPT" | grep '^|.*gap'"#,
    );
    assert_has(&scene.printed(&second), "mind the gap");
    assert_eq!(
        scene.completed(&second)["changes"]["files"],
        json!(["second"])
    );
}

#[test]
fn a_job_after_several_gets_their_branches() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let (_worker, _reviewer) = (scene.worker(), reviewer(&scene, ""));
    let [x, y] = ["x", "y"].map(|name| scene.start("w", &format!("echo {name} > {name}")));

    let show = r#"for b in $(echo "$PROMPT" | sed -n 's/^Its code is on the local branch \(.*\)\.$/\1/p'); do git diff --name-only HEAD $b -- x y; done"#;
    let review = scene.start(&format!("v --after {x} --after {y}"), show);
    assert_eq!(scene.printed(&review), "x y");
}

#[test]
fn what_a_job_has_merged_from_several_can_be_fetched() {
    let scene = Scene::new();
    scene.edit("echo two > a.txt; git commit -qam unpushed");
    let (_worker, _reviewer) = (scene.worker(), reviewer(&scene, ""));
    let [x, y] = ["x", "y"].map(|name| scene.start("w", &format!("echo {name} > {name}")));

    let merge = scene.start(
        &format!("v --after {x} --after {y}"),
        &format!("git merge -q termlink-{x} termlink-{y}"),
    );
    scene.completed(&merge);
    let branch = scene.fetch(&merge);
    assert_eq!(
        scene.edit(&format!("git show {branch}:x {branch}:y")),
        "x\ny"
    );
}

#[test]
fn from_decides_the_code_also_after_a_job() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let first = scene.complete("echo changed > a.txt");

    let command = format!("cat a.txt; git show termlink-{first}:a.txt");
    let second = scene.start(&format!("w --after {first} --from main"), &command);
    assert_eq!(scene.printed(&second), "one changed");
}

#[test]
fn a_failure_fails_all_that_come_after_it() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let first = scene.start("w", &format!("{WAIT_FOR_GO}; false"));
    let second = scene.start(&format!("w --after {first}"), "touch $HOME/ran");
    let third = scene.start(&format!("w --after {second}"), "touch $HOME/ran");

    sh(&scene.server, "home", "touch go");
    for (id, earlier) in [(&second, &first), (&third, &second)] {
        let result = outcome(&scene.desk, id);
        assert!(result.starts_with("failed"), "{result}");
        assert_has(&result, &format!("after job {earlier}, which is failed"));
    }
    assert!(!scene.server.dir("home").join("ran").exists());
}

#[test]
fn no_job_starts_after_one_that_has_failed_already() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let first = scene.start("w", "false");
    wait(&scene.desk, &first);
    scene
        .desk
        .fails(&format!("job start w task --after {first}"), 7, "conflict");
}

#[test]
fn a_waiting_job_outlasts_its_time_to_be_accepted_and_a_restart_of_the_hub() {
    let mut scene = Scene::new();
    let _worker = scene.worker();
    let first = scene.start("w", WAIT_FOR_GO);
    let second = scene.start(&format!("w --after {first} --accept-within 5s"), "true");

    scene.team.restart();
    scene
        .desk
        .fails(&format!("job wait {second} --timeout 7"), 10, "timed_out");
    sh(&scene.server, "home", "touch go");
    scene.completed(&second);
}

#[test]
fn a_job_cannot_be_accepted_before_its_time() {
    let scene = Scene::new();
    let (_worker, _agent) = (scene.worker(), scene.server.register_in("coder", "repo"));
    let first = scene.start("w", WAIT_FOR_GO);
    let second = scene.start(&format!("coder --after {first}"), "true");

    assert_ne!(
        scene
            .server
            .run(&format!("job accept {second} --as coder"))
            .status,
        0
    );
    let job = scene.desk.json(&format!("job get {second}"));
    assert_eq!(text(&job["job"]["state"]), "submitted");
    sh(&scene.server, "home", "touch go");
}

#[test]
fn only_its_requester_starts_a_job_after_a_job() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let first = scene.complete("true");

    let sam = scene.team.join("sam");
    let _own = sam.register("helper");
    let refused = sam.run(&format!("job start helper task --after {first} --as @sam"));
    assert_ne!(refused.status, 0);
    assert_eq!(sam.json("job list")["jobs"], json!([]));
}
