//! What one person chooses in `setup` stays out of the files that a team commits.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::hooks::online;
use crate::support::jobs::script;
use crate::support::{Harness, Host, Team, assert_has, eventually, files_in};

#[test]
fn what_git_would_commit_is_the_same_whatever_was_chosen() {
    let team = Team::new();
    let desk = &team.desk;
    desk.clone_project("work");
    let tree_after = |flags: &str| {
        for kind in KINDS {
            desk.json(&format!("setup {kind} {flags}"));
        }
        desk.git("work", "add --all");
        desk.git("work", "write-tree")
    };

    assert_eq!(
        tree_after("--allow none"),
        tree_after("--allow all --name zebra --tag stripes --hub local")
    );
}

#[test]
fn the_agent_gets_the_name_the_tags_and_the_hub_that_were_chosen() {
    let team = Team::new();
    let other = Team::embedded();
    let laptop = team.join("laptop");
    let invite = crate::support::text(&other.desk.json("hub invite")["invite"]);
    let second = laptop.json(&format!("join {invite}"))["hub"].clone();
    let hubs = laptop.json("hub list")["hubs"].as_array().unwrap().clone();
    let first = hubs.iter().find(|hub| hub["label"] != second).unwrap();
    laptop.json(&format!("hub default {second}"));

    let flags = format!("--name zebra --tag stripes --hub {}", first["label"]);
    laptop.json(&format!("setup claude {flags}"));
    // This sets it up once more, with no flags.
    let mut agent = Harness::start(&laptop, "claude", "work", "s1");
    agent.event("SessionStart", json!({}));

    eventually("it is online", || {
        online(&team.desk, "display_name") == json!(["zebra"])
    });
    assert_eq!(online(&team.desk, "tags"), json!([["stripes"]]));
}

#[test]
fn the_choices_follow_a_project_that_is_moved() {
    let team = Team::new();
    team.desk.json("setup gemini --name zebra");
    fs::rename(team.desk.dir("work"), team.desk.dir("new").join("place")).unwrap();

    let mut agent = Harness::start(&team.desk, "gemini", "new/place", "s1");
    agent.event("SessionStart", json!({}));
    assert_eq!(agent.name(), "zebra");
}

#[test]
fn a_clone_has_no_approvals_until_its_person_sets_it_up() {
    let author = Host::new();
    author.clone_project("work");
    author.json("setup opencode --allow all");
    author.git("work", "add --all");
    author.git("work", "commit -qm settings");

    let mut colleague = Host::new();
    colleague.git(
        "work",
        &format!("clone -q {} .", author.dir("work").display()),
    );
    // `doctor` passes over a harness that is not installed.
    let bin = colleague.dir("work/bin");
    script(&colleague, "bin/opencode", "");
    let path = format!("{}:{}", bin.display(), colleague.path());
    colleague.environment.push(("PATH", path));

    let approved = |host: &Host| host.stream("mcp --harness opencode --print-approved")[0].clone();
    assert!(has(&approved(&author), "contact"));
    assert_eq!(approved(&colleague), json!([]));
    assert_has(&super::check(&colleague, "hooks"), "failed");
}

#[test]
fn an_earlier_setup_is_upgraded_and_keeps_its_choices() {
    for kind in KINDS {
        let host = with_earlier_setup();
        let report = host.json(&format!("setup {kind}"));
        assert!(has(&report["approved"], "contact"), "{kind}");

        for file in report["files"].as_array().unwrap() {
            let path = crate::support::text(&file["path"]);
            if path.contains(".local.") || path.contains("SKILL") {
                continue;
            }
            let text = fs::read_to_string(&path).unwrap();
            for choice in ["zebra", "stripes", "--allow", "job_report"] {
                assert!(!text.contains(choice), "{choice} in {path}");
            }
        }
    }
}

#[test]
fn an_upgraded_setup_keeps_its_agent() {
    let team = Team::new();
    copy_earlier_setup(&team.desk);

    let mut agent = Harness::start(&team.desk, "claude", "work", "s1");
    agent.event("SessionStart", json!({}));
    assert_eq!(agent.name(), "zebra");
}

#[test]
fn an_earlier_setup_is_removed_whole_whether_upgraded_or_not() {
    for steps in [&["--remove"][..], &["", "--remove"]] {
        let host = with_earlier_setup();
        for kind in KINDS {
            for flags in steps {
                host.json(&format!("setup {kind} {flags}"));
            }
        }

        for file in files_in(&host.dir("work")) {
            let text = fs::read_to_string(&file).unwrap_or_default();
            assert!(
                !text.to_lowercase().contains("termlink"),
                "{file:?}: {text}"
            );
        }
    }
}

#[test]
fn a_colleagues_committed_choices_are_not_adopted() {
    for kind in ["claude", "codex", "gemini", "opencode"] {
        let host = with_earlier_setup();
        host.clone_project("work");
        host.git("work", "add --all");

        let approved = host.json(&format!("setup {kind}"))["approved"].clone();
        assert!(!has(&approved, "contact"), "{kind}");
    }
}

#[test]
fn approvals_never_go_into_a_personal_file_that_git_tracks() {
    let host = Host::new();
    host.clone_project("work");
    let file = host.write(".claude/settings.local.json", "{}");
    host.git("work", "add --all");

    host.fails("setup claude --allow all", 2, "invalid");
    assert_eq!(fs::read_to_string(file).unwrap(), "{}");
}

#[test]
fn geminis_project_settings_hide_none_of_the_users_approvals() {
    let host = with_earlier_setup();
    host.json("setup gemini");

    let file = host.dir("work").join(".gemini/settings.json");
    let settings: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    assert_eq!(settings["tools"], Value::Null);
    assert!(has(&settings["policyPaths"], "~/.gemini/policies"));
}

fn with_earlier_setup() -> Host {
    let host = Host::new();
    copy_earlier_setup(&host);
    host
}

/// Gives `work` what b3eda6e wrote for `setup HARNESS --allow all --name zebra --tag stripes`.
fn copy_earlier_setup(host: &Host) {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/setup-b3eda6e");
    for file in files_in(&data).iter().filter(|file| file.is_file()) {
        let name = file.strip_prefix(&data).unwrap().to_str().unwrap();
        host.write(name, fs::read(file).unwrap());
    }
}

fn has(list: &Value, item: &str) -> bool {
    list.as_array().unwrap().contains(&json!(item))
}

const KINDS: [&str; 5] = ["claude", "codex", "gemini", "pi", "opencode"];
