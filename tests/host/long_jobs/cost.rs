//! What a job has used, and its limit on cost.

use serde_json::json;

use super::{REPORT, claude_done, given_to_run, play, print};
use crate::support::jobs::{DONE, outcome, start, wait, worker};
use crate::support::{Team, assert_has};

#[test]
fn the_totals_of_a_resumed_session_count_once() {
    let team = Team::new();
    play(
        &team.desk,
        "claude",
        &[claude_done(0.25), claude_done(0.75)],
    );
    let _worker = worker(&team.desk, "--name w --harness claude");

    let id = start(&team.desk, "w --task x");
    assert_eq!(wait(&team.desk, &id)["usage"]["cost_usd"], 0.25);
    team.desk.json(&format!("job send {id} -m more"));
    assert_eq!(
        wait(&team.desk, &id)["usage"],
        json!({"input_tokens": 200, "output_tokens": 10, "cost_usd": 0.75})
    );
    assert_has(
        &team.desk.run(&format!("job get {id}")).ok(),
        "used: 200 tokens in, 10 tokens out, $0.75",
    );
}

#[test]
fn what_a_program_does_not_say_is_null() {
    let team = Team::new();
    let _worker = worker(&team.desk, &format!("--name w -- sh -c '{DONE} ran'"));
    let id = start(&team.desk, "w --task x");
    assert_eq!(
        wait(&team.desk, &id)["usage"],
        json!({"input_tokens": null, "output_tokens": null, "cost_usd": null})
    );
}

#[test]
fn a_limit_on_cost_holds_for_all_turns_together() {
    let team = Team::new();
    play(
        &team.desk,
        "claude",
        &[claude_done(0.75), claude_done(1.25)],
    );
    let _worker = worker(&team.desk, "--name w --harness claude");

    let id = start(&team.desk, "w --task x --max-cost 1");
    wait(&team.desk, &id);
    team.desk.json(&format!("job send {id} -m more"));
    assert_has(&outcome(&team.desk, &id), "completed");
    assert_has(&given_to_run(&team.desk, 2), "--max-budget-usd=0.25");

    team.desk.json(&format!("job send {id} -m 'still more'"));
    assert_has(
        &outcome(&team.desk, &id),
        "has cost $1.25, and its limit is $1.00",
    );
}

#[test]
fn a_harness_that_has_no_budget_of_its_own_is_stopped() {
    let step = |cost: f64| {
        let part =
            json!({"reason": "tool-calls", "cost": cost, "tokens": {"input": 7, "output": 1}});
        json!({"type": "step_finish", "sessionID": "s1", "part": part})
    };
    let late = print(&[json!({"type": "text", "part": {"text": REPORT}})]);
    let run = |cost| format!("{}\nsleep 600\n{late}", print(&[step(cost), step(cost)]));

    let team = Team::new();
    play(&team.desk, "opencode", &[run(0.6), run(0.0)]);
    let _worker = worker(&team.desk, "--name w --harness opencode");
    for reason in ["has cost $1.20, and its limit is $1.00", "knows no price"] {
        let id = start(&team.desk, "w --task x --max-cost 1");
        assert_has(&outcome(&team.desk, &id), reason);
    }
}

#[test]
fn an_owner_that_cannot_know_its_cost_rejects_a_limit() {
    let team = Team::new();
    play(&team.desk, "codex", &[]);
    let _worker = worker(&team.desk, "--name w --harness codex");
    let ended = outcome(&team.desk, &start(&team.desk, "w --task x --max-cost 1"));
    assert!(
        ended.starts_with("rejected") && ended.contains("cannot know"),
        "{ended}"
    );

    let _bob = team.desk.register("bob");
    let id = start(&team.desk, "bob --task x --max-cost 1");
    team.desk
        .fails(&format!("job accept {id} --as bob"), 7, "conflict");
    assert_has(&outcome(&team.desk, &id), "only a worker can keep");
}

#[test]
fn what_was_spent_before_a_crash_still_counts() {
    let part = json!({"reason": "tool-calls", "cost": 0.9, "tokens": {"input": 7, "output": 1}});
    let run = format!(
        "{}\nsleep 600",
        print(&[json!({"type": "step_finish", "sessionID": "s1", "part": part})])
    );
    let team = Team::new();
    play(&team.desk, "opencode", &[run.clone(), run]);
    let mut first = worker(&team.desk, "--name w --harness opencode");
    let id = start(&team.desk, "w --task x --max-cost 1 --reoffer");
    crate::support::eventually("the cost shows", || {
        super::job(&team.desk, &id)["usage"]["cost_usd"] == 0.9
    });
    first.kill();

    let _second = worker(&team.desk, "--name w --harness opencode");
    assert_has(&outcome(&team.desk, &id), "has cost $1.80");
}
