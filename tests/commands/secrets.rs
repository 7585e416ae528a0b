//! Credentials are refused in what is written, and masked in what a job gives back.

use rand::distr::{Alphanumeric, SampleString};
use serde_json::{Value, json};

use crate::support::jobs::{outcome, script, start, wait, worker};
use crate::support::mcp::Server;
use crate::support::{AcpWorker, Gateway, Host, Team, assert_has, each, eventually, text};

const POST: &str = "channel post agent-chat-arc";

#[test]
fn every_command_that_sends_refuses_a_token_without_repeating_it() {
    let team = Team::new();
    let desk = &team.desk;
    let _bob = desk.register_tagged("bob", "impl");
    desk.clone_project("work");
    let job = start(desk, "bob -m 'Fix it'");
    let token = token();

    for command in [
        format!("agent contact bob --message {token}"),
        format!("agent contact tag:impl --message {token}"),
        format!("agent contact bob --queue --message {token}"),
        format!("{POST} --message {token}"),
        format!("{POST} --message hello --metadata key={token}"),
        format!("job start bob -m 'Use {token}'"),
        format!("job send {job} --message {token}"),
        format!("handoff save login --message {token}"),
        format!("claim take src --note {token}"),
        format!("channel create builds --description {token}"),
        format!("channel set agent-chat-arc --description {token}"),
    ] {
        let run = desk.run(&format!("--json {command}"));
        assert!(!run.stdout.contains(&token), "{run:?}");

        let stderr = run.failed(2, "invalid");
        assert_has(&stderr, "a GitHub token");
        assert_has(&stderr, "--allow-secret");
        assert!(!stderr.contains(&token), "{stderr}");
    }
    assert_eq!(posted(desk), json!([]));
}

#[test]
fn allow_secret_sends_it() {
    let team = Team::new();
    let token = token();

    team.desk
        .json(&format!("{POST} --message {token} --allow-secret"));

    assert_eq!(posted(&team.desk), json!([token]));
}

#[test]
fn a_file_is_refused_by_its_name_and_line() {
    let team = Team::new();
    team.desk
        .write("deploy.log", format!("start\n{}", private_key().0));

    let run = team
        .desk
        .run(&format!("--json {POST} --message log --attach deploy.log"));

    let document: Value = serde_json::from_str(&run.stdout).unwrap();
    assert_eq!(
        document["error"]["detail"],
        json!({ "kind": "secret", "credential": "a private key", "line": 3, "file": "deploy.log" })
    );
    run.failed(2, "invalid");
}

#[test]
fn lines_stop_before_the_body_of_a_private_key() {
    let team = Team::new();
    let (key, _) = private_key();

    let run = team
        .desk
        .pipe(&format!("--json {POST} --lines"), format!("start\n{key}"));

    assert_has(&run.failed(2, "invalid"), "line 3");
    assert_eq!(posted(&team.desk), json!(["start", key.lines().next()]));
}

#[test]
fn the_credentials_of_a_joined_hub_are_refused() {
    let team = Team::embedded();
    let desk = &team.desk;
    let gateway = Gateway::start(desk, "");
    let bearer = gateway.bearer(desk, "ci --can read");
    let console = desk.spawn("console --json");
    let key_file = |name: &str| {
        let path = desk.files().into_iter().find(|path| path.ends_with(name));
        std::fs::read_to_string(path.unwrap()).unwrap()
    };

    for (secret, kind) in [
        (team.invite(), "an invite"),
        (team.invite().to_uppercase(), "an invite"),
        (
            text(&desk.json("channel url agent-chat-arc")["url"]),
            "tail token",
        ),
        (bearer.token.clone(), "a gateway's token"),
        (
            text(&bearer.ok("POST /v1/topics/agent-chat-arc/tickets", "{}")["ticket"]),
            "ticket",
        ),
        (text(&console.next()["url"]), "a console's secret"),
        (key_file("host.key"), "this host's keys"),
        (key_file("ci.key"), "this host's keys"),
        (key_file("hub.key"), "this host's keys"),
    ] {
        assert_has(
            &desk.fails(&format!("{POST} --message '{secret}'"), 2, "invalid"),
            kind,
        );
    }
}

#[test]
fn an_invite_to_another_hub_is_refused_once_this_home_has_joined_that() {
    let (team, other) = (Team::new(), Team::new());
    let post = format!("{POST} --message {} --hub {}", other.invite(), team.address);
    team.desk.json(&post);

    team.desk
        .json(&format!("join {} --name guest", other.invite()));

    assert_has(&team.desk.fails(&post, 2, "invalid"), "an invite");
}

#[test]
fn mcp_refuses_a_token_and_names_no_way_round() {
    let team = Team::new();
    let _alice = team.desk.register("alice");
    let mut server = Server::start(&team.desk);

    let result = server.call("contact", json!({ "target": "alice", "message": token() }));

    assert_eq!(result["error"]["detail"]["kind"], "secret", "{result}");
    assert!(!result.to_string().contains("allow"), "{result}");
}

#[test]
fn the_gateway_refuses_a_token_unless_its_operator_allows_that() {
    let team = Team::new();
    let route = "POST /v1/topics/agent-chat-arc/messages";
    let body = json!({ "message": token() }).to_string();

    let strict = Gateway::start(&team.desk, "");
    strict
        .bearer(&team.desk, "ci --can post")
        .fails(route, &body, 400, "invalid");

    let lenient = Gateway::start(&team.desk, "--allow-secret");
    lenient.bearer(&team.desk, "ci --can post").ok(route, &body);
}

#[test]
fn a_report_and_a_rejection_are_masked() {
    let team = Team::new();
    let desk = &team.desk;
    let _bob = desk.register("bob");
    let token = token();
    let [done, refused] = ["One", "Two"].map(|task| start(desk, &format!("bob -m {task}")));

    desk.json(&format!("job accept {done} --as bob"));
    desk.json(&format!(
        "job report {done} --as bob -m 'Status: completed\nSummary: {token}'"
    ));
    desk.json(&format!(
        "job reject {refused} --as bob -m 'Not with {token}'"
    ));

    assert_eq!(wait(desk, &done)["state"], "completed");
    for id in [done, refused] {
        assert_masked(&desk.json(&format!("job get {id}")).to_string(), &[&token]);
    }
}

#[test]
fn a_failed_programs_key_is_masked_in_its_log_and_its_report() {
    let team = Team::new();
    let desk = &team.desk;
    let (key, body) = private_key();
    desk.write("key.pem", key);
    script(desk, "bin/leak", "cat key.pem; exit 1");
    let _worker = worker(desk, "--name builder --allow @desk -- leak");

    let id = start(desk, "builder -m 'Deploy'");

    let body: Vec<_> = body.iter().map(String::as_str).collect();
    assert_masked(&outcome(desk, &id), &body);
    assert_masked(&desk.run(&format!("job logs {id}")).ok(), &body);
}

#[test]
fn a_token_that_comes_in_pieces_never_shows_in_the_log() {
    let team = Team::new();
    let worker = AcpWorker::start(&team.desk, "");
    let id = start(&team.desk, "builder -m 'Deploy'");
    let mut agent = worker.prompted_agent();
    let log = || text(&team.desk.json(&format!("job logs {id}"))["text"]);
    let token = token();

    agent.say(&format!("Using {}", &token[..30]));
    eventually("the first piece has come", || !log().is_empty());
    assert_eq!(log(), "Using ");

    agent.say(&format!("{} now", &token[30..]));
    eventually("the second piece has come", || log().ends_with("now"));
    assert_eq!(log(), format!("Using [masked:{}] now", "x".repeat(31)));
}

#[test]
fn a_request_for_approval_is_masked_and_can_be_approved() {
    let team = Team::new();
    let desk = &team.desk;
    let server = team.join("server");
    let worker = AcpWorker::start(&server, "--approver @desk");
    let id = start(desk, "builder -m 'Deploy'");
    let mut agent = worker.prompted_agent();
    let token = token();

    agent.ask(&format!("deploy --token {token}"));

    assert_masked(
        &desk.run(&format!("job wait {id} --timeout 60")).stdout,
        &[&token],
    );
    desk.json(&format!("job approve {id}"));
    assert_eq!(agent.picked(), "yes");
}

#[track_caller]
fn assert_masked(text: &str, secrets: &[&str]) {
    assert_has(text, "[masked:");
    assert!(
        !secrets.iter().any(|secret| text.contains(secret)),
        "{text}"
    );
}

#[test]
fn a_note_that_was_shared_with_a_token_can_be_unshared() {
    let team = Team::new();
    let desk = &team.desk;
    desk.clone_project("work");
    desk.json(&format!(
        "handoff save login {} --share --allow-secret",
        token()
    ));

    assert_eq!(desk.json("handoff unshare login")["data"]["shared"], false);
}

fn posted(host: &Host) -> Value {
    each(&host.stream("channel subscribe agent-chat-arc"), "payload")
}

fn token() -> String {
    format!("ghp_{}", random(36))
}

/// A key that is longer than what a failure quotes, and the lines of its body.
fn private_key() -> (String, Vec<String>) {
    let mut body: Vec<_> = (0..50).map(|_| random(64)).collect();
    body.push(random(24));

    let edge = |name| format!("-----{name} PRIVATE KEY-----");
    (
        format!("{}\n{}\n{}\n", edge("BEGIN"), body.join("\n"), edge("END")),
        body,
    )
}

fn random(length: usize) -> String {
    Alphanumeric.sample_string(&mut rand::rng(), length)
}
