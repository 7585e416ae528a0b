//! A worker that runs each job in a git worktree.

use crate::support::jobs::{DONE, outcome, script, start, wait, worker};
use crate::support::{Team, assert_has, text};

#[test]
fn a_job_gets_a_branch_that_its_report_names_and_its_follow_up_reuses() {
    let team = Team::new();
    let server = team.join("server");
    server.clone_project("repo");
    let commit = "echo work >> file; git add file; git commit -qm work";
    script(
        &server,
        "bin/first",
        &format!("{commit}; {DONE} $(wc -l < file)"),
    );
    script(
        &server,
        "bin/next",
        &format!(
            "{commit}; touch draft; termlink job report $TERMLINK_JOB --status completed $(wc -l < file)"
        ),
    );
    let _worker = worker(
        &server,
        "--name w --allow @desk --root ../repo --worktree --resume next -- first",
    );

    let id = start(&team.desk, "w one");
    let branch = format!("termlink/w/{id}");
    let assert_report = |summary: &str| {
        let report = wait(&team.desk, &id)["report"].clone();
        let commit = server.git("repo", &format!("rev-parse {branch}"));
        assert_eq!(report["summary"], summary);
        assert_has(
            &text(&report["details"]),
            &format!("branch {branch} at commit {commit}"),
        );
        text(&report["details"])
    };
    assert_report("1");

    team.desk.json(&format!("job send {id} more"));
    assert_has(&assert_report("2"), "what is not committed");
    assert_eq!(server.git("repo", "status --porcelain"), "");
    assert_eq!(server.git("repo", "log --format=%s"), "start");
}

#[test]
fn only_a_worktree_with_nothing_to_lose_is_removed() {
    let team = Team::new();
    let server = team.join("server");
    server.clone_project("repo");
    script(
        &server,
        "bin/run",
        &format!("sed -n 's/^do //p' | sh; {DONE} ok"),
    );
    std::fs::write(server.dir("repo/.git/info").join("exclude"), "*.env\n").unwrap();
    let flags = "--name w --allow @desk --root ../repo --worktree -- run";
    let first = worker(&server, flags);

    let commit = "git commit -q --allow-empty -m";
    let tasks = [
        format!("{commit} merged"),
        format!("{commit} unmerged"),
        format!("git checkout -q --detach; {commit} detached"),
        "touch untracked".to_owned(),
        "touch ignored.env".to_owned(),
    ];
    let ids = tasks.map(|task| start(&team.desk, &format!("w 'do {task}'")));
    for id in &ids {
        assert_has(&outcome(&team.desk, id), "completed");
    }
    server.git("repo", &format!("merge -q termlink/w/{}", ids[0]));

    drop(first);
    let _second = worker(&server, flags);
    // A worker tidies up before it takes its first job.
    wait(&team.desk, &start(&team.desk, "w nothing"));

    let worktrees = server.git("repo", "worktree list");
    let branches = server.git("repo", "branch");
    for list in [worktrees, branches] {
        assert_eq!(
            ids.each_ref().map(|id| list.contains(id)),
            [false, true, true, true, true],
            "{list}"
        );
    }
}

#[test]
fn a_job_outside_a_repository_is_rejected() {
    let team = Team::new();
    let _worker = worker(
        &team.join("server"),
        "--name w --allow @desk --worktree -- true",
    );

    let result = outcome(&team.desk, &start(&team.desk, "w task"));
    assert!(
        result.starts_with("rejected") && result.contains("no repository"),
        "{result}"
    );
}
