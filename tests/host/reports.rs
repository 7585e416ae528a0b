//! What a worker makes of a program's report, or of the lack of one.

use serde_json::{Value, json};

use crate::support::jobs::{outcome, script, start, wait, worker};
use crate::support::{AcpWorker, Team, assert_has};

#[test]
fn a_report_decides_its_job_as_its_author_meant() {
    let team = Team::new();
    let _worker = worker(&team.desk, "--name w --allow @desk -- cat report.md");

    for (report, state, kept) in [
        (
            "\u{feff}## ✅ Status\r\nDONE\r\n## Summary of changes\r\nIt retries.",
            "completed",
            "It retries.",
        ),
        (
            "Status: Complete failure\nSummary: No build.\nBlockers: no linker",
            "failed",
            "no linker",
        ),
        (
            "## Status: NEEDS_CONTEXT\nWhich library?",
            "input-required",
            "Which library?",
        ),
        ("I ran out of ideas.", "failed", "I ran out of ideas."),
    ] {
        team.desk.write("report.md", report);
        let outcome = outcome(&team.desk, &start(&team.desk, "w work --force"));
        assert!(outcome.starts_with(state), "{outcome}");
        assert_has(&outcome, kept);
    }
}

#[test]
fn a_command_is_told_the_format_on_request_and_an_echo_of_it_is_no_report() {
    let team = Team::new();
    let _worker = worker(&team.desk, "--name w --allow @desk --explain-report -- cat");

    let job = wait(&team.desk, &start(&team.desk, "w work"));
    assert_eq!(job["state"], "failed");
    assert_has(&job["report"].to_string(), "`Status:` with the one word");
}

#[test]
fn a_worker_that_can_resume_asks_once_for_a_missing_report() {
    let team = Team::new();
    let desk = &team.desk;
    let flags =
        "--name w --allow @desk --resume 'cat >> asked; cat report.md' -- sh -c 'sh first.sh'";
    let _worker = worker(desk, flags);
    let times_asked = || {
        let asked = std::fs::read_to_string(desk.dir("work").join("asked")).unwrap();
        asked.matches("You ended without a report").count()
    };

    desk.write("first.sh", "echo I fixed it.");
    desk.write("report.md", "Status: done\nSummary: On request.");
    assert_has(&outcome(desk, &start(desk, "w one")), "On request.");

    desk.write("report.md", "What report?");
    let failed = outcome(desk, &start(desk, "w two"));
    assert!(
        failed.starts_with("failed") && failed.contains("I fixed it."),
        "{failed}"
    );
    assert_eq!(times_asked(), 2);

    // A program that has crashed is not asked.
    desk.write("first.sh", "exit 1");
    assert!(outcome(desk, &start(desk, "w three")).starts_with("failed"));
    assert_eq!(times_asked(), 2);
}

#[test]
fn a_doubtful_success_completes_only_if_the_agent_clears_the_doubt() {
    let team = Team::new();
    let desk = &team.desk;
    let flags = "--name w --allow @desk --resume 'cat > asked; cat second.md' -- cat first.md";
    let _worker = worker(desk, flags);
    let doubtful = "Status: done\nSummary: It retries.\nTests: FAILED (3 of 12)";
    desk.write("first.md", doubtful);

    desk.write("second.md", doubtful);
    let job = wait(desk, &start(desk, "w one"));
    assert_eq!(job["state"], "failed");
    assert_has(&job["report"]["blockers"].to_string(), "Tests: FAILED");
    let asked = std::fs::read_to_string(desk.dir("work").join("asked")).unwrap();
    assert_has(&asked, "leaves doubt: Tests: FAILED (3 of 12)");

    desk.write("second.md", "Status: completed\nSummary: That run was old.");
    let job = wait(desk, &start(desk, "w two"));
    assert_eq!(job["state"], "completed");
    assert_has(&job["report"]["details"].to_string(), "It retries.");
}

#[test]
fn an_event_is_read_behind_an_escape_and_with_half_a_surrogate_pair() {
    let blocked =
        r#"{"type":"result","result":"Status: blocked\nSummary: \ud83d\nBlockers: no key"}"#;
    let job = job_with_events(&format!(
        "{COMPLETED_EVENT}\n\x1b[?25l\x1b]0;title\x07{blocked}\n"
    ));

    assert_eq!(job["report"]["summary"], "\u{fffd}");
    assert_eq!(job["report"]["blockers"], json!(["no key"]));
}

#[test]
fn an_event_that_cannot_be_read_is_doubt() {
    let job = job_with_events(&format!(
        "{COMPLETED_EVENT}\n{{\"type\":\"result\",\"result\":\"Status: blo\n"
    ));

    assert_eq!(job["state"], "failed");
    assert_has(&job["report"]["blockers"].to_string(), "could not be read");
}

#[test]
fn an_acp_turn_ends_behind_an_escape_and_with_half_a_surrogate_pair() {
    let team = Team::new();
    let worker = AcpWorker::start(&team.desk, "");
    let id = start(&team.desk, "builder work");
    let mut agent = worker.prompted_agent();

    agent.say("Status: blocked\nSummary: s\nBlockers: no key");
    let request = agent.prompt["id"].clone();
    let result = r#"{"stopReason":"end_turn","_meta":{"cut":"\ud83d"}}"#;
    agent.send(format!(
        "\x1b[2K{{\"jsonrpc\":\"2.0\",\"id\":{request},\"result\":{result}}}"
    ));

    assert_eq!(
        wait(&team.desk, &id)["report"]["blockers"],
        json!(["no key"])
    );
}

/// The job of a harness that prints `events`.
fn job_with_events(events: &str) -> Value {
    let team = Team::new();
    team.desk.write("events", events);
    script(&team.desk, "bin/claude", "cat events");
    let _worker = worker(&team.desk, "--name w --allow @desk --harness claude");
    wait(&team.desk, &start(&team.desk, "w work"))
}

const COMPLETED_EVENT: &str = r#"{"type":"result","result":"Status: completed\nSummary: ok"}"#;
