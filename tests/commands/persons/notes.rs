//! Whose a handoff note is.

use serde_json::json;

use crate::support::{Host, Run, Team, assert_has, each, link, text, with_small_files};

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
fn two_notes_of_one_name_become_one_history_when_their_hosts_are_linked() {
    let team = Team::new();
    let [desk, laptop] = with_clones([team.desk.clone(), team.join("laptop")]);
    laptop.json("handoff save plan first");
    laptop.json("handoff save plan second");
    desk.json("handoff save plan third");

    link(&desk, &laptop);

    assert_eq!(
        laptop.json("handoff save plan fourth")["data"]["version"],
        4
    );
    let listed = desk.json("handoff list")["data"]["handoffs"].clone();
    assert_eq!(each(&listed, "version"), json!([4]));
    let versions = [1, 2, 3, 4].map(|version| content(&desk, &format!("plan --version {version}")));
    assert_eq!(versions, ["first", "second", "third", "fourth"]);
    let missing = desk.fails("handoff pickup plan --version 5", 3, "not_found");
    assert_has(&missing, "1 to 4");
}

#[test]
fn a_private_note_stays_private_when_a_host_brings_a_shared_one_of_its_name() {
    let team = Team::new();
    let [desk, laptop, sam] =
        with_clones([team.desk.clone(), team.join("laptop"), team.join("sam")]);
    laptop.json("handoff save plan open --share");
    desk.json("handoff save plan private");
    link(&desk, &laptop);

    desk.json("handoff save plan 'still private'");
    assert_eq!(content(&sam, "plan"), "open");

    desk.json("handoff share plan");
    desk.json("handoff save plan 'for all'");
    assert_eq!(content(&sam, "plan"), "for all");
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

/// Saves the note `plan` as termlink 0.1 did: shared, with no private version. Later versions go there too.
fn save_only_shared(host: &Host, content: &str) {
    let locator = text(&host.json("handoff save other text")["data"]["entryLocator"]);
    let repository = locator.split([':', '#']).nth(2).unwrap();
    host.json(&format!(
        "channel post handoff:{repository} {content} --msg-type handoff.save \
         --metadata branch=main --metadata slug=plan"
    ));
}

#[test]
fn unsharing_keeps_the_author_and_the_time_of_each_version() {
    let team = Team::new();
    let [desk, laptop] = with_clones([team.desk.clone(), team.join_owned("laptop")]);
    save_only_shared(&laptop, "first");
    laptop.json("handoff save plan second");
    let saved = |version| {
        let note = desk.json(&format!("handoff pickup plan --version {version}"));
        ["content", "author", "updatedAt"].map(|field| note["data"][field].clone())
    };
    let before = [1, 2].map(saved);

    desk.json("handoff unshare plan");

    assert_eq!([1, 2].map(saved), before);
}

#[test]
fn a_deleted_note_can_be_unshared_and_stays_deleted() {
    let team = Team::new();
    let [desk, sam] = with_clones([team.desk.clone(), team.join("sam")]);
    save_only_shared(&desk, "text");
    desk.json("handoff save copied text --share");

    for slug in ["plan", "copied"] {
        desk.json(&format!("handoff delete {slug}"));
        desk.json(&format!("handoff unshare {slug}"));

        let first = format!("{slug} --version 1");
        sam.fails(&format!("handoff pickup {first}"), 3, "not_found");
        assert_eq!(content(&desk, &first), "text");
        desk.fails(&format!("handoff pickup {slug}"), 3, "not_found");
    }
}

/// A host whose note `plan` was only ever shared, and whose `unshare` has failed at version 2 of 3.
fn with_unsharing_cut_short(team: &Team, last_step: &str) -> Host {
    let [desk] = with_clones([team.desk.clone()]);
    let log = desk.write("log.txt", vec![b'x'; 2 << 20]);
    save_only_shared(&desk, "first");
    desk.json(&format!(
        "handoff save plan second --attach {}",
        log.display()
    ));
    desk.json("handoff save plan third");
    desk.json(last_step);

    let unshare = Run::of(&mut with_small_files(&desk, "handoff unshare plan"), b"");
    assert_has(&unshare.stderr, "log.txt");
    assert_ne!(unshare.status, 0);
    desk
}

#[test]
fn unsharing_that_was_cut_short_loses_no_version_when_it_is_repeated() {
    let team = Team::new();
    let desk = with_unsharing_cut_short(&team, "handoff list");

    desk.json("handoff unshare plan");

    let versions = [1, 2, 3].map(|version| content(&desk, &format!("plan --version {version}")));
    assert_eq!(versions, ["first", "second", "third"]);
    assert_eq!(content(&desk, "plan"), "third");
}

#[test]
fn a_version_that_is_saved_after_unsharing_was_cut_short_stays_the_latest() {
    let team = Team::new();
    let desk = with_unsharing_cut_short(&team, "handoff list");
    desk.json("handoff save plan fourth");

    desk.json("handoff unshare plan");

    let versions = [3, 4].map(|version| content(&desk, &format!("plan --version {version}")));
    assert_eq!(versions, ["second", "third"]);
    assert_eq!(content(&desk, "plan"), "fourth");
}

#[test]
fn unsharing_a_deleted_note_that_was_cut_short_loses_no_version() {
    let team = Team::new();
    let desk = with_unsharing_cut_short(&team, "handoff delete plan");

    desk.json("handoff unshare plan");

    assert_eq!(content(&desk, "plan --version 3"), "third");
    desk.fails("handoff pickup plan", 3, "not_found");
}

#[test]
fn unsharing_adds_no_version_to_a_note_that_has_all_its_own() {
    let team = Team::new();
    let [desk, sam] = with_clones([team.desk.clone(), team.join("sam")]);
    sam.json("handoff save plan theirs --share");
    sam.json("handoff delete plan");
    let saved = desk.json("handoff save plan oops --share");
    let locator = text(&saved["data"]["entryLocator"]);
    desk.json(&format!("channel redact {}", locator.replace('#', " ")));

    assert_eq!(desk.json("handoff unshare plan")["data"]["version"], 1);
    assert_eq!(desk.json("search oops")["messages"], json!([]));
}

#[test]
fn an_admin_who_unshares_a_note_leaves_another_persons_namesake_whole() {
    let team = Team::new();
    let [desk, sam, kim] = with_clones([team.desk.clone(), team.join("sam"), team.join("kim")]);
    sam.json("handoff save plan first --share");
    sam.json("handoff save plan second");
    desk.json("handoff save plan mine");

    desk.json("handoff unshare plan");

    assert_eq!(content(&kim, "plan --version 1"), "first");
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
