//! Names, groups and mail among one person's hosts.

use serde_json::json;

use crate::support::jobs::start;
use crate::support::{Host, Team, assert_has, each, text};

#[test]
fn a_bare_name_means_your_own_agent() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let sam = team.join("sam");
    let _agents = [laptop.register("api"), sam.register("api")];

    assert_has(
        &team.desk.run("send api hello").ok(),
        "delivered to api@laptop",
    );
    assert_eq!(sam.json("send api hello")["to"], "api@sam");
    team.join("third").fails("send api hello", 3, "ambiguous");
}

#[test]
fn a_group_leaves_out_other_peoples_agents_unless_it_is_widened() {
    let team = Team::new();
    let sam = team.join("sam");
    let _agents = [team.desk.register("api"), sam.register("all")];

    let sent = team.desk.json("send all private");
    assert_eq!(each(&sent["sent"], "target"), json!(["api@desk"]));
    assert_eq!(sent["others"], 1);
    assert_has(&text(&sent["warnings"][0]), "--everyone");

    let sent = team.desk.json("send all public --everyone");
    assert_eq!(
        each(&sent["sent"], "target"),
        json!(["all@sam", "api@desk"])
    );
}

#[test]
fn an_ephemeral_host_gets_a_job_by_a_tag_only_when_that_is_asked_for() {
    let team = Team::new();
    let invite = text(&team.desk.json("hub invite --ephemeral")["invite"]);
    let runner = Host::new();
    runner.json(&format!("join {invite} --name ci"));
    runner.json("trust @desk jobs");
    let _agent = runner.register_tagged("bot", "deploy");

    assert_has(
        &team
            .desk
            .fails("job start tag:deploy ship", 9, "peer_offline"),
        "--everyone",
    );
    let waiting = start(&team.desk, "tag:deploy ship --allow-offline");
    assert_ne!(
        runner.run(&format!("job accept {waiting} --as bot")).status,
        0
    );

    let widened = start(&team.desk, "tag:deploy now --everyone");
    runner.json(&format!("job accept {widened} --as bot"));
}

#[test]
fn mail_to_a_host_reaches_its_owner_and_is_read_once() {
    let team = Team::new();
    let server = team.join_owned("server");
    let sam = team.join("sam");
    let id = text(&sam.json("send @server 'disk full?'")["id"]);

    assert_eq!(team.desk.json("inbox --peek")["unread"], 1);
    assert_eq!(
        each(&team.desk.json("inbox")["messages"], "id"),
        json!([id])
    );
    assert_eq!(server.json("inbox")["messages"], json!([]));

    team.desk.json(&format!("reply {id} no"));
    assert_eq!(
        each(&sam.json("inbox")["messages"], "sender"),
        json!(["@desk"])
    );
    assert_eq!(sam.json(&format!("agent status {id}"))["state"], "answered");
}

#[test]
fn what_you_send_to_your_own_host_waits_for_that_host() {
    let team = Team::new();
    let server = team.join_owned("server");
    team.desk.json("send @server reminder");

    let inbox = team.desk.json("inbox");
    assert_eq!(
        (&inbox["messages"], &inbox["unread"]),
        (&json!([]), &json!(0))
    );
    assert_eq!(
        each(&server.json("inbox")["messages"], "payload"),
        json!(["reminder"])
    );
}

#[test]
fn an_agent_is_told_who_speaks() {
    let team = Team::new();
    let mut laptop = team.join_owned("laptop");
    let _api = team.desk.register("api");

    laptop.json("send api one");
    laptop.json("send api two --as web");
    team.join("sam").json("send api three --as web");
    laptop
        .environment
        .push(("TERMLINK_AGENT_ID", "web".to_owned()));
    laptop.json("send api four --as @laptop");

    let relations = each(&team.desk.json("inbox --as api")["messages"], "relation");
    assert_eq!(
        relations,
        json!(["your_user", "your_agent", "other", "your_agent"])
    );
}

#[test]
fn an_admin_releases_anyones_claim_but_only_by_its_own_path() {
    let team = Team::new();
    let sam = team.join("sam");
    for host in [&team.desk, &sam] {
        host.clone_project("work");
    }
    sam.json("claim take src/a.rs");

    assert_eq!(team.desk.json("claim release src")["claims"], json!([]));
    assert_eq!(
        each(
            &team.desk.json("claim release src/a.rs")["claims"],
            "holder"
        ),
        json!(["@sam"])
    );
}

#[test]
fn an_owners_inbox_says_which_host_a_message_is_for() {
    let team = Team::new();
    let _server = team.join_owned("server");
    let sam = team.join("sam");
    sam.json("send @server one");
    sam.json("send @desk two");

    assert_has(&team.desk.run("inbox --peek").ok(), "→ @server");
    assert_eq!(
        each(&team.desk.json("inbox")["messages"], "to"),
        json!(["@server", null])
    );
}

#[test]
fn an_owners_reply_for_its_host_says_whom_it_has_reached() {
    let team = Team::new();
    let _server = team.join_owned("server");
    let id = text(&team.join("sam").json("send @server question")["id"]);

    team.desk.json("inbox");
    assert_eq!(team.desk.json(&format!("reply {id} answer"))["to"], "@sam");
}

#[test]
fn an_agent_means_its_namesake_and_not_itself() {
    let team = Team::new();
    let laptop = team.join_owned("laptop");
    let _sessions = [team.desk.register("app"), laptop.register("app")];

    assert_has(
        &laptop.run("send app hello --as app").ok(),
        "delivered to app@desk",
    );
    laptop.fails("send app hello", 3, "ambiguous");
}
