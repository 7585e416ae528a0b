//! An approval goes only to a request that its person saw, and counts only once the agent has it.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{DONE, Scene};
use crate::support::{AcpAgent, Host, Team, Tmux, assert_has, each, eventually, text};

/// `@desk` has seen a request for `make test`. The job now waits on one for `git push --force`.
fn with_a_request_that_was_not_shown() -> (Scene, AcpAgent) {
    let (scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("make test");
    scene.wait();
    withdraw(&mut agent, "make test");

    agent.ask("git push --force");
    eventually("the job waits on the new request", || {
        job_on_server(&scene).to_string().contains("--force")
    });
    (scene, agent)
}

fn withdraw(agent: &mut AcpAgent, command: &str) {
    agent.send(json!({ "method": "$/cancel_request", "params": { "requestId": command } }));
    assert_eq!(agent.next()["result"]["outcome"]["outcome"], "cancelled");
}

/// The job as someone else than its approver sees it.
fn job_on_server(scene: &Scene) -> Value {
    scene.server.json(&scene.job("get", ""))["job"].take()
}

#[test]
fn a_request_that_has_followed_one_that_timed_out_is_not_approved_unseen() {
    let (scene, mut agent) = Scene::new("--approver @desk --approval-timeout 8s", "");
    agent.ask("make test");
    scene.wait();
    assert_eq!(agent.picked(), "no");
    agent.ask("git push --force");
    eventually("the job waits on the new request", || {
        job_on_server(&scene).to_string().contains("--force")
    });

    let desk = &scene.team.desk;
    desk.fails(&scene.job("approve", ""), 7, "conflict");
    assert_eq!(agent.picked(), "no");
}

#[test]
fn the_refusal_shows_the_request_and_a_plain_retry_is_refused_too() {
    let (scene, agent) = with_a_request_that_was_not_shown();
    let desk = &scene.team.desk;

    assert_has(
        &desk.run(&scene.job("approve", "")).stderr,
        "git push --force",
    );
    let refused = desk.run(&scene.job("approve", "--json"));
    let document: Value = serde_json::from_str(&refused.stdout).unwrap();
    assert_eq!(document["error"]["code"], "conflict");
    desk.fails(&scene.job("deny", ""), 7, "conflict");

    let named = format!("--request {}", text(&document["job"]["request"]));
    desk.json(&scene.job("approve", &named));
    assert_eq!(agent.picked(), "yes");
}

#[test]
fn a_list_or_a_stream_does_not_count_as_showing_a_request() {
    let (scene, _agent) = with_a_request_that_was_not_shown();
    let desk = &scene.team.desk;

    for command in ["job list", "job list --json", "log", "search push"] {
        desk.run(command).ok();
    }
    let mail = desk.spawn("inbox --follow --json");
    while !mail.line().contains("--force") {}

    desk.fails(&scene.job("approve", ""), 7, "conflict");
}

#[test]
fn a_request_that_the_inbox_has_printed_can_be_approved() {
    let (scene, agent) = with_a_request_that_was_not_shown();
    let desk = &scene.team.desk;

    desk.run("inbox --peek").ok();
    desk.json(&scene.job("approve", ""));
    assert_eq!(agent.picked(), "yes");
}

#[test]
#[ignore = "needs tmux"]
fn at_a_terminal_the_new_request_is_shown_and_its_person_is_asked() {
    let (scene, agent) = with_a_request_that_was_not_shown();
    let line = format!("termlink {}; cat", scene.job("approve", ""));
    let terminal = Tmux::start(&scene.team.desk, &line);

    eventually("it asks", || terminal.screen().contains("[y/N]"));
    assert_has(&terminal.screen(), "git push --force");
    assert_eq!(job_on_server(&scene)["state"], "input-required");

    terminal.run(&["send-keys", "y", "Enter"]);
    assert_eq!(agent.picked(), "yes");
}

#[test]
fn an_answer_that_a_stopped_worker_has_not_taken_is_not_called_approved() {
    let (scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("make");
    scene.wait();

    scene.worker.process.signal(Signal::STOP);
    let approve = scene.job("approve", "--timeout 3s");
    scene.team.desk.fails(&approve, 6, "outcome_unknown");

    scene.worker.process.signal(Signal::CONT);
    assert_eq!(agent.picked(), "yes");
    eventually("the job has the worker's receipt", || {
        let turns = scene.team.desk.json(&scene.job("get", ""))["turns"].take();
        each(&turns, "msg_type")[4] == "job.approval.receipt"
    });
}

#[test]
fn an_answer_that_crosses_the_agents_withdrawal_is_said_to_be_too_late() {
    let (scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("make");
    scene.wait();

    scene.worker.process.signal(Signal::STOP);
    agent.send(json!({ "method": "$/cancel_request", "params": { "requestId": "make" } }));
    let mut approving = scene.team.desk.spawn(&scene.job("approve", "--timeout 60"));
    eventually("the answer is stored", || {
        job_on_server(&scene)["state"] == "working"
    });
    scene.worker.process.signal(Signal::CONT);

    assert_eq!(agent.next()["result"]["outcome"]["outcome"], "cancelled");
    assert_eq!(approving.status(), 7);
}

#[test]
fn a_request_ends_when_its_agent_withdraws_it() {
    let (scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("make");
    scene.wait();

    withdraw(&mut agent, "make");
    assert_eq!(job_on_server(&scene)["state"], "working");
    let desk = &scene.team.desk;
    desk.fails(&scene.job("approve", ""), 7, "conflict");
}

#[test]
fn a_request_ends_with_its_agents_turn() {
    let (scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("make");
    scene.wait();

    agent.finish(DONE, "end_turn");
    eventually("the job completes", || scene.wait()["state"] == "completed");
    let desk = &scene.team.desk;
    desk.fails(&scene.job("approve", ""), 7, "conflict");
}

#[test]
fn requests_that_come_together_are_asked_one_after_the_other() {
    let (scene, mut agent) = Scene::new("--approver @desk", "");
    agent.ask("make");
    agent.ask("make install");

    for (verb, command, option) in [("approve", "make", "yes"), ("deny", "make install", "no")] {
        assert_has(&text(&scene.wait()["approval"]["details"]), command);
        scene.team.desk.json(&scene.job(verb, ""));
        let response = agent.next();
        assert_eq!(response["id"], command);
        assert_eq!(response["result"]["outcome"]["optionId"], option);
    }
}

#[test]
fn a_worker_whose_program_cannot_ask_takes_no_approver() {
    let team = Team::new();
    for program in [
        "--harness codex",
        "--harness claude -- --settings x",
        "--resume true -- true",
        "-- true",
    ] {
        let line = format!("worker --name w --allow @desk --approver @desk {program}");
        assert_eq!(team.desk.spawn(&line).status(), 2, "{program}");
    }
}

#[test]
fn a_flag_is_refused_beside_one_that_would_leave_it_unused() {
    for line in [
        "gateway token --list --ttl 1h",
        "gateway token --revoke abc --can read",
        "hub invite --admin --retire-after 1h",
        "console --devices --url https://example.org",
        "register --name a --on-message true --tmux-socket s",
    ] {
        Host::new().fails(line, 2, "invalid");
    }
}
