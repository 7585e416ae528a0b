//! A reply or an answer reaches only what its author was shown, in every front end.

use serde_json::{Value, json};
use termlink_client::{Code, Home, JobStep};

use crate::support::jobs::{start, wait};
use crate::support::mcp::Server;
use crate::support::{Background, Gateway, Host, Run, Team, assert_has, each, text};

/// A job of `requester`'s at the desk, which the agent `coder` on the laptop has accepted.
struct Scene {
    team: Team,
    laptop: Host,
    id: String,
    _coder: Background,
}

impl Scene {
    fn new(requester: &str) -> Self {
        let team = Team::new();
        let laptop = team.join_owned("laptop");
        let coder = laptop.register("coder");
        let id = start(&team.desk, &format!("coder --task paint --as {requester}"));
        laptop.json(&format!("job accept {id} --as coder"));
        Self {
            team,
            laptop,
            id,
            _coder: coder,
        }
    }

    /// Returns the question's id.
    fn ask(&self, question: &str) -> String {
        let id = &self.id;
        let blocker = format!("--blocker 'CLARIFICATION_NEEDED: {question}'");
        let line = format!("job report {id} --status blocked --summary Stuck {blocker} --as coder");
        text(&self.laptop.json(&line)["job"]["request"])
    }

    /// The laptop's person answers `first`, and the job asks another question, whose id it returns.
    fn move_on_from(&self, first: &str) -> String {
        let id = &self.id;
        let line = format!("job respond {id} Blue --request {first} --as @laptop");
        self.laptop.json(&line);
        self.ask("Drop the database?")
    }

    fn state(&self) -> Value {
        self.laptop
            .json(&format!("job get {} --as @laptop", self.id))["job"]["state"]
            .take()
    }
}

#[test]
fn a_command_answers_only_the_question_that_was_shown() {
    let scene = Scene::new("@desk");
    let desk = &scene.team.desk;
    let first = scene.ask("Which colour?");
    assert_eq!(wait(desk, &scene.id)["request"], *first);
    scene.move_on_from(&first);

    let respond = format!("job respond {} Yes", scene.id);
    assert_has(&desk.fails(&respond, 7, "conflict"), "Drop the database?");
    desk.fails(&format!("{respond} --request {first}"), 7, "conflict");
    assert_eq!(scene.state(), "input-required");

    wait(desk, &scene.id);
    assert_eq!(desk.json(&respond)["job"]["state"], "working");
}

#[test]
fn a_tool_answers_only_the_question_that_was_shown() {
    let scene = Scene::new("bob");
    let mut bob = Server::start(&scene.team.desk);
    let first = scene.ask("Which colour?");
    bob.call("job", json!({ "action": "wait", "id": scene.id }));
    let second = scene.move_on_from(&first);

    let mut respond = json!({ "action": "respond", "id": scene.id, "message": "Yes" });
    let refused = bob.call("job", respond.clone());
    assert_eq!(refused["error"]["code"], "conflict");
    assert_eq!(refused["job"]["request"], *second);

    respond["request"] = json!(second);
    assert_eq!(bob.call("job", respond)["job"]["state"], "working");
}

#[test]
fn the_gateway_answers_only_the_question_that_was_shown() {
    let scene = Scene::new("ci");
    let gateway = Gateway::start(&scene.team.desk, "");
    let ci = gateway.bearer(&scene.team.desk, "ci --can jobs");
    let first = scene.ask("Which colour?");
    ci.ok(&format!("GET /v1/jobs/{}/wait", scene.id), "");
    let second = scene.move_on_from(&first);

    let respond = format!("POST /v1/jobs/{}/respond", scene.id);
    ci.fails(&respond, "Yes", 409, "conflict");
    ci.fails(
        &format!("{respond}?request={first}"),
        "Yes",
        409,
        "conflict",
    );
    ci.ok(&format!("{respond}?request={second}"), "Yes");
}

#[tokio::test]
async fn the_hub_refuses_an_answer_that_another_has_overtaken() {
    let scene = Scene::new("alice");
    let first = scene.ask("Which colour?");
    let hub = Home::at(scene.team.desk.home()).unwrap().hub(None).unwrap();
    let alice = hub.connect_as("alice".parse().unwrap()).await.unwrap();
    let job = alice.jobs().get(scene.id.parse().unwrap()).await.unwrap();
    let question = alice.jobs().open_request(&job).await.unwrap().unwrap();

    scene.move_on_from(&first);
    let outcome = alice
        .jobs()
        .step(job.id, JobStep::respond(&question, "Yes"), &())
        .await;
    assert_eq!(outcome.unwrap_err().code, Code::Conflict);
    assert_eq!(scene.state(), "input-required");
}

/// Alice asks bob a question, which `show` gives him. The hub's directory is then put back by hand,
/// and a new question gets the same id, which this returns.
fn reuse_an_id(team: &mut Team, show: impl FnOnce(&Host, &str)) -> String {
    let desk = team.desk.clone();
    let ask = |question: &str| {
        let line = format!("send bob '[T-1] {question}' --as alice --allow-offline");
        text(&desk.json(&line)["id"])
    };
    let in_home = |line: &str| {
        let mut shell = desk.program("sh");
        Run::of(shell.args(["-c", line]).current_dir(desk.home()), b"").ok();
    };

    desk.id("bob");
    ask("Hello");
    team.hub.kill();
    in_home("cp -a hub snapshot");
    team.restart();

    let id = ask("Run the tests?");
    show(&desk, &id);

    team.hub.kill();
    in_home("rm -r hub && mv snapshot hub");
    team.restart();
    assert_eq!(ask("Drop the database?"), id);
    id
}

#[test]
fn after_a_rollback_a_reply_does_not_answer_the_message_that_has_its_id_now() {
    for command in [
        "inbox",
        "inbox --peek",
        "log",
        "search tests",
        "agent thread T-1",
    ] {
        let mut team = Team::embedded();
        let id = reuse_an_id(&mut team, |desk, _| {
            desk.run(&format!("{command} --as bob")).ok();
        });

        let reply = format!("reply {id} Yes --as bob");
        team.desk.fails(&reply, 7, "conflict");
        team.desk.fails(&format!("{reply} --queue"), 7, "conflict");
        assert_eq!(team.desk.json("inbox --as alice")["messages"], json!([]));
    }
}

#[test]
fn after_a_rollback_a_reply_goes_once_the_new_message_has_been_read() {
    let mut team = Team::embedded();
    let id = reuse_an_id(&mut team, |desk, _| drop(desk.json("inbox --as bob")));

    team.desk.json("inbox --as bob");
    team.desk.json(&format!("reply {id} No --as bob"));
    let answers = team.desk.json("inbox --as alice")["messages"].take();
    assert_eq!(each(&answers, "payload"), json!(["No"]));
}

#[test]
fn after_a_rollback_a_tool_does_not_answer_another_message() {
    let mut team = Team::embedded();
    let id = reuse_an_id(&mut team, |desk, _| {
        Server::start(desk).call("inbox", json!({}));
    });

    let refused = Server::start(&team.desk).call("reply", json!({ "id": id, "message": "Yes" }));
    assert_eq!(refused["error"]["code"], "conflict");
}

#[test]
fn after_a_rollback_the_gateway_does_not_answer_another_message() {
    let mut team = Team::embedded();
    let gateway = Gateway::start(&team.desk, "");
    let bob = gateway.bearer(&team.desk, "bob --can contact");
    let mut hash = String::new();
    let id = reuse_an_id(&mut team, |_, id| {
        hash = text(&bob.ok(&format!("GET /v1/messages/{id}"), "")["message"]["hash"]);
    });

    let reply = format!("POST /v1/messages/{id}/replies");
    bob.fails(&reply, "Yes", 409, "conflict");
    bob.fails(&format!("POST /v1/messages/{id}/read"), "", 409, "conflict");

    // Another reader under the same name does not make an answer to the old message fit.
    bob.ok(&format!("GET /v1/messages/{id}"), "");
    bob.fails(&format!("{reply}?hash={hash}"), "Yes", 409, "conflict");
}

#[test]
fn a_reply_to_an_id_that_came_another_way_is_taken_and_stays_safe_to_repeat() {
    let team = Team::new();
    let desk = &team.desk;
    desk.id("bob");
    let id = text(&desk.json("send bob Ready? --as alice --allow-offline")["id"]);

    let reply = format!("reply {id} Yes --client-msg-id once --as bob");
    assert_eq!(desk.json(&reply)["duplicate"], false);
    desk.json("inbox --all --as bob");
    assert_eq!(desk.json(&reply)["duplicate"], true);
}
