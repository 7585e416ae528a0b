//! Sessions and projects stay as they were after their host has been upgraded, and `doctor` says so.

use serde_json::json;

use crate::support::wire::{Dialer, membership};
use crate::support::{Harness, Run, Team, assert_has, socket};

#[test]
fn doctor_names_an_old_session_on_an_upgraded_host() {
    let team = Team::new();
    team.desk.id("bob");
    let name = "bob".parse().unwrap();
    let key = membership(&team.desk).key(Some(&name)).unwrap();

    // Like the first release, this link does not say its version.
    let mut link = Dialer::new(&team).upgrade(key.public(), &key).unwrap();
    let anchor = json!({"pid": 1, "started": "once"});
    let register = json!({"id": 1, "op": "register", "anchor": anchor, "cwd": "/"});
    link.send(register.to_string().into()).unwrap();
    assert_eq!(socket::next(&mut link).unwrap()["error"], json!(null));

    assert_has(&team.desk.run("doctor").stdout, "bob@desk runs 0.1.0");
}

#[test]
fn doctor_names_another_project_whose_hooks_are_out_of_date() {
    let team = Team::new();
    let mut agent = Harness::start(&team.desk, "claude", "web", "s1");
    agent.event("SessionStart", json!({}));
    assert!(!team.desk.run("doctor").stdout.contains("need mending"));

    let project = team.desk.dir("web");
    std::fs::remove_file(project.join(".mcp.json")).unwrap();
    let expected = format!("need mending in {}", project.display());
    assert_has(&team.desk.run("doctor").stdout, &expected);
}

#[test]
fn doctor_passes_over_a_colleagues_harness_that_is_not_installed() {
    let team = Team::new();
    let mut colleague = team.desk.clone();
    let other_home = team.desk.dir("other").display().to_string();
    colleague.environment.push(("TERMLINK_HOME", other_home));
    colleague.clone_project("work");
    colleague.json("setup pi");
    colleague.git("work", "add .pi");

    let mut doctor = team.desk.command("doctor");
    doctor.env("PATH", team.desk.dir("work/bin"));
    let git = which::which("git").unwrap();
    std::os::unix::fs::symlink(git, team.desk.dir("work/bin").join("git")).unwrap();
    assert_has(&Run::of(&mut doctor, b"").ok(), "no harness is set up here");
}
