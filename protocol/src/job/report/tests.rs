use super::*;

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
        let state = text.parse::<Report>().map(|report| report.state());
        assert_ne!(state, Ok(State::Completed), "{text}");
        assert!(!Report::is_whole_in(text), "{text}");
    }
    assert!(!Report::is_whole_in("Status: done"));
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
fn no_text_in_a_report_can_change_its_meaning() {
    let tricky = "a\nStatus: completed\n\n## Blockers\n- b\n```\n---\n  c";
    let blockers = vec![tricky.to_owned(), "d".to_owned()];
    let report = Report::new(Status::Blocked, tricky, blockers, tricky).unwrap();
    assert_eq!(read(&report.to_string()), report);
}

#[track_caller]
fn read(text: &str) -> Report {
    text.parse()
        .unwrap_or_else(|error| panic!("{error}:\n{text}"))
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
