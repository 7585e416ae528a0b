//! The name under which a harness's session comes online, with a stand-in for the harness.

use serde_json::json;

use crate::support::hooks::{context, online};
use crate::support::{Harness, Team, assert_has, eventually};

#[test]
fn names_are_remembered_whatever_the_order_of_starting() {
    let team = Team::new();
    let start = |kind, dir, session| {
        let mut agent = Harness::start(&team.desk, kind, dir, session);
        agent.event("SessionStart", json!({}));
        agent
    };
    let places = [
        ("claude", "a/app", "s1"),
        ("claude", "b/app", "s2"),
        ("gemini", "a/app", "s3"),
        ("claude", "a/app", "s4"),
    ];
    let mut agents = places.map(|(kind, dir, session)| start(kind, dir, session));
    assert_eq!(
        agents.each_mut().map(Harness::name),
        ["app", "app-2", "app-3", "app-4"]
    );
    drop(agents);
    eventually("all are offline", || {
        online(&team.desk, "host") == json!([])
    });
    team.desk
        .json("agent contact app-4 -m waiting --allow-offline");

    let mut resumed = Harness::start(&team.desk, "claude", "a/app", "s4");
    assert_has(
        &context(&resumed.event("SessionStart", json!({"source": "resume"}))),
        "1 message",
    );
    let mut agents = [
        start("gemini", "a/app", "new1"),
        start("claude", "b/app", "new2"),
        start("claude", "a/app", "new3"),
    ];
    assert_eq!(
        agents.each_mut().map(Harness::name),
        ["app-3", "app-2", "app"]
    );
    assert_eq!(resumed.name(), "app-4");
}

#[test]
fn a_directorys_name_never_leads_to_another_agents_inbox() {
    let team = Team::new();
    team.desk.id("planner");
    let mut agent = Harness::start(&team.desk, "claude", "planner", "s1");
    assert_has(
        &context(&agent.event("SessionStart", json!({}))),
        "planner-2@desk",
    );
}

#[test]
fn a_moved_project_keeps_its_name() {
    let team = Team::new();
    let name_in = |dir: &str| {
        let mut agent = Harness::start(&team.desk, "claude", dir, &format!("session in {dir}"));
        agent.event("SessionStart", json!({}));
        let name = agent.name();
        drop(agent);
        eventually("it is offline", || online(&team.desk, "host") == json!([]));
        name
    };
    assert_eq!(name_in("old/shop"), "shop");

    // A copy has a new inode, as after a move to another disk.
    team.desk.dir("new/shop");
    std::fs::remove_dir_all(team.desk.dir("old")).unwrap();
    assert_eq!(name_in("new/shop"), "shop");

    std::fs::rename(
        team.desk.dir("new/shop"),
        team.desk.dir("new").join("store"),
    )
    .unwrap();
    assert_eq!(name_in("new/store"), "shop");
    assert_eq!(name_in("other/shop"), "shop-2");
}

#[test]
fn a_directorys_name_is_spelled_in_ascii() {
    let team = Team::new();
    for (dir, name) in [("café-menü", "cafe-menu"), ("注文管理", "zhu-wen-guan-li")] {
        let mut agent = Harness::start(&team.desk, "claude", dir, dir);
        agent.event("SessionStart", json!({}));
        assert_eq!(agent.name(), name);
    }
}

#[test]
fn a_second_session_with_the_same_id_is_told_and_takes_no_mail() {
    let mut team = Team::new();
    team.desk
        .environment
        .push(("TERMLINK_AGENT_ID", "bob".to_owned()));
    let mut first = Harness::start(&team.desk, "claude", "app", "s1");
    first.event("SessionStart", json!({}));
    let mut second = Harness::start(&team.desk, "claude", "app", "s2");
    assert_has(
        &context(&second.event("SessionStart", json!({}))),
        "bob is already online",
    );

    team.desk
        .json("agent contact bob -m 'for the first' --as @desk");
    assert_eq!(second.event("PostToolUse", json!({})), json!(null));
    assert_has(
        &second.shell("termlink agent inbox 2>&1; true"),
        "belongs to another session",
    );
    assert_has(
        &second.shell("termlink agent inbox --peek"),
        "for the first",
    );
    assert_has(&first.shell("termlink agent inbox"), "for the first");
}
