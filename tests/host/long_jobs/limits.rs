//! Jobs at a usage limit.

use serde_json::json;

use super::{REPORT, await_field, claude_done, claude_result, given_to_run, job, play, print};
use crate::support::jobs::{outcome, start, wait, worker};
use crate::support::{Team, assert_has};

/// A run of Claude Code that writes a file, and then meets a limit which lasts for `seconds`.
fn at_limit(seconds: u32) -> String {
    let said = json!({"type": "assistant", "session_id": "s1", "message": {"content": [{"text": "I wrote the first half."}]}});
    let refused = json!({"type": "assistant", "error": "rate_limit", "message": {"content": []}});
    let reset = format!(
        r#"echo '{{"type":"rate_limit_event","rate_limit_info":{{"status":"rejected","resetsAt":'$(($(date +%s) + {seconds}))'}}}}'"#
    );
    let rest = print(&[
        said,
        refused,
        claude_result("You've hit your limit", true, 0.5),
    ]);
    format!("echo first > half.txt\n{reset}\n{rest}\nexit 1")
}

#[test]
fn by_default_a_job_waits_for_the_reset_and_the_wait_is_not_running_time() {
    let team = Team::new();
    play(&team.desk, "claude", &[at_limit(12), claude_done(0.75)]);
    let _worker = worker(&team.desk, "--name w --harness claude --max-time 10s");

    let id = start(&team.desk, "w --task x");
    await_field(&team.desk, &id, "paused_until");
    let ended = wait(&team.desk, &id);
    assert_eq!(
        json!([
            ended["state"],
            ended["paused_until"],
            ended["usage"]["cost_usd"]
        ]),
        json!(["completed", null, 0.75])
    );
    assert_has(&given_to_run(&team.desk, 2), "--resume s1");
}

#[test]
fn a_job_can_be_canceled_while_it_waits() {
    let team = Team::new();
    play(&team.desk, "claude", &[at_limit(3600), claude_done(0.1)]);
    let _worker = worker(&team.desk, "--name w --harness claude --max-jobs 1");
    let id = start(&team.desk, "w --task x");
    await_field(&team.desk, &id, "paused_until");

    let canceled = team.desk.json("job cancel --all");
    assert_eq!(canceled["jobs"][0]["id"], id);
    assert!(job(&team.desk, &id)["paused_until"].is_null());
    assert_has(
        &outcome(&team.desk, &start(&team.desk, "w --task y")),
        "completed",
    );
    assert_eq!(
        team.desk.json("job list --since 1h")["jobs"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_eq!(team.desk.json("job list --since 1ms")["jobs"], json!([]));
}

#[test]
fn a_job_can_fail_at_a_limit() {
    let team = Team::new();
    play(&team.desk, "claude", &[at_limit(3600)]);
    let _worker = worker(&team.desk, "--name w --harness claude");
    let ended = outcome(&team.desk, &start(&team.desk, "w --task x --on-limit fail"));
    assert!(
        ended.starts_with("failed") && ended.contains("reached a usage limit"),
        "{ended}"
    );

    let stderr = team
        .desk
        .fails("job start w --task x --on-limit pass", 2, "invalid");
    assert_has(&stderr, "tag:T");
}

#[test]
fn a_job_is_passed_on_with_its_code_and_its_conversation() {
    let team = Team::new();
    let [first, second] = ["first", "second"].map(|name| team.join_owned(name));
    for host in [&team.desk, &first, &second] {
        host.clone_project("work");
    }
    team.desk.write("mine.txt", "unpushed\n");
    play(&first, "claude", &[at_limit(3600)]);
    let events = [
        json!({"type": "thread.started", "thread_id": "t1"}),
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": REPORT}}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 1000, "output_tokens": 50}}),
    ];
    play(
        &second,
        "codex",
        &[format!(
            "cat mine.txt half.txt > whole.txt\n{}",
            print(&events)
        )],
    );

    let _first = worker(&first, "--name a --tag t --harness claude");
    let id = start(
        &team.desk,
        "tag:t --task 'Write both halves' --on-limit pass",
    );
    await_field(&team.desk, &id, "owner");
    let _second = worker(&second, "--name b --tag t --harness codex");

    let ended = wait(&team.desk, &id);
    assert_eq!(
        json!([ended["state"], ended["owner"]]),
        json!(["completed", "b@second"]),
        "{ended}"
    );
    assert_eq!(
        ended["usage"],
        json!({"input_tokens": 1100, "output_tokens": 55, "cost_usd": 0.5})
    );
    assert_eq!(ended["changes"]["files"], json!(["half.txt", "whole.txt"]));
    assert_has(
        &team.desk.run(&format!("job diff {id}")).ok(),
        "+unpushed\n+first",
    );
    for part in ["Write both halves", "| I wrote the first half."] {
        assert_has(&given_to_run(&second, 1), part);
    }
}

#[test]
fn a_job_that_no_other_worker_takes_goes_on_after_the_reset() {
    let team = Team::new();
    play(&team.desk, "claude", &[at_limit(8), claude_done(0.25)]);
    let _worker = worker(&team.desk, "--name w --tag t --harness claude");

    let id = start(
        &team.desk,
        "tag:t --task x --on-limit pass --accept-within 4s",
    );
    let ended = wait(&team.desk, &id);
    assert_eq!(
        json!([ended["state"], ended["usage"]["cost_usd"]]),
        json!(["completed", 0.75]),
        "{ended}"
    );
    assert_has(&given_to_run(&team.desk, 2), "| I wrote the first half.");
}

#[test]
fn a_wait_outlasts_a_restart_of_the_worker() {
    let team = Team::new();
    play(&team.desk, "claude", &[at_limit(10), claude_done(0.75)]);
    let mut first = worker(&team.desk, "--name w --harness claude");
    let id = start(&team.desk, "w --task x");
    await_field(&team.desk, &id, "paused_until");
    first.signal(rustix::process::Signal::TERM);
    assert_eq!(first.status(), 0);

    let _second = worker(&team.desk, "--name w --harness claude");
    assert_has(&outcome(&team.desk, &id), "completed");
    assert_has(&given_to_run(&team.desk, 2), "--resume s1");
}
