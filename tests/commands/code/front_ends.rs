//! Code through MCP and the gateway, and for an owner that is no worker.

use std::path::PathBuf;

use serde_json::json;

use super::scene::{Scene, sh};
use crate::support::jobs::outcome;
use crate::support::mcp::Server;
use crate::support::{Gateway, assert_has, text};

#[test]
fn an_owner_that_is_no_worker_gets_a_worktree_and_its_changes_go_back() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _agent = scene.server.register_in("coder", "repo");
    let id = scene.start("coder", "anything");

    let path = scene.server.json(&format!("job accept {id} --as coder"))["path"].clone();
    assert_eq!(
        scene.server.json(&format!("job checkout {id} --as coder"))["path"],
        path
    );
    let path = PathBuf::from(text(&path));
    scene.assert_same_code(&path);

    std::fs::write(path.join("f.txt"), "by hand\n").unwrap();
    scene.server.json(&format!(
        "job report {id} --status completed done --as coder"
    ));
    assert_has(&scene.desk.run(&format!("job diff {id}")).ok(), "+by hand");
}

#[test]
fn an_owner_that_is_no_worker_clears_away_spent_worktrees_with_its_next_job() {
    let scene = Scene::new();
    let _agent = scene.server.register_in("coder", "repo");

    let paths = ["first", "second"].map(|task| {
        let id = scene.start("coder", task);
        let accepted = scene.server.json(&format!("job accept {id} --as coder"));
        scene.server.json(&format!(
            "job report {id} --status completed done --as coder"
        ));
        PathBuf::from(text(&accepted["path"]))
    });
    assert_eq!(paths.map(|path| path.exists()), [false, true]);
}

#[test]
fn of_several_who_accept_at_once_in_one_clone_one_gets_the_job_with_its_code() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let names = ["a", "b", "c", "d"];
    let _agents = names.map(|name| {
        scene
            .server
            .register_in(&format!("{name} --tag rust"), "repo")
    });
    let id = scene.start("tag:rust", "anything");

    let mut racing = names.map(|name| {
        scene
            .server
            .spawn(&format!("job accept {id} --as {name} --json"))
    });
    let mut statuses = racing.each_mut().map(|accept| accept.status());
    let winner = statuses.iter().position(|&status| status == 0).unwrap();
    scene.assert_same_code(text(&racing[winner].next()["path"]).as_ref());

    statuses.sort_unstable();
    assert_eq!(statuses, [0, 7, 7, 7]);
}

#[test]
fn an_owner_that_cannot_get_the_code_rejects_the_job_by_accepting_it() {
    let scene = Scene::new();
    scene.edit("git commit -q --allow-empty -m two; git push -q");
    sh(
        &scene.desk,
        "remote.git",
        "git update-ref refs/heads/main main~; git prune --expire now",
    );
    let _agent = scene.server.register_in("coder", "repo");
    let id = scene.start("coder", "anything");

    scene
        .server
        .fails(&format!("job accept {id} --as coder"), 7, "conflict");
    assert!(outcome(&scene.desk, &id).starts_with("rejected"));
}

#[test]
fn an_agent_sends_reads_and_fetches_code_through_mcp() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    let _worker = scene.worker();
    let mut mcp = Server::start(&scene.desk);

    let started = mcp.call(
        "job_start",
        json!({"target": "w", "task": "do cp new/e.txt f.txt; seq 9000 > long"}),
    );
    let id = text(&started["job"]["id"]);
    scene.completed(&id);

    let (mut patch, mut cursor) = (String::new(), json!(0));
    while !cursor.is_null() {
        let page = mcp.call("job", json!({"action": "diff", "id": id, "cursor": cursor}));
        patch += &text(&page["patch"]);
        cursor = page["cursor"].clone();
    }
    assert_eq!(patch, scene.desk.run(&format!("job diff {id}")).ok());

    let fetched = mcp.call("job", json!({"action": "fetch", "id": id}));
    let branch = text(&fetched["branches"][0]["branch"]);
    assert_eq!(scene.edit(&format!("git show {branch}:f.txt")), "untracked");
}

#[test]
fn an_agent_takes_a_job_with_code_through_mcp() {
    let scene = Scene::new();
    scene.leave_work_unfinished();
    scene.clone_on(&scene.server, "work", "");
    let mut mcp = Server::start(&scene.server);
    mcp.call("job", json!({"action": "list"}));
    let id = scene.start("bob", "anything");

    let path = PathBuf::from(text(
        &mcp.call("job", json!({"action": "accept", "id": id}))["path"],
    ));
    scene.assert_same_code(&path);
    std::fs::write(path.join("f.txt"), "new").unwrap();
    mcp.call(
        "job_report",
        json!({"id": id, "status": "completed", "summary": "done"}),
    );
    assert_eq!(scene.completed(&id)["changes"]["files"], json!(["f.txt"]));
}

#[test]
fn the_gateway_names_a_project_and_never_sends_its_own_checkout() {
    let scene = Scene::new();
    scene.edit("echo pushed > a.txt; git commit -qam two; git push -q; echo private > a.txt");
    let _worker = scene.worker();
    let gateway = Gateway::start(&scene.desk, "");
    let ci = gateway.bearer(&scene.desk, "ci --can jobs");

    let plain = ci.tool("job_start", json!({"target": "w", "task": "do cat a.txt"}));
    assert!(!plain.to_string().contains("has_changes"), "{plain}");

    let started = ci.ok("POST /v1/jobs?target=w&project=repo", "do cp a.txt f.txt");
    let id = text(&started["job"]["id"]);
    scene.completed(&id);
    assert_has(
        &text(&ci.ok(&format!("GET /v1/jobs/{id}/diff"), "")["patch"]),
        "+pushed",
    );
}
