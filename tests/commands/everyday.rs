//! The command line as people type it: bodies, short forms, guesses, and reading a channel.

use serde_json::json;

use crate::support::jobs::{start, wait};
use crate::support::{Host, Team, assert_has, each, text};

#[test]
fn a_body_is_given_the_same_way_everywhere() {
    let team = Team::new();
    let desk = &team.desk;
    let _bob = desk.register("bob");
    desk.write("note.md", "the text");
    desk.write("log.txt", "attached");
    desk.write(".tasks/active/T-1-task.md", "# T-1\n");
    let question = text(&desk.json("send @desk why --as bob")["id"]);
    let job = start(desk, "bob first");
    desk.json("inbox --as bob");

    for command in [
        "send bob".to_owned(),
        "agent contact bob".to_owned(),
        "agent handoff bob T-1".to_owned(),
        format!("reply {question}"),
        "channel post agent-chat-arc --mention bob".to_owned(),
        "job start bob --force".to_owned(),
        format!("job send {job}"),
    ] {
        for body in [
            "'the text'",
            "-m 'the text'",
            "--file=note.md",
            "--message -",
            "-",
            "",
        ] {
            let line = format!("{command} {body} --attach log.txt --json");
            desk.pipe(&line, "the text").json();

            let mail = desk.json("inbox --as bob")["messages"][0].clone();
            assert!(
                text(&mail["payload"]).ends_with("the text"),
                "{line}: {mail}"
            );
            assert_eq!(mail["attachments"][0]["name"], "log.txt", "{line}");
        }

        for slip in ["-m --file=note.md", "-m --queue", "--mesage", "x -m y", ""] {
            desk.fails(&format!("{command} {slip}"), 2, "invalid");
        }
    }
    assert_eq!(desk.json("inbox --as bob")["messages"], json!([]));
}

#[test]
fn the_inbox_counts_first_and_marks_only_its_page() {
    let team = Team::new();
    let desk = &team.desk;
    for _ in 0..5 {
        desk.pipe("send @desk --as alice", "x".repeat(10_000)).ok();
    }

    let page = desk.run("inbox").ok();
    assert_has(
        page.lines().next().unwrap(),
        "2 messages for @desk, and there is more: 3",
    );

    let rest = desk.json("inbox --limit 0");
    assert_eq!(rest["identity"], "@desk");
    assert_eq!(each(&rest["messages"], "offset"), json!([2, 3, 4]));
    assert_has(&desk.run("inbox").ok(), "--all");

    let since = |when: &str| {
        each(
            &desk.json(&format!("inbox --all --limit 1 --since {when}"))["messages"],
            "offset",
        )
    };
    assert_eq!(since("2020-01-01"), json!([0]));
    assert_eq!(since("2999-01-01T00:00:00Z"), json!([]));
}

#[test]
fn a_followed_inbox_prints_what_waits_and_what_arrives() {
    let mut team = Team::new();
    team.desk.json("send @desk one --as alice");
    let inbox = team.desk.spawn("inbox --follow --json");
    assert_eq!(inbox.next()["payload"], "one");

    team.restart();
    team.desk
        .json("send @desk two --as alice --wait read --timeout 60");
    assert_eq!(inbox.next()["payload"], "two");
}

#[test]
fn a_channel_is_counted_acknowledged_and_tailed() {
    let team = Team::new();
    let desk = &team.desk;
    let lines: String = (0..130).map(|number| format!("{number}\n")).collect();
    desk.pipe("channel post builds --ensure-topic --lines", lines)
        .ok();

    let tail = each(
        &desk.stream("channel subscribe builds --tail 120"),
        "offset",
    );
    assert_eq!(tail, json!((10..130).collect::<Vec<_>>()));
    assert_eq!(
        each(&desk.json("channel list --prefix BU")["topics"], "name"),
        json!(["builds"])
    );

    desk.id("bob");
    let unread = || desk.json("channel unread builds --as bob")["unread"].clone();
    assert_eq!(unread(), 130);
    desk.json("channel ack builds --up-to 9 --as bob");
    assert_eq!(
        desk.json("channel ack builds --up-to 3 --as bob")["up_to"],
        9
    );
    assert_eq!(unread(), 120);
    desk.fails("channel ack builds --up-to 130 --as bob", 3, "not_found");

    desk.json("channel set builds --retention messages:5");
    assert_eq!(
        desk.json("channel unread builds --sender bob")["unread_count"],
        5
    );
    desk.json("channel ack builds --as bob");
    assert_eq!(unread(), 0);
}

#[test]
fn an_at_sign_that_tells_no_one_is_pointed_out() {
    let team = Team::new();
    team.desk.id("bob");
    let post = "channel post agent-chat-arc 'Look, @Bob! cc @nobody, me@bob'";

    let warnings = team.desk.run(post).stderr;
    assert_has(&warnings, "--mention bob");
    assert!(!warnings.contains("nobody"), "{warnings}");
    assert_eq!(team.desk.run(&format!("{post} --mention bob")).stderr, "");

    let refusal = team
        .desk
        .fails(&format!("{post} --mention @bob"), 3, "unknown_peer");
    assert_has(&refusal, "--mention bob");
}

#[test]
fn no_option_is_ignored() {
    let team = Team::new();
    team.desk
        .fails("register --name bob --as @desk", 2, "invalid");

    let mut session = team.desk.spawn("register --name bob --as bob --timeout 5");
    assert_has(&session.line(), "is online");
    assert_eq!(session.status(), 10);

    assert_has(
        &team.desk.run("hub list --as bob").stderr,
        "--as has no effect",
    );
}

#[test]
fn a_guess_leads_to_the_command_and_help_starts_with_the_daily_ones() {
    let host = Host::new();
    assert_has(&host.fails("health", 2, "invalid"), "termlink hub status");
    assert_has(&host.fails("list", 2, "invalid"), "termlink discover");

    let help = host.run("--help").ok();
    assert!(help.find("  inbox ") < help.find("  hub "), "{help}");
    assert_has(
        &host.run("job start --help").ok(),
        "Examples:\n  termlink job start builder",
    );
}

#[test]
fn routine_work_leaves_no_clutter() {
    let team = Team::new();
    let desk = &team.desk;
    let topics = desk.json("channel list");
    desk.json("doctor");
    assert_eq!(desk.json("channel list"), topics);

    desk.json("send @desk 'a note to myself'");
    assert_ne!(desk.json("channel list"), topics);
    desk.json("inbox");

    let _bob = desk.register("bob");
    let id = start(desk, "bob work");
    desk.json(&format!("job accept {id} --as bob"));
    assert_eq!(desk.json("inbox")["messages"], json!([]));

    let report = "**Status:** Done\n\n## Summary\nIt builds.";
    desk.pipe(&format!("job report {id} --as bob"), report).ok();
    assert_eq!(wait(desk, &id)["state"], "completed");
    assert_eq!(
        desk.run(&format!("job get {id}"))
            .ok()
            .matches("It builds.")
            .count(),
        1
    );
}
