//! What must not travel, who may see what does, and when it goes.

use serde_json::Value;

use super::scene::{ADD_SECRET, Scene, worker};
use crate::support::{Background, Host, assert_has, files_in, text};

#[test]
fn a_secret_is_refused_with_the_files_name() {
    let scene = Scene::new();
    let _worker = scene.worker();

    // It stays in the history even after it is deleted.
    for step in [
        ADD_SECRET,
        "git add .env; git commit -qm env",
        "git rm -q .env; git commit -qm undo",
    ] {
        scene.edit(step);
        let reason = scene.refusal("w");
        assert_has(&reason, ".env adds");
        assert_has(&reason, "--no-code");
        assert!(!reason.contains("ghp_"), "{reason}");
    }
}

#[test]
fn a_secret_that_is_pushed_already_stops_nothing() {
    let scene = Scene::new();
    scene.edit(&format!(
        "{ADD_SECRET}; git add .; git commit -qm env; git push -q; echo A=1 >> .env"
    ));
    let _worker = scene.worker();

    let id = scene.complete("echo B=2 >> .env");
    assert_has(&scene.desk.run(&format!("job diff {id}")).ok(), "+B=2");
}

#[test]
fn an_ignored_file_stays_at_home() {
    let scene = Scene::new();
    scene.edit(&format!("{ADD_SECRET}; echo .env > .gitignore"));
    let _worker = scene.worker();
    scene.complete("test -e .gitignore; test ! -e .env");
}

#[test]
fn a_change_that_is_too_large_is_refused_with_the_files_name() {
    let scene = Scene::new();
    let _worker = scene.worker();
    scene.edit("touch small; dd if=/dev/null of=dump.sql bs=1048576 seek=60");
    assert_has(
        &scene.refusal("w"),
        "dump.sql takes the changes past the limit",
    );
}

/// The worker `theirs` of another person, who has a clone.
fn colleague(scene: &Scene, flags: &str) -> (Background, Host) {
    let sam = scene.team.join("sam");
    scene.clone_on(&sam, "repo", "");
    (worker(&sam, &format!("--name theirs {flags}")), sam)
}

#[test]
fn work_that_is_not_pushed_goes_to_another_person_only_on_request() {
    let scene = Scene::new();
    let _colleague = colleague(&scene, "--root ../repo");
    assert_eq!(
        scene.printed(&scene.start("theirs@sam", "cat a.txt")),
        "one"
    );

    scene.edit("echo private > a.txt");
    assert_has(&scene.refusal("theirs@sam"), "--with-changes");
    for (flag, seen) in [
        ("--from origin/main", "one"),
        ("--no-code", "one"),
        ("--with-changes", "private"),
    ] {
        assert_eq!(
            scene.printed(&scene.start(&format!("theirs@sam {flag}"), "cat a.txt")),
            seen
        );
    }
}

#[test]
fn a_retry_asks_again_only_if_it_is_for_someone_else() {
    let scene = Scene::new();
    let (_worker, _colleague) = (scene.worker(), colleague(&scene, "--root ../repo"));
    scene.edit("echo private > a.txt");
    let retry = format!("job retry {} --to theirs@sam", scene.complete("cat a.txt"));
    assert_has(&scene.desk.fails(&retry, 2, "invalid"), "--with-changes");

    let id = text(&scene.desk.json(&format!("{retry} --with-changes"))["job"]["id"]);
    scene.completed(&id);
    let again = scene.desk.json(&format!("job retry {id}"));
    assert_eq!(scene.printed(&text(&again["job"]["id"])), "private");
}

#[test]
fn another_person_comes_after_a_job_with_code_only_on_request() {
    let scene = Scene::new();
    // Even with no clone, they could read the earlier job's code.
    let (_worker, _colleague) = (scene.worker(), colleague(&scene, ""));
    let first = scene.complete("touch new");
    assert_has(
        &scene.refusal(&format!("theirs@sam --after {first}")),
        "--with-changes",
    );
}

#[test]
fn an_outsider_cannot_read_a_jobs_code() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete("echo private > a.txt");

    let refused = scene.team.join("sam").run(&format!("job diff {id}"));
    assert!(
        refused.status != 0 && refused.stdout.is_empty(),
        "{refused:?}"
    );
}

/// The bundles and patches that a host has downloaded.
fn copies(host: &Host) -> usize {
    let files = files_in(&host.home());
    let is_code = |name: &str| name.ends_with(".bundle") || name.ends_with(".patch");
    files
        .iter()
        .filter(|path| is_code(&path.to_string_lossy()))
        .count()
}

#[test]
fn code_goes_when_its_report_is_redacted() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete("echo private > private.txt");
    scene.desk.json(&format!("job diff {id}"));

    let turns = scene.desk.json(&format!("job get {id}"))["turns"].clone();
    let report = &turns.as_array().unwrap().last().unwrap()["offset"];
    scene
        .server
        .json(&format!("channel redact job:{id} {report} --as w"));

    for command in ["diff", "fetch"] {
        scene
            .desk
            .fails(&format!("job {command} {id}"), 3, "not_found");
    }
    assert_eq!(
        scene.desk.json(&format!("job get {id}"))["job"]["changes"],
        Value::Null
    );
}

#[test]
fn code_goes_when_its_brief_is_redacted() {
    let scene = Scene::new();
    let _agent = scene.server.register_in("coder", "repo");
    scene.edit("echo private > a.txt");
    let id = scene.start("coder", "true");

    scene.desk.json(&format!("channel redact job:{id} 0"));
    assert_ne!(
        scene
            .server
            .run(&format!("job checkout {id} --as coder"))
            .status,
        0
    );
    assert!(!scene.server.dir("repo").join(".termlink").exists());
    assert_eq!(copies(&scene.server), 0);
}

#[test]
fn code_goes_when_its_job_is_deleted() {
    let scene = Scene::new();
    let _worker = scene.worker();
    let id = scene.complete("echo private > a.txt");
    scene.desk.json(&format!("job diff {id}"));
    scene.fetch(&id);

    scene.desk.json(&format!("job delete {id}"));
    scene.desk.fails(&format!("job diff {id}"), 3, "not_found");
    assert_eq!(copies(&scene.desk), 0);
}
