//! Unfinished work that goes with a note.

use std::path::PathBuf;

use serde_json::Value;

use super::scene::{ADD_SECRET, Scene, contents, sh};
use crate::support::{Host, assert_has, text};

/// Runs a handoff command in the clone `repo`.
fn in_repo(host: &Host, line: &str) -> Value {
    let document = sh(host, "repo", &format!("termlink --json handoff {line}"));
    serde_json::from_str::<Value>(&document).unwrap()["data"].clone()
}

fn restore(host: &Host, rest: &str) -> PathBuf {
    text(&in_repo(host, &format!("restore {rest}"))["path"]).into()
}

#[test]
fn restore_opens_the_work_on_another_host_with_the_same_status() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let before = contents(&scene.desk.dir("work"));
    scene.desk.json("handoff save plan 'Half done'");
    assert_eq!(contents(&scene.desk.dir("work")), before);

    let path = restore(&scene.server, "plan");
    scene.assert_same_code(&path);
    assert_eq!(
        sh(
            &scene.server,
            path.to_str().unwrap(),
            "git branch --show-current"
        ),
        "parser"
    );
    assert_eq!(
        sh(&scene.server, "repo", "git status --porcelain --branch"),
        "## main...origin/main"
    );
}

#[test]
fn pickup_changes_nothing_and_names_restore() {
    let scene = Scene::new();
    scene.edit("echo two > a.txt");
    scene.desk.json("handoff save plan 'Half done'");
    let before = contents(&scene.server.dir("repo"));

    let printed = sh(&scene.server, "repo", "termlink handoff pickup plan 2>&1");
    assert_has(&printed, "termlink handoff restore plan");
    assert_eq!(contents(&scene.server.dir("repo")), before);
}

#[test]
fn restore_moves_no_branch_and_overwrites_no_earlier_restore() {
    let scene = Scene::new();
    scene.edit("echo two > a.txt; git commit -qam two");
    scene.desk.json("handoff save plan 'Half done'");
    let main = sh(&scene.server, "repo", "git rev-parse main");

    let first = restore(&scene.server, "plan");
    std::fs::write(first.join("a.txt"), "went on").unwrap();
    scene.assert_same_code(&restore(&scene.server, "plan"));
    assert_eq!(std::fs::read(first.join("a.txt")).unwrap(), b"went on");
    assert_eq!(sh(&scene.server, "repo", "git rev-parse main"), main);
}

#[test]
fn each_version_keeps_its_own_work() {
    let scene = Scene::new();
    for word in ["first", "second"] {
        scene.edit(&format!(
            "echo {word} > a.txt; termlink handoff save plan {word}"
        ));
    }
    let path = restore(&scene.server, "plan --version 1");
    assert_eq!(std::fs::read(path.join("a.txt")).unwrap(), b"first\n");
}

#[test]
fn a_secret_stops_the_save_and_no_code_is_the_way_out() {
    let scene = Scene::new();
    scene.edit(ADD_SECRET);

    let reason = scene.desk.fails("handoff save plan text", 2, "invalid");
    assert_has(&reason, ".env adds");
    assert_has(&reason, "--no-code");
    assert_eq!(
        scene.desk.json("handoff save plan text --no-code")["data"]["hasCode"],
        false
    );
}

#[test]
fn a_shared_note_carries_no_work() {
    let scene = Scene::new();
    let sam = scene.team.join("sam");
    scene.clone_on(&sam, "repo", "");
    scene.edit("echo private > a.txt");
    scene.desk.json("handoff save early text --share");
    scene.desk.json("handoff save late text");
    scene.desk.json("handoff share late");

    for slug in ["early", "late"] {
        assert_eq!(
            std::fs::read(restore(&sam, slug).join("a.txt")).unwrap(),
            b"one\n"
        );
        assert_eq!(in_repo(&sam, &format!("pickup {slug}"))["hasCode"], false);
    }
}

#[test]
fn a_note_that_is_saved_during_a_rebase_carries_the_whole_branch_and_warns() {
    let scene = Scene::new();
    let tip = scene.edit(
        "git checkout -qb parser; for n in 1 2; do echo $n >> a.txt; git commit -qam $n; done
         git rev-parse HEAD; git rebase -q --exec false main > /dev/null 2>&1 || true",
    );

    let saved = scene.desk.json("handoff save plan 'Half done'");

    assert_has(&saved["data"]["warnings"].to_string(), "HEAD is detached");
    let path = restore(&scene.server, "plan");
    let head = sh(&scene.server, path.to_str().unwrap(), "git rev-parse HEAD");
    assert_eq!(head, tip);
}

#[test]
fn pickup_of_an_earlier_version_names_that_version_for_restore() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    scene.desk.json("handoff save plan first");
    scene.desk.json("handoff save plan second --no-code");

    let pickup = scene.desk.json("handoff pickup plan --version 1");

    assert_has(&pickup["data"]["warnings"].to_string(), "--version 1`");
}
