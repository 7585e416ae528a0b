//! A hub's settings from one start to the next, and the durations in flags.

use serde_json::{Value, json};

use crate::support::{Background, Host, Team, assert_has, each};

#[test]
fn a_plain_start_uses_the_last_settings() {
    let mut team = Team::embedded();
    team.desk.write("token", "sesame");
    team.restart_with("--max-body 10 --keep-jobs 90d --metrics-token-file token");

    for flags in ["", "--log-level debug"] {
        let started = start_again(&mut team, flags);
        assert_eq!(started["url"], format!("wss://{}", team.address));
        assert_eq!(started["settings"]["keep-jobs"], "90d");
        assert_eq!(started["changed"], json!([]));
        team.desk.fails(
            "channel post agent-chat-arc -m 12345678901",
            2,
            "over_limit",
        );
    }
}

#[test]
fn a_plain_start_in_the_background_prints_the_settings() {
    let mut team = Team::embedded();
    team.restart_with("--keep-jobs 1y");
    team.hub.kill();

    let started = team.desk.run("hub start --detach");
    team.desk.json("hub stop");
    assert_has(&started.stderr, "--keep-jobs 1y");
    assert_has(&started.stderr, &format!("--listen {}", team.address));
}

#[test]
fn a_start_with_any_setting_uses_only_those_and_names_each_change() {
    let mut team = Team::embedded();
    team.restart_with("--keep-jobs 90d");

    let flags = format!("--listen {} --max-body 10", team.address);
    let changed = &start_again(&mut team, &flags)["changed"];
    assert_eq!(each(changed, "setting"), json!(["keep-jobs", "max-body"]));
    assert_eq!(each(changed, "to"), json!([null, "10"]));
    assert_has(&team.hub.stderr(), "--keep-jobs was 90d");
}

#[test]
fn a_plain_start_after_a_restore_uses_the_last_settings() {
    let mut team = Team::embedded();
    team.desk.json("hub backup copy");
    team.hub.kill();
    team.desk.json("hub restore copy");

    let started = start_again(&mut team, "");
    assert_eq!(started["settings"]["listen"], team.address);
}

#[test]
fn an_unclear_duration_that_the_release_has_saved_deletes_nothing() {
    let mut team = Team::embedded();
    team.hub.kill();
    let saved = json!({
        "variables": {
            "TERMLINK_LISTEN": team.address,
            "TERMLINK_KEEP_JOBS": "6M",
            "TERMLINK_KEEP_NOTE_VERSIONS": "30",
        },
        "directory": team.desk.dir("work"),
        "address_flags": [["--listen", team.address]],
        "service": null,
    });

    for command in ["hub restart", "hub start --detach"] {
        let file = team.desk.home().join("hub/last-start.json");
        std::fs::write(file, saved.to_string()).unwrap();
        let started = team.desk.run(&format!("{command} --json"));
        team.desk.json("hub stop");

        let changed = &started.json()["changed"];
        assert_eq!(each(changed, "from"), json!(["6M", "30"]));
        assert_eq!(each(changed, "to"), json!([null, null]));
    }
}

#[test]
fn a_flag_that_deletes_needs_a_clear_unit() {
    let team = Team::embedded();
    team.desk.clone_project("work");

    for flag in [
        "hub start --keep-jobs",
        "hub start --keep-note-versions",
        "handoff prune --older-than",
        "agent retire --offline-for",
    ] {
        for unclear in ["6M", "30", "0"] {
            team.desk.fails(&format!("{flag} {unclear}"), 2, "invalid");
        }
    }
    for clear in ["2w", "6mo", "1y"] {
        team.desk
            .json(&format!("handoff prune --older-than {clear}"));
    }
}

#[test]
fn a_capital_m_is_refused_in_every_duration() {
    let team = Team::embedded();
    for line in ["hub invite --ttl 6M", "log --since 6M", "log --timeout 6M"] {
        team.desk.fails(line, 2, "invalid");
    }

    let mut host = Host::new();
    host.environment.push(("TERMLINK_TIMEOUT", "6M".to_owned()));
    host.fails("log", 2, "invalid");
}

/// Starts the hub with only these flags, from another directory, and returns what it prints.
fn start_again(team: &mut Team, flags: &str) -> Value {
    team.hub.kill();
    let mut command = team.desk.command(&format!("hub start --json {flags}"));
    team.hub = Background::of(command.current_dir(team.desk.dir("elsewhere")));
    team.hub.next()
}
