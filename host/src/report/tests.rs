use termlink_client::job::{Report, State, Status};

#[test]
fn a_success_is_read_in_every_usual_layout() {
    for text in [
        "Status: DONE\nSummary: Fixed it.\nBlockers: none",
        "Status: blocked\nSummary: early\nBlockers: x\nlog…\nstatus: Completed\nSummary: Fixed it.\nBlockers: None.",
        "## Summary\nFixed it.\n## Status\n\n✅ **completed**\n## Blockers\n- none",
        "## ✅ Status\nsuccess\n## 📝 Summary of changes\nFixed it.",
        "## 1. Summary\nFixed it.\n## 2. Changes\nx\n## 3. Final status: Task complete",
        "```\n**Status:** completed\n**Summary:** Fixed it.\n```",
        "`Status:` completed\n`Summary:` Fixed it.\n`Blockers:` N/A",
        "> ✅ **Status:** finished\n> **Summary:** Fixed it.",
        "**Status** - done\n**Summary** - Fixed it.\n**Blockers** - No known blockers.",
        "Status\n------\nPASSED\n\nSummary\n-------\nFixed it.",
        "| Field | Value |\n|---|---|\n| **Status** | ✅ |\n| Summary | Fixed it. |",
        "<status>done</status>\n<summary>\nFixed it.\n</summary>",
        "```json\n{\n  \"status\": \"success\",\n  \"summary\": \"Fixed it.\",\n  \"blockers\": []\n}\n```",
        "Result: PASS\nSummary: Fixed it.",
        "## Status\n**Completed without errors**\n## Summary\nFixed it.\n## Blockers\nThere are no blockers.",
        "## Status\n- [ ] Blocked\n- [x] Complete and ready for review\n## Summary\nFixed it.",
        "Status: Done (42 passed, 0 failed, 2 skipped)\nSummary: Fixed it.\nBlockers: None\ntokens used: 12",
        "Status: ✅ All tests passing\nSummary: Fixed it.\nBlockers: None; the exception is now handled.",
        "Status: DONE — Fixed it.",
        "- **Status:** DONE_WITH_CONCERNS\nFixed it.",
        "Fixed it.\n\n<promise>COMPLETE</promise>",
        "Status: in progress\n## Changes\nx\nStatus: complete (0 failed, no errors)\nSummary: Fixed it.",
        "## Attempt 1\nStatus: failed\n## Final report\nStatus: done\nSummary: Fixed it.",
        "Status: done\nSummary: Fixed it.\n### Lexer\nStatus: done\nSummary: The lexer.",
    ] {
        for saved in as_people_save_it(text) {
            let report = read(&saved);
            assert_eq!(report.state(), State::Completed, "{saved}");
            assert_eq!(report.summary.to_lowercase(), "fixed it.", "{saved}");
        }
    }
}

#[test]
fn a_doubtful_status_fails_the_job_and_keeps_the_reason() {
    for status in [
        "failed",
        "❌ Complete failure",
        "not completed",
        "partially_completed",
        "Mostly done",
        "completed with errors",
        "Done, but the tests fail",
        "complete (2 tests failing)",
        "Completed the first half",
        "done?",
        "Completed: 2 of 5 tasks",
        "Completed without tests",
        "Completed, no deploy because it failed",
        "Done (build was failing and is broken again)",
        "~~completed~~",
        "success: false",
        "⚠️ PARTIAL",
        "in progress",
    ] {
        for rest in [
            "Summary: s\nBlockers: no linker",
            "Summary: no linker",
            "no linker",
        ] {
            for saved in as_people_save_it(&format!("Status: {status}\n{rest}")) {
                let report = read(&saved);
                assert_eq!(report.state(), State::Failed, "{saved}");
                assert!(
                    report.blockers[0].to_lowercase().contains("no linker"),
                    "{saved}"
                );
            }
        }
    }
}

#[test]
fn no_later_or_earlier_success_hides_a_blocker() {
    for text in [
        "Status: completed\nSummary: s\nBlockers: No key is set",
        "Status: completed\nSummary: s\nBlockers: none, except that no key is set",
        "Status: completed\nSummary: s\nBlockers: none\n## Blockers\n- no key",
        "## Blockers\n- no key\n## Changes\nx\n## Status\ndone",
        "Status: blocked\nSummary: s\nBlockers:\n- no key\n\n### Lexer\nStatus: completed\nSummary: x",
        "Status: blocked\nBlockers: no key\n\nSubtask 2\nStatus: completed\nBlockers: none",
        "### Task 1\nStatus: pending\nno key\n### Task 2\nStatus: done",
        "Status: done\nSummary: s\n### Deploy\nStatus: failed\nno key",
        "{\"status\": \"done\", \"summary\": \"s\", \"errors\": [\"no key\"]}",
        "Tried twice.\nBLOCKED: no key",
        "Status: blocked\nSummary: s\nBlockers: no key\n\nUnit tests:\nStatus: passed\nSummary: 4 ran",
        "Status: failed\nSummary: s\nBlockers: no key\n## Test report\nStatus: passed",
        "Status: failed\nSummary: s\nBlockers: no key\nlog\nStatus: passed",
        "Status: done\nSummary: s\n**Blockers:**\n\n**No key**: it is not set",
        "Status: done\nSummary: s\n## Blockers encountered\n- no key",
        "Status: done\nSummary: s\n**Blocked:** no key",
        "Status: done\nSummary: s\n- Blockers: no key",
        "Status: done\nSummary: s\n  Blockers: no key",
        "Status: done\nSummary: s\nBlockers: None, but the tests fail with no key.",
        "Status: done\nSummary: s\nBlockers:\n- No-op deploy: no key",
        "## Blockers\n- no key\n## Status\nCompleted\n## Summary\ns\nBlockers: none",
        "## Status\n**Blocked**\nno key",
        "## Status\n✅ Completed\n❌ Deploy failed: no key",
        "Status: SUCCESS\nNow editing files...\nError: no key",
    ] {
        let report = read(text);
        assert_eq!(report.state(), State::Failed, "{text}");
        assert!(
            report.blockers[0].to_lowercase().contains("no key"),
            "{text}"
        );
    }
}

#[test]
fn a_question_asks_for_input_wherever_it_stands() {
    for text in [
        "## Status: NEEDS_CONTEXT\nWhich region?",
        "Status: waiting for input\nSummary: s\nBlockers: Which region?",
        "Status: blocked\nSummary: s\nBlockers:\n1. no key\n2. **CLARIFICATION_NEEDED:** Which region?",
        "Status: blocked\nSummary: s\nBlockers: Which region?",
        "Status: completed\nSummary: s\nBlockers:\n- CLARIFICATION_NEEDED: Which region?",
        "Status: completed\nSummary: Half. CLARIFICATION_NEEDED: Which region?",
        "Status: completed\nSummary: s\nBlockers: none\n\nCLARIFICATION_NEEDED: Which region?",
        "## STATUS: BLOCKED\n## Done\n- x\n## Open questions\n- Which region?",
        "{\"status\": \"needs_clarification\", \"question\": \"Which region?\"}",
        "Status: blocked\nSummary: s\nBlockers: Which region? Both work.",
        "Status: Done (waiting for your approval)\nWhich region?",
        "Status: done\nSummary: s\n## Decision needed\nWhich region?",
        "I stopped here.\n\nCLARIFICATION_NEEDED: Which region?",
        "Status: done\nSummary: s\n## Unresolved questions\n- Which region?",
        "Status: changes requested\nSummary: s\nQuestions: Which region?",
    ] {
        let report = read(text);
        assert_eq!(report.state(), State::InputRequired, "{text}");
        assert!(report.blockers.concat().contains("Which region?"), "{text}");
    }
}

#[test]
fn a_log_or_a_template_is_no_report() {
    for text in [
        "done",
        "Status: 200 OK",
        "status: ok",
        "Build status: passed",
        "Result: success",
        "// status: done",
        "```yaml\nstatus: completed\n```",
        "{\"status\": \"completed\", \"conclusion\": \"failure\"}",
        "Status: completed or blocked\nSummary: x",
        "Status: DONE | BLOCKED | NEEDS_CONTEXT\nSummary: x",
    ] {
        let reading = super::read(text).ok();
        assert!(
            !reading.is_some_and(
                |reading| reading.is_whole || reading.report.state() == State::Completed
            ),
            "{text}"
        );
    }
    assert!(!super::read("Status: done").unwrap().is_whole);
}

#[test]
fn what_a_report_quotes_is_not_the_report() {
    for quoted in [
        "```yaml\nstatus: completed\nsummary: x\n```",
        "Steps:\n- A\n  - Status: completed\n  - Summary: x",
        "- Status: completed",
        "````md\n```\nStatus: completed\nSummary: x\n```\n````",
        "<output>\n```\nStatus: completed\nSummary: x\n```\n</output>",
    ] {
        let report = read(&format!(
            "Status: blocked\nSummary: s\nBlockers:\n- CI is red\n{quoted}"
        ));
        assert_eq!(report.status, Status::Blocked, "{quoted}");
        assert_eq!(report.blockers[0], "CI is red", "{quoted}");
    }
}

#[test]
fn remarks_and_other_sections_are_kept() {
    let report = read(
        "\x1b[32mStatus: Complete\x1b[0m (was blocked)\n## Summary\n### Changes\nx\n\
         ## Blockers\nNone, though the cache is cold.\n\nAnything else?\n## Files\na.rs",
    );

    assert_eq!(report.status, Status::Completed);
    assert_eq!(report.summary, "### Changes\nx");
    assert_eq!(
        report.details,
        "(was blocked)\nNone, though the cache is cold.\nAnything else?\n## Files\na.rs"
    );
}

#[test]
fn a_long_log_after_a_report_is_cut() {
    let log = "a line of the log\n".repeat(20_000);
    let report = read(&format!("Status: done\nSummary: s\n## Log\n{log}"));
    assert!(report.details.starts_with("## Log\na line"));
}

#[test]
fn a_later_status_counts_even_if_it_is_not_valid_markdown() {
    for status in [
        "#Status\nblocked",
        "**Status:**blocked",
        "## Next\n• Status: blocked",
        "\u{feff}Status: blocked",
        "\x1bStatus: blocked",
        "````\n```\nStatus: blocked\nSummary: s\nBlockers: x\n```\n````",
    ] {
        let text = format!("Status: completed\nSummary: s\n{status}\nSummary: s\nBlockers: x");
        assert_eq!(read(&text).status, Status::Blocked, "{status}");
    }
}

#[test]
fn an_unknown_status_is_not_outweighed_by_that_of_a_check() {
    let text = "Status: changes requested\n### Lint\nStatus: passed\nSummary: clean";

    assert!(
        super::read(text)
            .unwrap_err()
            .message
            .contains("changes requested")
    );
}

#[test]
fn a_success_with_something_against_it_is_in_doubt() {
    for (text, line) in [
        (
            "Status: done\nSummary: s\nTests: FAILED (3 of 12)",
            "Tests: FAILED (3 of 12)",
        ),
        (
            "Status: done\nSummary: s\nBlockers: none\nTests: FAILED",
            "Tests: FAILED",
        ),
        (
            "Status: done\nSummary: s\n## Self-check: FAILED",
            "## Self-check: FAILED",
        ),
        (
            "## Self-check: FAILED\n## Status\ndone",
            "## Self-check: FAILED",
        ),
        (
            "Status: done\nSummary: s\n## Checks\n| lint | ❌ | 2 s |",
            "| lint | ❌ | 2 s |",
        ),
        (
            "Status: done\nSummary: 9 passed, 3 failed",
            "9 passed, 3 failed",
        ),
        (
            "Status: done\nSummary: I could not deploy it.",
            "I could not deploy it.",
        ),
        (
            "Status: done\nSummary: s\n## Not done\n- the upload",
            "- the upload",
        ),
        (
            "Status: done\nbut the upload is still broken\nSummary: s",
            "but the upload is still broken",
        ),
        ("Status: done, but slow\nSummary: s", "done, but slow"),
    ] {
        let reading = super::read(text).unwrap();
        assert_eq!(reading.doubt.as_deref(), Some(line), "{text}");
        assert_eq!(reading.report.state(), State::Failed, "{text}");
    }
}

#[test]
fn a_check_with_a_bad_outcome_leaves_doubt() {
    for check in [
        "## Verification\nFAILED",
        "Result: FAILURE",
        "Typecheck — FAILED",
        "Tests: did not pass",
        "Unit tests: timed out",
        "Tests: 9/12 passed",
        "Lint: errors (4)",
        "- **CI:** red",
    ] {
        let reading = super::read(&format!("Status: done\nSummary: s\n{check}")).unwrap();
        assert_eq!(reading.report.state(), State::Failed, "{check}");
    }
}

#[test]
fn the_subject_of_the_work_and_a_mended_failure_leave_no_doubt() {
    for text in [
        "Status: Complete. Added error handling for a timeout.",
        "Status: done (read-only review)",
        "## Status\nImplemented the retry.",
        "## Status: complete\nIt touches only `src/`.",
        "# Summary: Uploads\n## Plan\n- Status: Complete",
        "Status: done\nSummary: The new test failed before the change and passes after it.",
        "Status: done\nSummary: s\nTests: 12/12 passed\nLint: 0 errors\n0 failed",
        "Status: done\nSummary: s\nTests: 9/12 passed, 3 skipped",
        "Status: done\nSummary: s\n### Before\nCI: red\n### After\nCI: green",
        "Status: done\nSummary: Fixed lint errors\n- No lint errors\n## Verification\n0 tests failed",
        "Status: done\nSummary: s\nBefore: tests failed\nBaseline CI: red\nAfter: 12 passed",
        "Status: done\nSummary: s\nThe new states are:\n- pending\n- failed",
        "Status: done\nSummary: s\n### Build errors\nNone are left.",
        "Status: done\nSummary: s\n### RED\nTests: FAILED\n### GREEN\nTests: 4 passed, 0 failed",
    ] {
        assert_eq!(read(text).state(), State::Completed, "{text}");
    }
}

#[test]
fn data_is_taken_at_its_word() {
    let summary = "Lint: FAILED is now printed in red";
    let data = serde_json::json!({"status": "completed", "summary": summary, "blockers": ["None"], "details": ""});

    assert_eq!(
        read(&data.to_string()),
        Report::new(Status::Completed, summary, Vec::new(), "").unwrap()
    );
}

#[track_caller]
fn read(text: &str) -> Report {
    match super::read(text) {
        Ok(reading) => reading.report,
        Err(error) => panic!("{error}:\n{text}"),
    }
}

fn as_people_save_it(text: &str) -> Vec<String> {
    let mut forms = vec![
        text.to_owned(),
        format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")),
        format!("# Job report\n\n{}\n\n", text.replace('\n', "\n\n")),
    ];
    // The keys of JSON are data, and keep their letter case.
    if !text.contains('{') {
        forms.push(text.to_uppercase());
    }
    forms
}
