//! A job's worktree is whole, git runs under the job's limits, and what is spent is removed.

use rustix::process::Signal;
use serde_json::json;

use super::scene::{Scene, sh, task, worker};
use crate::support::jobs::{outcome, running, script, wait};
use crate::support::{assert_has, eventually, text};

/// Makes every checkout in the server's clone run these lines.
fn after_checkout(scene: &Scene, lines: &str) {
    script(&scene.server, "../repo/.git/hooks/post-checkout", lines);
}

const HANG: &str = "echo $$ > $HOME/../work/pid; exec sleep 300";

#[test]
fn a_checkout_that_a_crash_has_cut_short_is_made_again() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    after_checkout(&scene, &format!("rm b.txt; {HANG}"));
    let mut first = scene.worker();
    let id = scene.start("w", "true");
    let hook_runs = running(&scene.server);

    first.kill();
    eventually("the hook ends", || !hook_runs());
    after_checkout(&scene, "true");
    let _second = scene.worker();
    scene.completed(&id);
    scene.assert_same_code(&scene.worktree(&id));
}

#[test]
fn a_follow_up_does_not_run_where_a_hook_has_failed() {
    let scene = Scene::new();
    after_checkout(&scene, "echo no licence >&2; exit 1");
    let _worker = scene.worker();
    let id = scene.start("w", "touch $HOME/ran");
    assert_has(&outcome(&scene.desk, &id), "no licence");

    scene
        .desk
        .json(&format!("job send {id} {}", task("touch $HOME/ran")));
    assert_eq!(wait(&scene.desk, &id)["state"], "failed");
    assert!(!scene.server.dir("home").join("ran").exists());
}

#[test]
fn a_hook_that_hangs_is_ended_at_the_time_limit() {
    let scene = Scene::new();
    after_checkout(&scene, HANG);
    let _worker = worker(&scene.server, "--name w --root ../repo --max-time 5s");
    let id = scene.start("w", "true");
    let hook_runs = running(&scene.server);

    assert_has(&outcome(&scene.desk, &id), "git ran longer than the limit");
    eventually("the hook ends", || !hook_runs());
}

#[test]
fn a_hook_that_hangs_holds_up_no_other_job_and_ends_with_a_cancellation() {
    let scene = Scene::new();
    after_checkout(&scene, &format!("mkdir $HOME/once || exit 0; {HANG}"));
    let _worker = scene.worker();
    let id = scene.start("w", "touch $HOME/ran");
    let hook_runs = running(&scene.server);

    scene.complete("true");
    scene.desk.json(&format!("job cancel {id}"));
    eventually("the hook ends", || !hook_runs());
    assert!(!scene.server.dir("home").join("ran").exists());
}

#[test]
fn a_hook_that_hangs_does_not_keep_the_worker_from_stopping() {
    let scene = Scene::new();
    after_checkout(&scene, HANG);
    let mut worker = scene.worker();
    let id = scene.start("w", "true");
    let hook_runs = running(&scene.server);

    worker.signal(Signal::TERM);
    worker.status();
    eventually("the hook ends", || !hook_runs());
    assert_has(&outcome(&scene.desk, &id), "the worker was stopped");
}

#[test]
fn an_inherited_git_dir_does_not_lead_a_commit_astray() {
    let mut scene = Scene::new();
    let git_dir = scene.server.dir("repo/.git").display().to_string();
    scene.server.environment.push(("GIT_DIR", git_dir));
    let _worker = scene.worker();

    scene.complete("git commit -q --allow-empty -m astray");
    assert_eq!(
        sh(&scene.server, "repo", "git log --format=%s main"),
        "start"
    );
}

#[test]
fn listed_ignored_files_and_harness_settings_are_there_and_stay_there() {
    let scene = Scene::new();
    scene.edit("printf 'local.*\\n' > .gitignore; git add .; git commit -qm ignore; git push -q");
    sh(
        &scene.server,
        "repo",
        "git pull -q; echo local.ini > .worktreeinclude; echo listed > local.ini; touch local.log
         mkdir .claude; echo '{}' > .claude/settings.local.json",
    );
    let _worker = scene.worker();

    let id = scene.start("w", "test ! -e local.log; cat local.ini .claude/settings.local.json; git add -A; git commit -qm all");
    assert_eq!(scene.printed(&id), "listed {}");
    let history = scene.edit(&format!("git log --name-only {}", scene.fetch(&id)));
    assert!(!history.contains("local"), "{history}");
}

#[test]
fn awkward_names_of_branches_and_workers_stop_no_job() {
    let scene = Scene::new();
    let _odd = worker(&scene.server, "--name x.lock --root ../repo");
    scene.completed(&scene.start("x.lock", "true"));

    sh(&scene.server, "repo", "git branch termlink");
    let _plain = scene.worker();
    scene.complete("true");
}

#[test]
fn a_follow_up_goes_on_after_its_worktree_was_locked_and_deleted() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete("echo committed > a.txt; git commit -qam work; echo loose > f.txt");
    let path = scene.worktree(&id).display().to_string();
    sh(
        &scene.server,
        "repo",
        &format!("git worktree lock {path}; rm -rf {path}"),
    );

    scene
        .desk
        .json(&format!("job send {id} {}", task("cat a.txt f.txt")));
    assert_eq!(scene.printed(&id), "committed loose");
}

#[test]
fn a_follow_up_deletes_no_folder_that_git_has_lost_track_of() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete("true");
    let worktree = scene.worktree(&id);
    std::fs::write(worktree.join("by-hand"), "work").unwrap();
    std::fs::remove_file(worktree.join(".git")).unwrap();

    scene.desk.json(&format!("job send {id} more"));
    assert_has(&outcome(&scene.desk, &id), "may hold work");
    assert!(worktree.join("by-hand").exists());
}

#[test]
fn a_worker_does_not_start_in_a_clone_that_git_distrusts() {
    let mut scene = Scene::new();
    scene
        .server
        .environment
        .push(("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1".to_owned()));

    let reason = scene
        .server
        .fails("worker --name w --root ../repo -- true", 2, "invalid");
    assert_has(&reason, "dubious ownership");
}

#[test]
fn each_new_file_in_a_new_folder_is_counted() {
    let scene = Scene::new();
    sh(
        &scene.server,
        "repo",
        "git config status.showUntrackedFiles no",
    );
    let _worker = scene.worker();

    let job = scene.completed(&scene.start("w", "mkdir new; touch new/1 new/2 new/3"));
    assert_has(&text(&job["report"]["details"]), "what is not committed");
    assert_eq!(job["changes"]["files"], json!(["new/1", "new/2", "new/3"]));
}

/// Starts the worker, which tidies up before it takes its first job.
fn tidy_up(scene: &Scene) {
    let _worker = scene.worker();
    scene.complete("true");
}

#[test]
fn a_worktree_is_removed_once_its_work_is_squashed_into_main() {
    let scene = Scene::new();
    let worker = scene.worker();
    let [merged, open] = ["x", "y"].map(|name| {
        scene.complete(&format!(
            "touch {name}; git add .; git commit -qm work; touch {name}2"
        ))
    });
    drop(worker);

    scene.edit(&format!(
        "git merge -q --squash {}; git commit -qm squashed; git push -q",
        scene.fetch(&merged)
    ));
    sh(&scene.server, "repo", "git fetch -q");
    tidy_up(&scene);

    let refs = sh(&scene.server, "repo", "git for-each-ref");
    assert!(
        !scene.worktree(&merged).exists() && !refs.contains(&merged),
        "{refs}"
    );
    assert!(scene.worktree(&open).exists());
}

/// Runs a job that brings no code, and leaves its worktree as earlier releases did: with no record.
fn worktree_of_a_release(scene: &Scene, command: &str) -> String {
    let _worker = worker(&scene.server, "--name w --root ../repo --worktree");
    let id = scene.start("w --no-code", command);
    scene.completed(&id);

    let forget = format!(
        "find $TERMLINK_HOME -path '*/worktrees/w/{id}.json' -delete
         git for-each-ref --format='delete %(refname)' refs/termlink | git update-ref --stdin"
    );
    sh(&scene.server, "repo", &forget);
    id
}

#[test]
fn a_worktree_of_an_earlier_release_is_removed_only_if_nothing_is_lost() {
    let scene = Scene::new();
    let kept = ["touch loose", "git commit -q --allow-empty -m open"]
        .map(|command| worktree_of_a_release(&scene, command));
    let merged = worktree_of_a_release(&scene, "touch x; git add x; git commit -qm x");
    sh(
        &scene.server,
        "repo",
        &format!("git merge -q termlink/w/{merged}"),
    );

    tidy_up(&scene);
    assert!(!scene.worktree(&merged).exists());
    assert_eq!(kept.map(|id| scene.worktree(&id).exists()), [true, true]);
}

#[test]
fn a_follow_up_goes_on_in_a_worktree_of_an_earlier_release() {
    let scene = Scene::new();
    let id = worktree_of_a_release(&scene, "echo kept > loose");
    sh(
        &scene.server,
        "repo",
        "touch later; git add later; git commit -qm later",
    );

    let _worker = worker(&scene.server, "--name w --root ../repo --worktree");
    scene
        .desk
        .json(&format!("job send {id} {}", task("cat loose")));
    assert_eq!(scene.printed(&id), "kept");
    assert_eq!(scene.completed(&id)["changes"]["files"], json!(["loose"]));
}

#[test]
fn work_that_a_job_has_set_aside_is_named_and_its_worktree_kept() {
    let scene = Scene::new();
    let worker = scene.worker();
    let id = scene.complete(
        "git checkout -qb fix; echo x >> a.txt; git stash -q; git checkout -q --detach; echo y >> a.txt; \
         git commit -qam aside; for it in HEAD stash; do git rev-parse --short=12 $it; done; git checkout -q -",
    );
    drop(worker);

    let details = text(&scene.completed(&id)["report"]["details"]);
    let printed = scene.printed(&id);
    let (commit, stash) = printed.split_once(' ').unwrap();
    assert_has(&details, &format!("in that clone: commit {commit}"));
    assert_has(&details, &format!("in that clone: the stash {stash}"));

    tidy_up(&scene);
    assert!(scene.worktree(&id).exists());
}
