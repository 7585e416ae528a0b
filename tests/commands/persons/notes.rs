//! Whose a handoff note is.

use serde_json::json;

use crate::support::{Host, Team, assert_has, each, link, text};

fn with_clones<const N: usize>(hosts: [Host; N]) -> [Host; N] {
    hosts.iter().for_each(|host| host.clone_project("work"));
    hosts
}

fn content(host: &Host, rest: &str) -> serde_json::Value {
    host.json(&format!("handoff pickup {rest}"))["data"]["content"].clone()
}

#[test]
fn someone_who_finds_no_notes_is_told_how_to_link_their_hosts() {
    let team = Team::new();
    let [desk, laptop] = with_clones([team.desk.clone(), team.join("laptop")]);
    desk.json("handoff save plan first");
    laptop.json("handoff save other second");
    assert_has(
        &laptop.fails("handoff pickup plan", 3, "not_found"),
        "termlink owner set",
    );

    laptop.json("owner set @desk");
    desk.json("owner accept @laptop");
    assert_eq!(content(&laptop, "plan"), "first");
    assert_eq!(desk.json("handoff save other third")["data"]["version"], 2);
}

#[test]
fn a_note_stays_with_the_person_when_its_host_leaves() {
    let team = Team::new();
    let [desk, laptop] = with_clones([team.desk.clone(), team.join_owned("laptop")]);
    laptop.json("handoff save plan first");

    desk.json("owner drop @laptop");
    assert_eq!(content(&desk, "plan"), "first");
    laptop.fails("handoff pickup plan", 3, "not_found");
}

#[test]
fn notes_outlive_the_topmost_host() {
    let team = Team::new();
    let [old, new] = with_clones([team.join("old"), team.join("new")]);
    old.json("handoff save plan first");
    new.json("owner set @old");
    old.json("owner accept @new");

    team.desk.json("hub revoke old");
    assert_eq!(content(&new, "plan"), "first");
}

#[test]
fn others_read_a_shared_note_from_its_latest_version_on() {
    let team = Team::new();
    let [desk, sam] = with_clones([team.desk.clone(), team.join("sam")]);
    desk.json("handoff save plan private");
    desk.json("handoff save plan second");
    desk.json("handoff share plan");
    assert_eq!(content(&sam, "plan --version 1"), "second");

    assert_eq!(desk.json("handoff save plan third")["data"]["shared"], true);
    assert_eq!(content(&sam, "plan"), "third");
}

#[test]
fn others_cannot_replace_or_delete_a_shared_note() {
    let team = Team::new();
    let [desk, sam] = with_clones([team.desk.clone(), team.join("sam")]);
    sam.json("handoff save plan theirs --share");

    for line in ["delete plan", "unshare plan", "save plan mine --share"] {
        desk.fails(&format!("handoff {line}"), 5, "forbidden");
    }
    desk.json("handoff save plan mine");
    assert_eq!(content(&desk, "plan"), "mine");
    assert_eq!(content(&sam, "plan"), "theirs");
}

#[test]
fn unsharing_erases_what_others_could_read() {
    let team = Team::new();
    let [desk, sam] = with_clones([team.desk.clone(), team.join("sam")]);
    sam.json("handoff save plan 'the plum plan' --share");
    sam.json("handoff unshare plan");

    assert_eq!(desk.json("search plum")["messages"], json!([]));
    desk.fails("handoff pickup plan --version 1", 3, "not_found");
    assert_eq!(
        each(&sam.json("handoff list")["data"]["handoffs"], "shared"),
        json!([false])
    );
}

/// A team in which `sam` has saved a note, was revoked, and has joined again. Also the old fingerprint.
fn with_lost_host() -> (Team, Host, String) {
    let team = Team::new();
    let [old] = with_clones([team.join("sam")]);
    old.json("handoff save plan first");
    let lost = text(&team.desk.json("hub revoke sam")["sender_id"]);

    let [new] = with_clones([team.join("sam")]);
    (team, new, lost)
}

#[test]
fn an_admin_recovers_the_notes_of_a_lost_only_host() {
    let (team, new, lost) = with_lost_host();
    new.fails("handoff pickup plan", 3, "not_found");

    for _repeat in 0..2 {
        team.desk
            .json(&format!("hub recover-notes {lost} --to @sam"));
    }

    assert_eq!(content(&new, "plan"), "first");
    assert_eq!(new.json("handoff save plan second")["data"]["version"], 2);
}

#[test]
fn no_member_takes_the_notes_of_a_lost_host_by_itself() {
    let (_team, new, lost) = with_lost_host();

    new.fails(
        &format!("hub recover-notes {lost} --to @sam"),
        5,
        "forbidden",
    );
}

#[test]
fn notes_that_have_a_host_are_not_given_to_another() {
    let (team, _new, lost) = with_lost_host();
    team.desk
        .json(&format!("hub recover-notes {lost} --to @sam"));
    let [old, kept] = [team.join("old"), team.join("kept")];
    link(&old, &kept);
    let survived = text(&team.desk.json("hub revoke old")["sender_id"]);
    let active = text(&kept.json("whoami")["sender_id"]);

    for host in [lost, survived, active] {
        team.desk.fails(
            &format!("hub recover-notes {host} --to @desk"),
            7,
            "conflict",
        );
    }
}
