//! A host remembers the key of each name that it has sent to. A name that has moved on never
//! brings a message to the key that it had.

use serde_json::{Value, json};

use crate::support::{Host, Team, each};

/// A team in which the laptop has written once to `bob`, who is an agent on the desk.
fn with_known_bob() -> (Team, Host) {
    let team = Team::new();
    let laptop = team.join("laptop");
    team.desk.id("bob");
    laptop.json(&format!("{TO_BOB} first"));
    (team, laptop)
}

fn bobs_mail(host: &Host) -> Value {
    each(&host.json("inbox --peek --as bob")["messages"], "payload")
}

const TO_BOB: &str = "agent contact bob --allow-offline -m";

#[test]
fn an_agent_of_your_own_takes_a_known_name_over() {
    let (team, laptop) = with_known_bob();
    laptop.id("bob");

    let sent = laptop.json(&format!("{TO_BOB} second"));

    assert_eq!(sent["to"], "bob@laptop");
    assert_eq!(bobs_mail(&laptop), json!(["second"]));
    assert_eq!(bobs_mail(&team.desk), json!(["first"]));
}

#[test]
fn a_known_name_that_has_become_ambiguous_is_refused() {
    let (team, laptop) = with_known_bob();
    team.join("sam").id("bob");

    laptop.fails(&format!("{TO_BOB} second"), 3, "ambiguous");

    assert_eq!(bobs_mail(&team.desk), json!(["first"]));
}

#[test]
fn a_known_name_with_a_new_key_is_reached() {
    let (team, laptop) = with_known_bob();
    team.desk.json("agent retire bob");
    team.desk.id("bob");

    laptop.json(&format!("{TO_BOB} second"));

    assert_eq!(bobs_mail(&team.desk), json!(["second"]));
}

#[test]
fn whatever_a_host_remembers_the_message_reaches_the_named_agent() {
    let (team, laptop) = with_known_bob();
    let remembered = laptop
        .files()
        .into_iter()
        .find(|file| file.ends_with("peers/bob"))
        .unwrap();
    let others = [
        team.desk.id("eve"),
        "0123456789abcdef".to_owned(),
        "torn".to_owned(),
    ];

    for content in &others {
        std::fs::write(&remembered, content).unwrap();
        assert_eq!(laptop.json(&format!("{TO_BOB} again"))["to"], "bob@desk");
    }

    assert_eq!(team.desk.json("inbox --as eve")["messages"], json!([]));
}
