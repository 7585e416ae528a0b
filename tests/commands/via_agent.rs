//! What an agent does in its person's name is marked as the agent's, or refused.

use serde_json::{Value, json};

use crate::support::jobs::{start, wait};
use crate::support::{AcpWorker, Harness, Host, Run, Team, assert_has, text};

const POST: &str = "channel post agent-chat-arc --as @desk --message hello";

#[test]
fn a_variable_of_an_agents_session_marks_a_post() {
    let team = Team::new();

    for (variable, value, mark) in [
        ("TERMLINK_AGENT_ID", "alice", json!("alice")),
        ("TERMLINK_AGENT_ID", "@desk", Value::Null),
        ("TERMLINK_JOB", "0123456789ab", json!("worker")),
        ("CODEX_THREAD_ID", "thread-1", json!("codex")),
    ] {
        Run::of(team.desk.command(POST).env(variable, value), b"").ok();

        assert_eq!(last_mark(&team.desk, "agent-chat-arc"), mark, "{variable}");
    }
}

#[test]
fn a_harness_among_the_ancestors_marks_a_post() {
    let team = Team::new();
    let claude = team.desk.dir("bin").join("claude");
    std::os::unix::fs::symlink("/bin/sh", &claude).unwrap();

    let script = format!("termlink {POST}; true");
    Run::of(team.desk.program(claude).args(["-c", &script]), b"").ok();

    assert_eq!(last_mark(&team.desk, "agent-chat-arc"), "claude");
}

#[test]
fn a_sessions_command_is_marked_with_its_agent_in_the_header() {
    let team = Team::new();
    let mut harness = Harness::start(&team.desk, "claude", "app", "session-1");
    harness.event("SessionStart", json!({}));
    let name = harness.name();

    harness.shell(&format!("termlink {POST}"));

    let shown = team.desk.run("channel subscribe agent-chat-arc").ok();
    assert_has(&shown, &format!("@desk via {name} "));
}

#[test]
fn a_session_in_the_same_directory_marks_nothing() {
    let team = Team::new();
    let _alice = team.desk.register_in("alice", "work");

    team.desk.json(POST);

    assert_eq!(last_mark(&team.desk, "agent-chat-arc"), Value::Null);
}

#[test]
fn mail_briefs_and_steps_are_marked() {
    let team = Team::new();
    let _bob = team.desk.register("bob");
    let alice = under_alice(&team.desk);

    let sent = alice.json("agent contact bob --as @desk --message hello");
    assert_eq!(last_mark(&team.desk, &text(&sent["topic"])), "alice");

    let id = start(&alice, "bob --as @desk -m 'Fix it'");
    assert_eq!(last_mark(&team.desk, &format!("job:{id}")), "alice");

    alice.json(&format!("job send {id} --as @desk --message more"));
    assert_eq!(last_mark(&team.desk, &format!("job:{id}")), "alice");
}

#[test]
fn queued_mail_is_marked_by_who_queued_it_and_not_by_who_sends_it() {
    let mut team = Team::new();
    let alice = under_alice(&team.desk);
    let queue = format!("{POST} --queue");

    for (author, flusher, mark) in [
        (alice.clone(), team.desk.clone(), json!("alice")),
        (team.desk.clone(), alice, Value::Null),
    ] {
        team.hub.kill();
        author.run(&queue);
        team.restart();
        flusher.json("outbox flush --as @desk");

        assert_eq!(last_mark(&team.desk, "agent-chat-arc"), mark);
    }
}

#[test]
fn only_the_person_answers_a_request_for_approval() {
    let team = Team::new();
    let server = team.join("server");
    let worker = AcpWorker::start(&server, "--approver @desk");
    let id = start(&team.desk, "builder -m 'Deploy'");
    let mut agent = worker.prompted_agent();
    agent.ask("deploy");
    wait(&team.desk, &id);

    for verb in ["approve", "deny"] {
        let command = format!("job {verb} {id} --as @desk");
        assert_has(
            &under_alice(&team.desk).fails(&command, 5, "forbidden"),
            "terminal of their own",
        );
    }

    team.desk.json(&format!("job approve {id}"));
    assert_eq!(agent.picked(), "yes");
}

fn under_alice(host: &Host) -> Host {
    let mut host = host.clone();
    host.environment
        .push(("TERMLINK_AGENT_ID", "alice".to_owned()));
    host
}

fn last_mark(host: &Host, topic: &str) -> Value {
    let messages = host.stream(&format!("channel subscribe {topic} --as @desk"));
    messages.as_array().unwrap().last().unwrap()["metadata"]["_via_agent"].clone()
}
