//! Workers that run an agent by the Agent Client Protocol, and people who approve what it asks.

mod consent;

use serde_json::{Value, json};

use crate::support::{AcpAgent, AcpWorker, Host, Team, assert_has, each, eventually, text};

const DONE: &str = "Status: completed\nSummary: It builds.\nBlockers: none";

/// `@desk` has started a job on the server's worker. `@phone` has nothing to do with either.
struct Scene {
    worker: AcpWorker,
    team: Team,
    server: Host,
    phone: Host,
    id: String,
}

impl Scene {
    fn new(worker_flags: &str, job_flags: &str) -> (Self, AcpAgent) {
        let team = Team::new();
        let server = team.join("server");
        let phone = team.join("phone");
        let worker = AcpWorker::start(&server, worker_flags);

        team.desk.write("shot.png", "pixels");
        let started = team
            .desk
            .json(&format!("job start builder -m 'Fix it' {job_flags}"));
        let agent = worker.prompted_agent();
        let id = text(&started["job"]["id"]);
        (
            Self {
                worker,
                team,
                server,
                phone,
                id,
            },
            agent,
        )
    }

    fn wait(&self) -> Value {
        self.team
            .desk
            .json(&format!("job wait {} --timeout 60", self.id))["job"]
            .take()
    }

    fn job(&self, verb: &str, flags: &str) -> String {
        format!("job {verb} {} {flags}", self.id)
    }
}

#[test]
fn an_agent_gets_the_brief_with_its_images_and_a_follow_up_in_the_same_session() {
    let (scene, mut agent) = Scene::new("", "--attach shot.png");
    let blocks = &agent.prompt["params"]["prompt"];
    assert_has(&text(&blocks[0]["text"]), "Fix it");
    assert_eq!(
        blocks[1],
        json!({ "type": "image", "mimeType": "image/png", "data": "cGl4ZWxz" })
    );

    agent.say("Looking");
    eventually("the progress shows", || {
        scene.team.desk.json(&scene.job("logs", ""))["text"] == "Looking"
    });
    agent.send(json!({ "id": 7, "method": "fs/read_text_file", "params": {} }));
    assert_eq!(agent.next()["error"]["code"], -32601);

    // With no approver, all is denied at once.
    agent.ask("make");
    assert_eq!(agent.picked(), "no");
    agent.finish(DONE, "end_turn");
    let job = scene.wait();
    assert_eq!(job["state"], "completed");
    assert_has(&text(&job["report"]["details"]), "no --approver");

    // The history that a load replays is no answer to the new prompt.
    scene.team.desk.json(&scene.job("send", "-m More"));
    let mut agent = scene.worker.agent(json!({ "loadSession": true }));
    let load = agent.expect("session/load");
    assert_eq!(load["params"]["sessionId"], "session-1");
    agent.say(DONE);
    agent.respond(&load, Value::Null);
    agent.prompt = agent.expect("session/prompt");
    agent.finish("Status: completed\nSummary: Half of", "max_tokens");

    let job = scene.wait();
    assert_eq!(job["state"], "failed");
    assert_has(&job["report"].to_string(), "max_tokens");
    assert!(!job["report"].to_string().contains("It builds"));
}

#[test]
fn only_a_named_approver_answers_and_only_that_one_request() {
    let (mut scene, mut agent) = Scene::new("--approver @phone", "");
    scene.phone.fails(&scene.job("get", ""), 5, "forbidden");
    agent.ask("rm -r build");

    let job = scene.wait();
    assert_eq!(job["state"], "input-required");
    assert_eq!(job["approval"]["title"], "Run a command");
    assert_eq!(
        each(&job["approval"]["options"], "id"),
        json!(["always", "yes", "no"])
    );
    assert_has(&scene.phone.run(&scene.job("get", "")).ok(), "rm -r build");
    let first = format!("--request {}", text(&job["approval"]["id"]));

    let approve = scene.job("approve", "");
    scene.team.desk.fails(&approve, 5, "forbidden");
    scene.server.fails(&approve, 5, "forbidden");
    scene
        .phone
        .fails(&format!("{approve} --as helper"), 5, "forbidden");
    scene
        .phone
        .fails(&scene.job("approve", "--option no"), 2, "invalid");
    scene
        .team
        .desk
        .fails(&scene.job("respond", "-m yes"), 7, "conflict");

    scene.team.restart();
    assert_eq!(scene.phone.json(&approve)["job"]["state"], "working");
    assert_eq!(agent.picked(), "yes");
    scene.phone.fails(&approve, 7, "conflict");

    agent.ask("rm -r /");
    scene.wait();
    scene
        .phone
        .fails(&scene.job("approve", &first), 7, "conflict");
    scene.phone.json(&scene.job("get", ""));
    scene.phone.json(&scene.job("deny", ""));
    assert_eq!(agent.picked(), "no");

    agent.ask("make");
    scene.wait();
    scene.phone.json(&scene.job("get", ""));
    scene.phone.json(&scene.job("approve", "--option always"));
    assert_eq!(agent.picked(), "always");
    agent.finish(DONE, "end_turn");
    assert_has(
        &text(&scene.wait()["report"]["details"]),
        "denied by @phone",
    );
}

#[test]
fn no_answer_means_no_even_while_the_hub_is_away() {
    let (mut scene, mut agent) = Scene::new("--approver @phone --approval-timeout 1s", "");
    agent.ask("make");
    assert_eq!(agent.picked(), "no");
    scene.phone.fails(&scene.job("approve", ""), 7, "conflict");

    scene.team.hub.kill();
    agent.ask("make again");
    assert_eq!(agent.picked(), "no");

    scene.team.restart();
    agent.finish(DONE, "end_turn");
    assert_eq!(scene.wait()["state"], "completed");
}

#[test]
fn a_follow_up_leaves_the_request_open_and_a_cancellation_ends_it() {
    let (scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("make");
    let asked = scene.wait();
    scene
        .team
        .desk
        .json(&scene.job("send", "-m 'And the docs'"));
    assert_eq!(scene.wait()["approval"], asked["approval"]);

    scene.team.desk.json(&scene.job("cancel", ""));
    agent.expect("session/cancel");
    assert_eq!(agent.next()["result"]["outcome"]["outcome"], "cancelled");
    scene
        .team
        .desk
        .fails(&scene.job("approve", ""), 7, "conflict");
}

#[test]
fn a_request_that_was_redacted_can_only_be_denied() {
    let (scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("login hunter2");
    scene.wait();

    let desk = &scene.team.desk;
    desk.json(&format!("channel redact job:{} 2", scene.id));
    assert!(
        !desk
            .run(&scene.job("get", "--json"))
            .ok()
            .contains("hunter2")
    );
    assert_has(
        &desk.fails(&scene.job("approve", ""), 7, "conflict"),
        "redacted",
    );
    desk.json(&scene.job("deny", ""));
    assert_eq!(agent.picked(), "no");
}

#[test]
fn a_request_does_not_outlive_its_worker() {
    let (mut scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("make");
    scene.wait();

    scene.worker.process.kill();
    eventually("the worker is offline", || {
        scene.team.desk.json("discover")["sessions"] == json!([])
    });
    scene.worker = AcpWorker::start(&scene.server, "--approver @desk");
    eventually("the job fails", || scene.wait()["state"] == "failed");
    scene
        .team
        .desk
        .fails(&scene.job("approve", ""), 7, "conflict");
}

#[test]
fn a_program_that_does_not_speak_the_protocol_fails_its_job_with_the_cause() {
    let team = Team::new();
    let worker = team
        .desk
        .spawn("worker --json --name builder --allow @desk --acp -- sh -c 'echo usage >&2'");
    worker.next();

    let job = team
        .desk
        .json("job start builder -m work --wait --as @desk")["job"]
        .take();
    assert_eq!(job["state"], "failed");
    assert_has(&job["report"].to_string(), "Agent Client Protocol");
    assert_has(&job["report"].to_string(), "usage");
}

#[test]
fn an_agents_error_that_ends_in_a_question_mark_fails_its_job() {
    let (scene, mut agent) = Scene::new("", "");
    agent.fail("Are you logged in?");
    drop(agent);
    assert_eq!(scene.wait()["state"], "failed");
}
