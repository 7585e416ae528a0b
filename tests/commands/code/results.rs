//! A job's code on its way back.

use serde_json::json;

use super::scene::{ADD_SECRET, Scene, sh, task};
use crate::support::jobs::wait;
use crate::support::{assert_has, text};

#[test]
fn the_diff_has_only_the_jobs_own_changes_and_needs_neither_worker_nor_remote() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let worker = scene.worker();
    let id = scene.complete("echo committed >> a.txt; git commit -qam work; echo loose > f.txt");
    drop(worker);
    scene.edit("rm -rf ../remote.git; git init -q --bare ../remote.git");

    assert_eq!(
        scene.completed(&id)["changes"]["files"],
        json!(["a.txt", "f.txt"])
    );
    scene.edit(&format!("termlink job diff {id} | git apply"));
    assert_eq!(
        scene.edit("cat a.txt f.txt"),
        "one\nstaged\nunstaged\ncommitted\nloose"
    );
}

#[test]
fn fetch_makes_a_branch_and_nothing_else_and_needs_neither_worker_nor_remote() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let worker = scene.worker();
    let id = scene.complete("echo committed >> a.txt; git commit -qam work; echo loose > f.txt");
    drop(worker);
    scene.edit("rm -rf ../remote.git; git init -q --bare ../remote.git");
    let state = "git status --porcelain --branch; git diff; git for-each-ref | grep -v termlink-";
    let before = scene.edit(state);

    let branch = scene.fetch(&id);
    assert_eq!(scene.edit(state), before);
    assert_eq!(
        scene.edit(&format!("git show {branch}:f.txt {branch}:new/e.txt")),
        "loose\nuntracked"
    );
    assert_has(
        &scene.edit(&format!("git log --format=%s {branch}")),
        "work\nunpushed\nstart",
    );
}

#[test]
fn another_clone_can_fetch_a_job_with_the_code_that_it_started_from() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = scene.worker();
    let id = scene.complete("echo result > f.txt");

    scene.clone_on(&scene.desk, "work", "");
    let branch = scene.fetch(&id);
    assert_eq!(
        scene.edit(&format!("git show {branch}:f.txt {branch}:d.txt")),
        "result\nunpushed"
    );
}

#[test]
fn a_job_that_failed_sends_its_changes() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.start("w", "echo half > a.txt; false");

    assert_eq!(wait(&scene.desk, &id)["state"], "failed");
    assert_has(&scene.desk.run(&format!("job diff {id}")).ok(), "+half");
}

#[test]
fn a_job_that_changed_nothing_has_an_empty_diff() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = scene.worker();
    assert_eq!(
        scene
            .desk
            .run(&format!("job diff {}", scene.complete("true")))
            .ok(),
        ""
    );
}

#[test]
fn a_job_that_ran_in_place_has_no_diff() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.start("w --no-code", "touch new");
    scene.completed(&id);
    assert_has(
        &scene.desk.fails(&format!("job diff {id}"), 3, "not_found"),
        "no report with its latest code",
    );
}

#[test]
fn a_second_fetch_moves_the_branch_unless_the_user_has_built_on_it() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete("echo 1 > n.txt");
    let follow_up = |number: u8| {
        scene.desk.json(&format!(
            "job send {id} {}",
            task(&format!("echo {number} > n.txt"))
        ));
        scene.completed(&id);
        scene.fetch(&id)
    };

    let branch = scene.fetch(&id);
    assert_eq!(follow_up(2), branch);
    assert_eq!(scene.edit(&format!("git show {branch}:n.txt")), "2");

    scene.edit(&format!(
        "git checkout -q {branch}; git commit -q --allow-empty -m mine; git checkout -q main"
    ));
    assert_ne!(follow_up(3), branch);
    assert_eq!(
        scene.edit(&format!("git log -1 --format=%s {branch}")),
        "mine"
    );
}

#[test]
fn fetch_refuses_another_repository() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete("touch new");

    scene.edit("rm -rf .git");
    scene.desk.clone_project("work");
    assert_has(
        &scene.desk.fails(&format!("job fetch {id}"), 2, "invalid"),
        "another repository",
    );
}

#[test]
fn a_secret_in_a_result_is_left_out_named_and_kept() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete(&format!(
        "{ADD_SECRET}; echo fine > a.txt; git add .; git commit -qm all"
    ));

    let job = scene.completed(&id);
    assert_eq!(job["changes"]["omitted"], json!([".env"]));
    assert_has(&text(&job["report"]["details"]), "kept only there: .env");
    assert!(scene.worktree(&id).join(".env").exists());

    let history = scene.edit(&format!("git log -p {}", scene.fetch(&id)));
    assert!(
        history.contains("+fine") && !history.contains("TOKEN"),
        "{history}"
    );
}

#[test]
fn a_file_that_is_too_large_for_a_result_is_left_out() {
    let scene = Scene::new();
    let _worker = scene.worker();

    let job = scene.completed(&scene.start(
        "w",
        "dd if=/dev/null of=huge bs=1048576 seek=60; echo fine > a.txt",
    ));
    assert_eq!(job["changes"]["omitted"], json!(["huge"]));
    assert_eq!(job["changes"]["files"], json!(["a.txt"]));
}

#[test]
fn the_program_can_send_the_report_with_the_code_itself() {
    let scene = Scene::new();
    let _worker = scene.worker();

    let id = scene.start(
        "w",
        "touch new; termlink job report $TERMLINK_JOB --status completed mine",
    );
    assert_eq!(scene.printed(&id), "mine");
    assert_eq!(scene.completed(&id)["changes"]["files"], json!(["new"]));
}

#[test]
fn a_report_says_so_if_the_job_has_broken_its_worktree() {
    let scene = Scene::new();
    let _worker = scene.worker();

    let id = scene.complete("echo new > f.txt; rm .git");

    let details = text(&scene.completed(&id)["report"]["details"]);
    assert_has(&details, "could not be sent");
    assert_has(&details, scene.worktree(&id).to_str().unwrap());
}

#[test]
fn edits_that_git_was_told_to_overlook_come_back() {
    let scene = Scene::new();
    sh(&scene.server, "repo", "git config core.ignoreStat true");
    let _worker = scene.worker();

    let id = scene.complete(
        "git update-index --skip-worktree b.txt; echo new | tee -a a.txt b.txt; rm c.txt",
    );

    let changed = scene.completed(&id)["changes"]["files"].clone();
    assert_eq!(changed, json!(["a.txt", "b.txt", "c.txt"]));
}

/// A project whose checkout changes two files: one by its attributes, and one by the worker's hook.
fn with_checkout_that_changes_files() -> Scene {
    let scene = Scene::new();
    scene.edit(
        r"printf 'x\r\n' > dos.txt; git add .; git commit -qm dos
          echo '*.txt text' > .gitattributes; git add .gitattributes; git commit -qm text; git push -q",
    );
    let hook = "#!/bin/sh\necho made > tags; touch -t 203001010000 dos.txt";
    sh(
        &scene.server,
        "repo",
        &format!("cd .git/hooks; echo '{hook}' > post-checkout; chmod +x post-checkout"),
    );
    scene
}

#[test]
fn what_the_checkout_has_changed_is_not_the_jobs() {
    let scene = with_checkout_that_changes_files();
    let _worker = scene.worker();

    let id = scene.start("w --from origin/main", "echo more >> a.txt");

    assert_eq!(scene.completed(&id)["changes"]["files"], json!(["a.txt"]));
}

#[test]
fn what_the_checkout_has_changed_is_the_jobs_once_it_edits_or_commits_that() {
    let scene = with_checkout_that_changes_files();
    let _worker = scene.worker();

    let id = scene.start(
        "w --from origin/main",
        "echo more >> tags; git commit -qam normalise",
    );

    let changed = scene.completed(&id)["changes"]["files"].clone();
    assert_eq!(changed, json!(["dos.txt", "tags"]));
}

#[test]
fn a_job_can_untrack_a_file_that_its_requester_had_edited() {
    let scene = Scene::new();
    scene.edit("echo mine >> c.txt");
    let _worker = scene.worker();

    let id = scene.complete("git rm -q --cached c.txt; echo c.txt > .gitignore");

    let changed = scene.completed(&id)["changes"]["files"].clone();
    assert_eq!(changed, json!([".gitignore", "c.txt"]));
}
