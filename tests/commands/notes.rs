//! Handoff notes, with real git repositories.

use serde_json::{Value, json};

use crate::support::{Host, Run, Team, assert_has, each};

const NOTE: &str =
    "\u{feff}# Parser\r\n## Focus\r\nErrors 🦀\r\n## Next steps\r\n- `touch pwned`\r\n\r\n";

fn sh(host: &Host, line: &str) {
    let mut shell = host.program("sh");
    for variable in [
        "GIT_AUTHOR_NAME",
        "GIT_AUTHOR_EMAIL",
        "GIT_COMMITTER_NAME",
        "GIT_COMMITTER_EMAIL",
    ] {
        shell.env(variable, "test");
    }

    let repo = "repo() { git init -q -b main $1 && git -C $1 commit -q --allow-empty -m $1 && git -C $1 commit -q --allow-empty -m two; }";
    Run::of(shell.args(["-ec", &format!("{repo}; {line}")]), b"").ok();
}

fn run(host: &Host, dir: &str, line: &str) -> Run {
    Run::of(
        host.command(&format!("handoff {line}"))
            .current_dir(host.dir(&format!("work/{dir}"))),
        NOTE.as_bytes(),
    )
}

fn data(host: &Host, dir: &str, line: &str) -> Value {
    run(host, dir, &format!("{line} --json")).json()["data"].clone()
}

#[test]
fn every_clone_of_a_repository_sees_its_notes_and_no_other_does() {
    let team = Team::new();
    let server = team.join_owned("server");
    sh(
        &team.desk,
        "repo a; git -C a remote add origin https://me:hunter2@Example.org/team/app.git; repo other",
    );
    sh(
        &team.desk,
        "git -C a worktree add -q ../tree; git clone -q --depth 1 file://$PWD/a shallow; git clone -q other other-clone",
    );
    sh(
        &server,
        "repo b; git -C b remote add origin git@example.org:team/app",
    );

    let saved = data(&team.desk, "a", "save parser-errors");
    assert_eq!(saved["key"], "parser-errors.md");
    assert_eq!(saved["branch"], "main");
    assert_eq!(saved["branchState"], "active");

    saved["updatedAt"]
        .as_str()
        .unwrap()
        .parse::<jiff::Timestamp>()
        .unwrap();

    for (host, dir) in [
        (&server, "b/src"),
        (&team.desk, "tree"),
        (&team.desk, "shallow"),
    ] {
        let picked = data(host, dir, "pickup parser-errors.md --branch main");
        assert_eq!(picked["content"], json!(NOTE));
        assert_eq!(picked["commit"], saved["commit"]);
        assert_eq!(picked["summary"]["focus"], "Errors 🦀");
    }
    assert_eq!(
        data(&team.desk, "other", "list --all")["handoffs"],
        json!([])
    );

    data(&team.desk, "other", "save local");
    assert_eq!(
        each(&data(&team.desk, "other-clone", "list")["handoffs"], "slug"),
        json!(["local"])
    );
    // The password in the remote's URL is stored nowhere.
    for file in team.desk.files() {
        let bytes = std::fs::read(&file).unwrap();
        assert!(
            !String::from_utf8_lossy(&bytes).contains("hunter2"),
            "{file:?}"
        );
    }
}

#[test]
fn versions_are_kept_and_bad_scopes_are_refused() {
    let team = Team::new();
    sh(&team.desk, "repo a; echo second > a/two.md");
    let desk = |line: &str| data(&team.desk, "a", line);
    let fails = |line: &str, status, code| {
        run(&team.desk, "a", &format!("{line} --json")).failed(status, code)
    };

    desk("save plan");
    assert_eq!(desk("save plan --file two.md")["version"], 2);
    assert_eq!(desk("pickup plan")["content"], "second\n");
    assert_eq!(desk("pickup plan --version 1")["content"], NOTE);

    fails("pickup plan --version 3", 3, "not_found");
    for line in [
        "save a/b",
        "save x.md.md",
        "pickup ../x",
        "match a/b",
        "delete a/b",
        "save x --branch 'a b'",
        "save x --file missing",
    ] {
        fails(line, 2, "invalid");
    }

    desk("delete plan");
    assert_has(&fails("pickup plan", 3, "not_found"), "deleted");
    assert_eq!(desk("list")["handoffs"], json!([]));
    assert_eq!(desk("pickup plan --version 2")["content"], "second\n");

    sh(&team.desk, "git -C a checkout -q --detach");
    for line in ["list", "match", "save x", "pickup plan"] {
        assert_has(&fails(line, 2, "invalid"), "detached");
    }

    desk("list --all");
    run(&team.desk, "no-repo", "list --json").failed(2, "invalid");
}

#[test]
fn a_branch_is_active_deleted_or_elsewhere() {
    let team = Team::new();
    sh(
        &team.desk,
        "repo a; git clone -q a b; git -C a branch feat/gone; git -C a branch feat/kept",
    );

    data(&team.desk, "a", "save one --branch feat/gone");
    data(&team.desk, "a", "save two --branch feat/kept");
    sh(&team.desk, "git -C a branch -qD feat/gone");

    let states = |dir, flags: &str| {
        each(
            &data(&team.desk, dir, &format!("list {flags}"))["handoffs"],
            "branchState",
        )
    };
    assert_eq!(states("a", "--all"), json!(["active"]));
    assert_eq!(
        states("a", "--all --include-deleted"),
        json!(["deleted", "active"])
    );
    assert_eq!(states("b", "--all"), json!(["elsewhere", "elsewhere"]));

    let empty = run(&team.desk, "a", "list").ok();
    for part in ["branch main", "feat/gone, feat/kept"] {
        assert_has(&empty, part);
    }

    let listed = run(&team.desk, "a", "list --all").ok();
    for part in [
        "s ago",
        "│ Errors 🦀",
        "termlink handoff pickup two --branch feat/kept",
    ] {
        assert_has(&listed, part);
    }
}

#[test]
fn matching_goes_by_key_then_slug_then_words() {
    let team = Team::new();
    sh(&team.desk, "repo a");
    let found = |words: &str| {
        let found = data(&team.desk, "a", &format!("exec match {words}"));
        (
            found["resolution"].clone(),
            found["selected"]["slug"].clone(),
            found["candidates"].as_array().unwrap().len(),
        )
    };
    let none = (json!("none"), json!(null), 0);
    let unique = |slug| (json!("unique"), json!(slug), 1);

    assert_eq!(found(""), none);

    data(&team.desk, "a", "save auth-fix");
    assert_eq!(found(""), unique("auth-fix"));
    assert_eq!(found("other"), none);
    assert_eq!(found("md"), none);

    data(&team.desk, "a", "save auth-fix_v2.final");
    assert_eq!(found("auth-fix.md"), unique("auth-fix"));
    assert_eq!(found("auth-fix"), unique("auth-fix"));
    assert_eq!(found("FINAL auth"), unique("auth-fix_v2.final"));

    let ambiguous = (json!("ambiguous"), json!(null), 2);
    assert_eq!(found("fix auth"), ambiguous);
    assert_eq!(found(""), ambiguous);
    assert_eq!(found("aut"), none);
}

#[test]
fn notes_are_found_under_every_address_of_a_remote_and_during_a_rebase() {
    let team = Team::new();
    let desk = &team.desk;
    sh(
        desk,
        "repo a; git -C a remote add origin https://org@dev.azure.com/org/shop/_git/app",
    );
    sh(
        desk,
        "repo b; git -C b remote add origin git@ssh.dev.azure.com:v3/org/shop/app",
    );
    data(desk, "a", "save plan");
    assert_eq!(data(desk, "b", "pickup plan")["content"], NOTE);

    sh(
        desk,
        "git -C a remote set-url --add origin https://example.org/mirror.git",
    );
    sh(desk, "git -C a rebase -q --exec false HEAD~1 || true");
    assert_eq!(data(desk, "a", "save plan")["version"], 2);
}

#[test]
fn a_save_and_a_pickup_warn_of_what_does_not_travel() {
    let team = Team::new();
    let server = team.join_owned("server");
    let warnings = |host, line| data(host, "a", line)["warnings"].to_string();
    sh(&team.desk, "repo source; git clone -q source a");
    sh(
        &server,
        &format!("git clone -q {}/source a", team.desk.dir("work").display()),
    );
    assert_eq!(warnings(&team.desk, "save plan"), "[]");

    sh(
        &team.desk,
        "git -C a commit -q --allow-empty -m local; touch a/new",
    );
    let local_work = warnings(&team.desk, "save plan --no-code");
    assert_has(&local_work, "unpushed commits");
    assert_has(&local_work, "uncommitted changes in 1 file");

    assert_has(&warnings(&server, "pickup plan"), "lacks commit");
    assert_eq!(warnings(&server, "save plan"), "[]");
    assert_has(
        &warnings(&team.desk, "save plan"),
        "replaces version 3, which @server saved",
    );
}

#[test]
fn a_search_that_finds_nothing_says_where_notes_are() {
    let team = Team::new();
    sh(&team.desk, "repo a");
    team.desk.write("a/plan.txt", "the plan");
    let saved = data(
        &team.desk,
        "a",
        "save plan --branch never-here -m 'Just prose.' --attach plan.txt",
    );
    assert_eq!(saved["branchState"], "elsewhere");

    let nothing = run(&team.desk, "a", "match plan").ok();
    assert_has(&nothing, "on branch main");
    assert_has(&nothing, "notes on never-here");

    let pickup = data(&team.desk, "a", "pickup plan --branch never-here");
    assert_eq!(pickup["summary"]["recognised"], false);
    assert_eq!(pickup["summary"]["firstParagraph"], "Just prose.");
    assert_eq!(pickup["attachments"][0]["name"], "plan.txt");
}
