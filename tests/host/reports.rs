//! What a worker makes of a program's report, or of the lack of one.

use crate::support::jobs::{outcome, start, wait, worker};
use crate::support::{Team, assert_has};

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
