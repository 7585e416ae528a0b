//! A host that names another as its owner.

use serde_json::json;

use crate::support::jobs::{DONE, start, wait, worker};
use crate::support::{Team, assert_has, each, text};

#[test]
fn only_the_host_grants_it_and_it_ends_at_once() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let server = team.join("server");
    server.id("bob");
    let sent = server.json("send bob secret --allow-offline --as alice");
    let read = format!("channel subscribe {}", text(&sent["topic"]));

    server.fails("owner set @nobody", 3, "unknown_peer");
    server.fails("owner set @server", 2, "invalid");
    server.fails("owner set bob@server", 2, "invalid");
    server.fails("owner set @laptop --as bob", 5, "forbidden");
    assert_eq!(server.json("owner show")["owner"], json!(null));
    laptop.fails(&read, 5, "forbidden");

    assert_eq!(server.json("owner set laptop")["owner"], "@laptop");
    assert_eq!(server.json("owner show")["owner"], "@laptop");
    let members = laptop.json("hub members");
    assert_eq!(
        each(&members["members"], "owner"),
        json!([null, null, "@laptop"])
    );
    let agents = laptop.json("discover --all");
    assert_eq!(each(&agents["sessions"], "unread"), json!([0, 1]));

    let mut tail = laptop.spawn(&format!("{read} --follow --json"));
    assert_eq!(tail.next()["payload"], "secret");
    assert_eq!(server.json("owner clear")["owner"], json!(null));
    assert_eq!(tail.status(), 5);
    assert_eq!(laptop.stream("log"), json!([]));

    let audit = team.desk.run("channel subscribe hub:audit").ok();
    assert_has(&audit, "named @laptop");
    assert_has(&audit, "no longer owned by @laptop");
}

#[test]
fn it_ends_when_either_host_is_revoked_and_a_namesake_does_not_inherit_it() {
    let team = Team::new();
    let laptop = team.join("laptop");
    let [one, two] = ["one", "two"].map(|name| team.join(name));
    for host in [&one, &two] {
        host.json("owner set @laptop");
        host.id("bob");
    }
    one.json("send bob@one first --allow-offline");
    two.json("send bob@two second --allow-offline");

    team.desk.json("hub revoke one");
    assert_eq!(each(&laptop.stream("log"), "payload"), json!(["second"]));

    team.desk.json("hub revoke laptop");
    assert_eq!(two.json("owner show")["owner"], json!(null));
    assert_eq!(team.join("laptop").stream("log"), json!([]));
}

#[test]
fn the_owner_answers_a_question_in_their_own_name() {
    let team = Team::new();
    let laptop = team.join("laptop");
    // Naming an owner gives this much, even before the owner accepts.
    laptop.json("owner set @desk");
    let server = team.join("server");
    let stranger = team.join("stranger");
    let ask = "echo Status: blocked; echo Summary: s; echo Blockers: CLARIFICATION_NEEDED: which?";
    let _worker = worker(
        &server,
        &format!("--name w --allow @laptop --resume '{DONE} $(tail -1)' -- sh -c '{ask}'"),
    );

    let [first, second] =
        ["one", "two"].map(|task| start(&laptop, &format!("w {task} --as planner")));
    for id in [&first, &second] {
        assert_eq!(wait(&team.desk, id)["state"], "input-required");
    }
    assert_eq!(
        each(&team.desk.json("job list")["jobs"], "id"),
        json!([second, first])
    );
    stranger.fails(&format!("job respond {first} red"), 5, "forbidden");
    team.desk
        .fails(&format!("job send {first} more"), 5, "forbidden");

    team.desk.json(&format!("job respond {first} teal"));
    assert_eq!(wait(&team.desk, &first)["report"]["summary"], "teal");
    let turns = &laptop.json(&format!("job get {first}"))["turns"];
    assert_eq!(turns[3]["sender"], "@desk", "{turns}");

    laptop.json("owner clear");
    team.desk
        .fails(&format!("job respond {second} teal"), 5, "forbidden");
}
