//! A host remembers the key of each name that it has sent to. A name that has moved on never
//! brings a message to the key that it had.

use serde_json::{Value, json};

use crate::support::{Host, Proxy, Team, each};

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

#[test]
fn a_retry_by_fingerprint_does_not_reach_a_key_that_was_only_remembered() {
    let team = Team::new();
    let proxy = Proxy::to(&team.address);
    let laptop = team.join_at("laptop", &proxy.address);
    team.desk.id("bob");
    laptop.json(&format!("{TO_BOB} first"));
    laptop.id("bob");
    laptop.write("body", "x".repeat(Proxy::LARGE));

    proxy.lose_next_reply();
    let failure = laptop
        .spawn("agent contact bob --allow-offline --file body --timeout 3 --json")
        .next();
    let retry = &failure["retry"];
    let again = format!(
        "agent contact {} --allow-offline --file body --client-msg-id {}",
        retry["peer"], retry["client_msg_id"]
    );

    laptop.fails(&again, 7, "conflict");
    assert_eq!(bobs_mail(&team.desk), json!(["first"]));
}
