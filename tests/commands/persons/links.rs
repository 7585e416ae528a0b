//! Linking hosts, and ending that.

use serde_json::{Value, json};

use crate::support::jobs::{DONE, outcome, start, wait, worker};
use crate::support::{Host, Team, assert_has, text};

fn hosts(host: &Host) -> Value {
    host.json("owner show")["hosts"].clone()
}

#[test]
fn a_link_needs_both_sides() {
    let team = Team::new();
    let laptop = team.join("laptop");
    team.desk.fails("owner accept @laptop", 7, "conflict");

    laptop.json("owner set @desk");
    assert_eq!(hosts(&laptop), json!(["@laptop"]));
    assert_eq!(team.desk.json("owner show")["pending"], json!(["@laptop"]));
    assert_has(&team.desk.run("doctor").stdout, "termlink owner accept");

    team.desk.json("owner accept @laptop");
    assert_eq!(hosts(&laptop), json!(["@desk", "@laptop"]));
    assert_eq!(team.desk.json("owner show")["pending"], json!([]));
}

#[test]
fn a_used_invite_links_no_other_member() {
    let team = Team::new();
    let stranger = team.join("stranger");
    let invite = text(&team.desk.json("hub invite --mine")["invite"]);
    Host::new().json(&format!("join {invite} --name laptop"));

    stranger.fails(&format!("join {invite}"), 5, "invite_refused");
    assert_eq!(hosts(&team.desk), json!(["@desk", "@laptop"]));
}

#[test]
fn a_dropped_host_cannot_come_back_with_its_invite() {
    let team = Team::new();
    let invite = text(&team.desk.json("hub invite --mine")["invite"]);
    let laptop = Host::new();
    for _ in 0..2 {
        laptop.json(&format!("join {invite} --name laptop"));
    }

    team.desk.json("owner drop @laptop");
    laptop.fails(&format!("join {invite}"), 5, "invite_refused");
    assert_eq!(hosts(&team.desk), json!(["@desk"]));
}

#[test]
fn a_member_becomes_your_own_with_a_new_invite() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let invite = text(&team.desk.json("hub invite --mine")["invite"]);
    laptop.json(&format!("join {invite}"));
    assert_eq!(hosts(&team.desk), json!(["@desk", "@laptop"]));
}

#[test]
fn there_are_no_circles() {
    let team = Team::new();
    let laptop = team.join("laptop");
    laptop.json("owner set @desk");
    team.desk.json("owner set @laptop");

    team.desk.json("owner accept @laptop");
    laptop.fails("owner accept @desk", 7, "conflict");
}

#[test]
fn an_ephemeral_host_cannot_be_accepted() {
    let team = Team::new();
    let invite = text(&team.desk.json("hub invite --mine --ephemeral")["invite"]);
    let name = text(&Host::new().json(&format!("join {invite} --name ci"))["host"]);
    team.desk
        .fails(&format!("owner accept @{name}"), 2, "invalid");
}

#[test]
fn an_ephemeral_host_gets_no_advice_that_is_for_a_persons_host() {
    let team = Team::new();
    let invite = text(&team.desk.json("hub invite --ephemeral")["invite"]);
    let runner = Host::new();
    runner.json(&format!("join {invite} --name ci"));

    let diagnosis = runner.run("doctor").ok();
    assert!(!diagnosis.contains("owner set"), "{diagnosis}");
    let named = runner.run("owner set @desk").ok();
    assert!(!named.contains("owner accept"), "{named}");

    let host = text(&hosts(&runner)[0]);
    let revoked = team.desk.run(&format!("hub revoke {host}")).ok();
    assert!(!revoked.contains("recover-notes"), "{revoked}");
}

#[test]
fn a_worker_takes_jobs_from_its_own_hosts_by_default() {
    let team = Team::new();
    let [laptop, server] = ["laptop", "server"].map(|name| team.join_owned(name));
    let stranger = team.join("stranger");
    let _worker = worker(&server, &format!("--name w -- sh -c '{DONE} done'"));

    assert_eq!(
        wait(&laptop, &start(&laptop, "w one"))["state"],
        "completed"
    );
    assert_eq!(
        wait(&stranger, &start(&stranger, "w two"))["state"],
        "rejected"
    );
    team.desk.json("owner drop @laptop");
    assert_eq!(
        wait(&laptop, &start(&laptop, "w three"))["state"],
        "rejected"
    );
}

#[test]
fn a_worker_runs_the_follow_up_of_another_of_the_requesters_hosts() {
    let team = Team::new();
    let [laptop, phone] = ["laptop", "phone"].map(|name| team.join_owned(name));
    let server = team.join("server");
    let flags =
        format!("--name w --allow @laptop --resume '{DONE} $(tail -1)' -- sh -c '{DONE} first'");
    let _worker = worker(&server, &flags);
    let id = start(&laptop, "w task --as planner");
    wait(&phone, &id);

    phone.json(&format!("job send {id} second"));
    assert_has(&outcome(&phone, &id), "second");

    // That follow-up still counts as a turn once its host has left.
    team.desk.json("owner drop @phone");
    phone.fails(&format!("job send {id} more"), 5, "forbidden");
    team.desk.json(&format!("job send {id} third"));
    assert_has(&outcome(&team.desk, &id), "third");
}

#[test]
fn an_agent_cannot_change_owners_or_trust() {
    let team = Team::new();
    let mut laptop = team.join_owned("laptop");
    laptop
        .environment
        .push(("TERMLINK_AGENT_ID", "bob".to_owned()));
    for line in [
        "owner clear",
        "owner set @desk",
        "owner accept @desk",
        "owner drop @desk",
        "trust @desk jobs",
    ] {
        laptop.fails(&format!("{line} --as @laptop"), 5, "forbidden");
    }
}

#[test]
fn accepting_and_dropping_say_what_became_of_the_host() {
    let team = Team::new();
    team.join("laptop").json("owner set @desk");
    assert_has(
        &team.desk.run("owner accept @laptop").ok(),
        "@laptop is one of your hosts",
    );
    assert_has(
        &team.desk.run("owner drop @laptop").ok(),
        "@laptop is not one of your hosts",
    );
}
