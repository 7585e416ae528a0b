//! Which code a job starts from.

use serde_json::{Value, json};

use super::scene::{Scene, contents, sh, task, worker};
use crate::support::jobs::{outcome, wait};
use crate::support::{assert_has, each, text};

#[test]
fn a_job_runs_on_unpushed_commits_and_uncommitted_changes() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    scene.assert_code_arrives();
}

#[test]
fn a_job_that_is_started_right_after_a_push_does_not_run_on_the_stale_clone() {
    let scene = Scene::new();
    scene.edit("echo two > a.txt; git commit -qam two; git push -q");
    let refs = "git for-each-ref refs/heads/main refs/remotes; git status --porcelain";
    let before = sh(&scene.server, "repo", refs);

    scene.assert_code_arrives();
    assert_eq!(sh(&scene.server, "repo", refs), before);
}

#[test]
fn starting_a_job_writes_nothing_to_the_requesters_clone() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = scene.worker();
    let before = contents(&scene.desk.dir("work"));

    let id = scene.complete("echo more >> a.txt");
    scene.desk.json(&format!("job diff {id}"));
    assert_eq!(contents(&scene.desk.dir("work")), before);
}

#[test]
fn a_worker_in_the_requesters_own_clone_leaves_its_checkout_alone() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = worker(&scene.desk, "--name w");
    let state = "git rev-parse HEAD; git status --porcelain --branch; git diff HEAD";
    let before = scene.edit(state);

    let id = scene.complete("echo more >> a.txt; git commit -qam more");
    assert_eq!(scene.completed(&id)["changes"]["files"], json!(["a.txt"]));
    assert_eq!(scene.edit(state), before);
}

#[test]
fn the_start_and_the_report_name_the_base() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = scene.worker();
    let commit = scene.edit("git rev-parse HEAD");
    let base = format!("parser at {commit:.12}, with uncommitted changes");

    let started = scene.desk.json("job start w task");
    assert_has(&text(&started["code"]), &base);
    assert_eq!(
        started["job"]["base"],
        json!({"commit": commit, "branch": "parser", "has_changes": true})
    );
    let job = scene.completed(&text(&started["job"]["id"]));
    assert_has(&text(&job["report"]["details"]), &base);
}

#[test]
fn from_sends_one_commit_alone() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = scene.worker();

    let id = scene.start("w --from parser", "cat a.txt c.txt d.txt");
    assert_eq!(scene.printed(&id), "one gone unpushed");
    assert_has(&scene.refusal("w --from nowhere"), "nowhere");
}

#[test]
fn a_job_with_no_code_runs_in_place() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = scene.worker();
    let repo = scene.server.dir("repo").display().to_string();

    for flags in ["--no-code".to_owned(), format!("--cwd {repo}")] {
        let id = scene.start(&format!("w {flags}"), "pwd");
        assert_eq!(scene.printed(&id), repo);
        assert_eq!(scene.completed(&id)["base"], Value::Null);
    }
}

#[test]
fn a_worker_that_has_no_clone_gets_no_code_and_the_requester_is_told() {
    let scene = Scene::new();
    let _worker = worker(&scene.server, "--name w");

    let started = scene.desk.json("job start w task");
    assert_has(&text(&started["code"]), "no clone of this repository");
    assert_eq!(
        scene.completed(&text(&started["job"]["id"]))["base"],
        Value::Null
    );
}

#[test]
fn a_job_on_a_named_commit_is_refused_for_a_worker_that_has_no_clone() {
    let scene = Scene::new();
    let _worker = worker(&scene.server, "--name w --tag build");

    for target in ["w", "tag:build", "tag:build --all"] {
        let reason = scene.refusal(&format!("{target} --from main"));
        assert_has(&reason, "w@server has no clone");
    }
}

#[test]
fn a_worker_finds_the_clone_below_its_root() {
    let scene = Scene::new();
    scene.clone_on(&scene.server, "projects/team/app", "");
    scene.edit("echo mine > a.txt");
    let _worker = worker(&scene.server, "--name w --root ../projects");

    assert_eq!(scene.printed(&scene.start("w", "cat a.txt")), "mine");
}

#[test]
fn a_worker_that_cannot_get_the_code_rejects_the_job() {
    let scene = Scene::new();
    scene.edit("echo two > a.txt; git commit -qam two; git push -q");
    sh(
        &scene.desk,
        "remote.git",
        "git update-ref refs/heads/main main~; git prune --expire now",
    );
    let _worker = scene.worker();

    let result = outcome(&scene.desk, &scene.start("w", "touch $HOME/ran"));
    assert!(result.starts_with("rejected"), "{result}");
    assert_has(
        &result,
        &format!("lacks commit {:.12}", scene.edit("git rev-parse HEAD")),
    );
    assert!(!scene.server.dir("home").join("ran").exists());
}

#[test]
fn each_job_of_a_group_gets_the_code() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _workers = ["w", "v"].map(|name| {
        worker(
            &scene.server,
            &format!("--name {name} --tag rust --root ../repo"),
        )
    });

    let started = scene.desk.json(&format!(
        "job start tag:rust --all {}",
        task("cat new/e.txt")
    ));
    let ids = each(&started["jobs"], "id");
    let printed = [0, 1].map(|index| scene.printed(&text(&ids[index])));
    assert_eq!(printed, ["untracked", "untracked"]);
}

#[test]
fn a_job_for_a_tag_goes_only_to_an_agent_with_the_clone() {
    let scene = Scene::new();
    let _without = worker(&scene.server, "--name a --tag rust");
    let _with = worker(&scene.server, "--name w --tag rust --root ../repo");

    for command in ["true", "ls", "pwd"] {
        assert_eq!(
            scene.completed(&scene.start("tag:rust", command))["owner"],
            "w@server"
        );
    }
}

#[test]
fn a_retry_runs_on_the_code_of_the_first_try() {
    let scene = Scene::new();
    scene.edit("echo first > a.txt");
    let _worker = scene.worker();
    let id = scene.start("w", "test -e $HOME/mended; cat a.txt");
    assert_eq!(wait(&scene.desk, &id)["state"], "failed");

    scene.edit("echo second > a.txt");
    sh(&scene.server, "home", "touch mended");
    let again = scene.desk.json(&format!("job retry {id}"));
    assert_eq!(scene.printed(&text(&again["job"]["id"])), "first");
}

#[test]
fn two_jobs_at_once_have_a_checkout_each() {
    let scene = Scene::new();
    let _worker = scene.worker();

    // Each waits until the other has written.
    let ids = [("x", "y"), ("y", "x")].map(|(me, other)| {
        let meet = format!("touch $HOME/{me}; until [ -e $HOME/{other} ]; do sleep 0.05; done");
        scene.start("w", &format!("echo {me} > out.txt; {meet}; cat out.txt"))
    });
    assert_eq!(ids.map(|id| scene.printed(&id)), ["x", "y"]);
}

#[test]
fn jobs_in_place_take_turns_in_a_directory() {
    let scene = Scene::new();
    let _workers =
        ["w", "v"].map(|name| worker(&scene.server, &format!("--name {name} --root ../repo")));

    let ids = [("w", "x"), ("w", "y"), ("v", "z")].map(|(owner, me)| {
        let command = format!("mkdir busy; sleep 1; rmdir busy; echo {me}");
        scene.start(&format!("{owner} --no-code"), &command)
    });
    assert_eq!(ids.map(|id| scene.printed(&id)), ["x", "y", "z"]);
}
