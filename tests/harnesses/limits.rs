//! Usage limits and limits on cost, on real harnesses.

use serde_json::{Value, json};

use super::installed::Installed;
use super::lab::{Lab, call};
use super::programs::{CLAUDE, CODEX};
use crate::support::assert_has;
use crate::support::jobs::{outcome, start, wait, worker};

#[test]
#[ignore = "needs Claude Code, Codex, and root for a network namespace"]
fn a_job_that_meets_a_limit_on_claude_code_is_finished_by_codex() {
    let lab = Lab::new(&CLAUDE);
    let desk = &lab.team.desk;
    crate::support::link(desk, &lab.laptop);
    let mut server = lab.team.join_owned("server");
    let codex = Installed::on(&mut server, &CODEX, "work");
    desk.clone_project("work");
    server.clone_project("work");

    let _first = worker(
        &lab.laptop,
        "--name a --tag t --harness claude -- --permission-mode acceptEdits",
    );
    let id = start(desk, "tag:t --task 'Write both halves' --on-limit pass");
    call(
        lab.harness.request_with("Write both halves"),
        (CLAUDE.write_file)("first.txt"),
    );
    let _second = worker(
        &server,
        "--name b --tag t --harness codex -- --sandbox danger-full-access",
    );
    lab.harness.request().refuse_at_limit();

    let request = codex.request_with("Write both halves");
    assert_has(&request.news(), "first.txt");
    request.call("exec_command", json!({"cmd": "cp first.txt second.txt"}));
    codex.request().say(REPORT);

    let job = wait(desk, &id);
    assert_eq!(
        json!([job["state"], job["owner"]]),
        json!(["completed", "b@server"]),
        "{job}"
    );
    assert_eq!(job["changes"]["files"], json!(["first.txt", "second.txt"]));
    assert_eq!(
        job["usage"]["output_tokens"], 3,
        "one request to Claude Code's model, and two to Codex's"
    );
    assert!(cost(&job) > 0.0);
}

#[test]
#[ignore = "needs Claude Code, and root for a network namespace"]
fn claude_code_goes_on_in_the_same_session_after_a_limit() {
    let lab = Lab::new(&CLAUDE);
    let _worker = worker(&lab.laptop, "--name a --allow @desk --harness claude");
    let id = start(&lab.team.desk, "a --task 'Paint the fence'");
    lab.harness
        .request_with("Paint the fence")
        .refuse_at_limit();

    let request = lab.harness.request_with("it has been reset");
    assert_has(&request.input(), "Paint the fence");
    request.say(REPORT);
    assert_has(&outcome(&lab.team.desk, &id), "completed");
}

#[test]
#[ignore = "needs Codex, and root for a network namespace"]
fn codex_goes_on_in_the_same_session_after_a_limit() {
    let lab = Lab::new(&CODEX);
    let _worker = worker(&lab.laptop, "--name a --allow @desk --harness codex");
    let id = start(&lab.team.desk, "a --task 'Paint the fence'");

    let mut request = lab.harness.request_with("Paint the fence");
    while !request.news().contains("it has been reset") {
        request.refuse_at_limit();
        request = lab.harness.request();
    }
    assert_has(&request.input(), "Paint the fence");
    request.say(REPORT);
    assert_has(&outcome(&lab.team.desk, &id), "completed");
}

#[test]
#[ignore = "needs Claude Code, and root for a network namespace"]
fn claude_code_keeps_a_limit_on_cost_across_turns() {
    let lab = Lab::new(&CLAUDE);
    let desk = &lab.team.desk;
    let _worker = worker(&lab.laptop, "--name a --allow @desk --harness claude");
    let path = lab.laptop.write("notes.txt", "");
    let read = || (CLAUDE.read_file)(path.to_str().unwrap());

    let probe = start(desk, "a --task 'Find the price'");
    lab.harness.request().report_as_data(report());
    let price = cost(&wait(desk, &probe));

    let id = start(
        desk,
        &format!("a --task 'Paint the fence' --max-cost {}", 4.5 * price),
    );
    call(lab.harness.request(), read());
    lab.harness.request().report_as_data(report());
    wait(desk, &id);
    desk.json(&format!("job send {id} -m 'Go on'"));
    for _ in 0..3 {
        call(lab.harness.request(), read());
    }

    let job = wait(desk, &id);
    assert_has(&job["report"].to_string(), "and its limit is");
    assert!((cost(&job) / price - 5.0).abs() < 0.1, "{job}");
}

fn report() -> Value {
    json!({"status": "completed", "summary": "All done.", "blockers": [], "details": ""})
}

fn cost(job: &Value) -> f64 {
    job["usage"]["cost_usd"].as_f64().unwrap()
}

const REPORT: &str = "Status: completed\nSummary: All done.\nBlockers: none";
