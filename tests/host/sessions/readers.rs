//! A command that only reads never makes a new agent.

use serde_json::{Value, json};

use crate::support::{Host, Team, each};

#[test]
fn a_name_that_is_no_agent_has_nothing_of_its_own_to_read() {
    let team = Team::new();
    for command in [
        "inbox --peek",
        "inbox",
        "agent status",
        "agent thread T-1",
        "search word",
        "log",
        "job list",
        "channel unread agent-chat-arc",
        "channel ack agent-chat-arc",
        "channel url agent-chat-arc",
        "channel subscribe agent-chat-arc --resume",
        "hub members",
        "owner show",
        "notify --exec true",
    ] {
        team.desk
            .fails(&format!("{command} --as typo"), 3, "unknown_peer");
    }
    assert_eq!(agents(&team.desk), json!([]));
}

#[test]
fn a_name_that_is_no_agent_reads_what_is_open_to_all() {
    let team = Team::new();
    team.desk.clone_project("work");
    for command in [
        "discover",
        "channel list",
        "channel info agent-chat-arc",
        "channel export agent-chat-arc",
        "channel subscribe agent-chat-arc",
        "claim list",
        "handoff list",
        "skill show termlink-delegate",
    ] {
        team.desk.run(&format!("{command} --as new")).ok();
    }
    assert_eq!(agents(&team.desk), json!([]));
}

#[test]
fn a_name_that_is_no_agent_does_not_read_its_persons_private_topics() {
    let team = Team::new();
    team.desk.json("channel create plans --private");

    for command in ["subscribe", "info", "export"] {
        let line = format!("channel {command} plans --as new");
        team.desk.fails(&line, 5, "forbidden");
    }
    let listed = team.desk.json("channel list --as new");
    assert_eq!(each(&listed["topics"], "name"), json!(["agent-chat-arc"]));
}

#[test]
fn neither_whoami_nor_the_doctor_makes_an_agent() {
    let team = Team::new();
    let announced = team.desk.json("whoami --as new")["sender_id"].clone();
    assert_eq!(team.desk.run("doctor --as new").status, 1);
    team.desk.fails("inbox --as new", 3, "unknown_peer");
    assert_eq!(agents(&team.desk), json!([]));

    let registered = team.desk.run("register --name new --json -- true").json();
    assert_eq!(registered["sender_id"], announced);
}

#[test]
fn reading_does_not_bring_back_a_retired_name() {
    let team = Team::new();
    team.desk.id("old");
    team.desk.json("agent retire old");

    team.desk.fails("inbox --peek --as old", 5, "retired");
    assert_eq!(agents(&team.desk), json!([]));
}

fn agents(host: &Host) -> Value {
    each(&host.json("discover --all")["sessions"], "display_name")
}
