use super::Summary;

#[test]
fn every_usual_layout_gives_the_same_summary() {
    let expected = Summary {
        recognised: true,
        focus: Some("the parser".to_owned()),
        next_steps: list(&["log: errors, all of them", "ship"]),
        risks: list(&["slow"]),
        source_session: Some("s-1".to_owned()),
        session_log: Some("/logs/s-1.jsonl".to_owned()),
        related_files: list(&["src/a.rs"]),
        ..Summary::default()
    };

    for note in [
        "# Risk model\n## 🎯 Current focus\nthe parser\n## Done\nx\n```\n## Risks\n```\n\
         ## Action items & next steps\n- [x] Lex\n- [ ] log: errors,\n  all of them\n### Later\n2. ship\n\
         ## Open questions for the next person\n* slow\n## Source session\n`s-1`\n\
         ## Session log\n/logs/s-1.jsonl\n## Related investigation files\n- `src/a.rs`",
        "**Continuation focus:** the parser\nmore prose\n- Source session ID: s-1\n\
         - Source session log: `/logs/s-1.jsonl`\n- Related files:\n  - src/a.rs\n- Owner: x\n\n\
         What to do next:\n1. log: errors, all of them\n2. ship\n**Other**\nx\nRisks: slow\n",
        "<current_state>\nthe parser\n</current_state>\n<work_remaining>\n- log: errors, all of them\n- ship\n\
         </work_remaining>\n<blockers>slow</blockers>\n<session_id>s-1</session_id>\n\
         <transcript>/logs/s-1.jsonl</transcript>\n<files>src/a.rs</files>",
        "| Field | Value |\n|---|---|\n| Goal | the parser |\n| Session | s-1 |\n| Log | /logs/s-1.jsonl |\n\
         ## Follow-ups\n### 1. log: errors, all of them\nSee the files.\n### 2. ship\n\
         ## Known issues\n<!-- one on each line -->\nslow\n\
         ## Key files\n| Path | Role |\n|:--|---|\n| `src/a.rs` | the parser |",
    ] {
        for saved in as_people_save_it(note) {
            let summary = format!("{:?}", Summary::of(&saved)).to_lowercase();
            assert_eq!(summary, format!("{expected:?}").to_lowercase(), "{saved}");
        }
    }
}

#[test]
fn underlined_headings_and_front_matter_are_read() {
    let summary =
        Summary::of("---\nstatus: in progress\nsession_id: s-1\n---\n\nTo do\n-----\n- Ship");
    assert_eq!(summary.focus, None);
    assert_eq!(summary.source_session.as_deref(), Some("s-1"));
    assert_eq!(summary.next_steps, ["Ship"]);
}

#[test]
fn only_the_newest_entry_of_a_running_log_counts() {
    for (new, old) in [
        ("# Handoff, 1 April", "# Handoff, 28 March"),
        ("## 2026-03-09T10:00Z", "## 2026-03-09T09:00Z"),
        ("## 2026-03-09 2:00 PM", "## 2026-03-09 9:00 AM"),
        ("## 03/02/2027", "## 12/01/2026 - fix 3 bugs"),
        ("### Session #10", "### Session #9"),
        ("## Current session", "## Previous session"),
    ] {
        let new = format!("{new}\nNext: ship\n");
        let old = format!("{old}\n**Next steps:** build\nRisks: old\n");

        for note in [format!("{new}{old}"), format!("{old}{new}")] {
            for saved in as_people_save_it(&note) {
                let summary = Summary::of(&saved);
                assert_eq!(
                    summary.next_steps.concat().to_lowercase(),
                    "ship",
                    "{saved}"
                );
                assert_eq!(summary.risks, [""; 0], "{saved}");
            }
        }
    }
}

#[test]
fn the_steps_of_the_whole_note_come_before_those_of_its_parts() {
    let note =
        "## Tasks\n### Login\n- **Next step:** see the task\n## Suggested first action\nFinish it.";
    assert_eq!(Summary::of(note).next_steps, ["Finish it."]);
}

#[test]
fn finished_items_are_left_out_with_what_is_nested_in_them() {
    let note = "## TODO\nIn this order:\n1. ~~Lex~~ done\n   - tokens\n2. ✅ Parse\n   - [ ] Errors\n\
                3. Test (done)\n4. Ship\n   - tag it\n5. Docs:\n   - the guide\n### Done\n- Plan";
    assert_eq!(
        Summary::of(note).next_steps,
        ["Errors", "Ship", "Docs: the guide"]
    );
}

#[test]
fn a_title_or_a_placeholder_is_no_session() {
    for line in [
        "**Session:** tidying up",
        "Session: 2026-03-09",
        "Session ID: unavailable",
        "Session ID: <id>",
    ] {
        assert_eq!(Summary::of(line).source_session, None, "{line}");
    }
    assert_eq!(
        Summary::of("## Session log\n- Fixed the lexer.").session_log,
        None
    );
}

#[test]
fn a_note_that_is_not_recognised_gives_its_outline_and_first_paragraph() {
    let note = "# Uploads\nThey now\nretry.\n\nMore.\n## What not to do\n- x\n## Resolved blockers\n- y\n## Risks\nNone.";
    let expected = Summary {
        outline: list(&["Uploads", "What not to do", "Resolved blockers", "Risks"]),
        first_paragraph: Some("They now\nretry.".to_owned()),
        ..Summary::default()
    };
    assert_eq!(Summary::of(note), expected);
}

#[test]
fn a_loosely_written_fence_hides_only_its_own_code() {
    for code in [
        "1. Run:\n   ```\n## Risks\n- code\n   ```",
        "<details>\n```\n## Risks\n- code\n```\n</details>",
    ] {
        let summary = Summary::of(&format!("{code}\n## Risks\n- Slow"));
        assert_eq!(summary.risks, ["Slow"], "{code}");
    }
}

#[test]
fn a_step_or_a_risk_is_found_among_words_that_could_mislead() {
    for note in [
        "## Next.js changes\n- Done it\n## What's left\n- Ship\n## Blockers\n### 1. No key",
        "## Next steps (due 2026-03-12)\n### Purchase history page\n- Ship\n\
         ## Risks from the previous session\n- No key\n## Decisions (2026-03-14)\n- x",
        "## Where to pick up\nShip\n## Still to be resolved\nNo key",
        "```markdown\n## Next\n- Ship\n## Risks\n- No key\n```",
        "NEXT STEPS\n- Ship\n\nBLOCKERS\n- No key",
    ] {
        let summary = Summary::of(note);
        assert_eq!(summary.next_steps, ["Ship"], "{note}");
        assert_eq!(summary.risks, ["No key"], "{note}");
    }

    let summary =
        Summary::of("## Next\n1. Run:\n```\nmake\n```\n## Blockers\n- None, except the key");
    assert_eq!(summary.next_steps, ["Run: `make`"]);
    assert_eq!(summary.risks, ["None, except the key"]);
}

#[test]
fn the_tasks_under_next_steps_count_and_the_reasons_do_not() {
    let note = "## Next steps\n### Why a queue?\n- It is fair\n### Tasks\n- Ship\n### Later\n- Tag";
    assert_eq!(Summary::of(note).next_steps, ["Ship", "Tag"]);
}

#[test]
fn a_required_action_is_a_step() {
    assert_eq!(
        Summary::of("## Action required\n- Ship").next_steps,
        ["Ship"]
    );
}

#[test]
fn a_section_outweighs_the_front_matter() {
    let note = "---\ntask: 3\ngoal: uploads\n---\n<current_state>\nThe parser is half done\n</current_state>";
    assert_eq!(
        Summary::of(note).focus.as_deref(),
        Some("The parser is half done")
    );
}

#[test]
fn a_label_that_denies_a_risk_is_no_risk() {
    let note = "## Quality\n**Zero warnings**: clippy is clean\n## Risks\n- Slow";
    assert_eq!(Summary::of(note).risks, ["Slow"]);
}

fn list(items: &[&str]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn as_people_save_it(note: &str) -> [String; 4] {
    [
        note.to_owned(),
        format!("\u{feff}{}\r\n", note.replace('\n', "\r\n")),
        format!("\n# Uploads\n\n{}\n\n", note.replace('\n', "\n\n")).replace("# Risk model", ""),
        note.to_uppercase(),
    ]
}
