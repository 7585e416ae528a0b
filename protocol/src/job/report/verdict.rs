//! What the value of a status means, such as `✅ Done` or `completed with errors`.
//!
//! A job must not complete by mistake. So a status is a success only if its first clause has no
//! word that is unknown, and no later clause tells of trouble.

use crate::markdown::words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Done,
    Failed,
    /// The work goes on, or has not begun. A later status may replace this one.
    Unfinished,
    /// The author needs an answer.
    Asks,
}

impl Verdict {
    /// Reads a status. It is `None` for a value that is no outcome, such as `200` or a template.
    pub(super) fn of(value: &str) -> Option<Self> {
        let (head, remark) = split_remark(value);
        let head_words = words(head);
        let has = |list: &[&str]| head_words.iter().any(|word| is_in(list, word));
        let has_bad_sign = value.contains(BAD_SIGNS);

        let offers_a_choice = has(&["or"]) || head.contains(['|', '/']);
        if offers_a_choice && has(SUCCESS) && (has(FAILURE) || has(UNFINISHED)) {
            return None;
        }

        if asks_for_something(head) {
            return Some(Self::Asks);
        }
        if has(SUCCESS) {
            if asks_for_something(remark) {
                return Some(Self::Asks);
            }

            let claim = without_denied_trouble(&head_words);
            let is_plain = claim.iter().all(|word| is_harmless(word)) && !value.contains("~~");
            let is_sure = is_plain && !has_bad_sign && !tells_of_trouble(remark);
            return Some(if is_sure { Self::Done } else { Self::Failed });
        }
        if has(FAILURE) || has(NEEDING) || has_bad_sign {
            return Some(Self::Failed);
        }
        if has(UNFINISHED) {
            return Some(Self::Unfinished);
        }

        let is_only_a_tick = words(value).is_empty() && value.contains(GOOD_SIGNS);
        is_only_a_tick.then_some(Self::Done)
    }
}

/// Splits a status into its first clause and the remark after it.
pub(super) fn split_remark(value: &str) -> (&str, &str) {
    let start = value.find(char::is_alphanumeric).unwrap_or(value.len());
    let ends = CLAUSE_ENDS
        .iter()
        .filter_map(|end| value[start..].find(end));

    match ends.min() {
        Some(end) => value.split_at(start + end),
        None => (value, ""),
    }
}

fn is_harmless(word: &str) -> bool {
    is_in(SUCCESS, word) || is_in(HARMLESS, word)
}

/// Whether a line that follows a success takes it back, as `❌ Deploy failed` does.
pub(super) fn is_bad_news(line: &str) -> bool {
    let text = line.trim().to_lowercase();
    line.contains(BAD_SIGNS) || ERROR_LABELS.iter().any(|label| text.starts_with(label))
}

/// Whether `text` names a failure that it does not also deny, as "no errors" does.
pub(super) fn names_failure(text: &str) -> bool {
    let counts_tests = words(text).iter().any(|word| word == "passed");

    for clause in text.split([',', ';', '.']) {
        // A denial covers the next two words, and goes on through "no errors or failures".
        let mut denied_words = 0_u8;
        for word in words(clause) {
            let is_trouble = is_in(FAILURE, &word) || is_in(UNFINISHED, &word);
            if is_trouble && denied_words == 0 && !(counts_tests && word == "skipped") {
                return true;
            }

            if is_trouble || is_in(DENIALS, &word) {
                denied_words = 2;
            } else {
                denied_words = denied_words.saturating_sub(1);
            }
        }
    }
    false
}

fn asks_for_something(text: &str) -> bool {
    let words = words(text);
    let has = |list: &[&str]| words.iter().any(|word| is_in(list, word));
    has(ASKING) && has(NEEDING) && !has(&["no"])
}

/// Drops an ending such as "without errors".
fn without_denied_trouble(words: &[String]) -> &[String] {
    match words {
        [claim @ .., denial, trouble]
            if is_in(&["no", "without"], denial) && is_in(TROUBLE_NOUNS, trouble) =>
        {
            claim
        }
        _ => words,
    }
}

/// Whether the remark after a success takes some of it back.
fn tells_of_trouble(remark: &str) -> bool {
    let has_reservation = words(remark).iter().any(|word| is_in(RESERVATIONS, word));
    has_reservation || remark.contains('?') || names_failure(remark) || counts_only_some(remark)
}

/// Whether a remark has a count such as "2 of 5" or "2/5".
fn counts_only_some(remark: &str) -> bool {
    let words = words(&remark.replace(" out of ", " of ").replace('/', " of "));
    words.array_windows::<3>().any(|[some, of, all]| {
        let is_fewer =
            matches!((some.parse::<u64>(), all.parse()), (Ok(some), Ok(all)) if some < all);
        of == "of" && is_fewer
    })
}

fn is_in(list: &[&str], word: &str) -> bool {
    list.contains(&word)
}

const CLAUSE_ENDS: &[&str] = &[" - ", " -- ", "—", "–", "(", ",", ";", ":", ".", "?"];
const GOOD_SIGNS: [char; 4] = ['✅', '✔', '✓', '🟢'];
const BAD_SIGNS: [char; 7] = ['❌', '✗', '✘', '🛑', '⛔', '🚫', '🔴'];

const ERROR_LABELS: &[&str] = &["error:", "fatal:", "api error"];
const TROUBLE_NOUNS: &[&str] = &[
    "blockers", "error", "errors", "failures", "issues", "problems",
];

const SUCCESS: &[&str] = &[
    "complete",
    "completed",
    "done",
    "finished",
    "fixed",
    "implemented",
    "ok",
    "pass",
    "passed",
    "passing",
    "resolved",
    "succeeded",
    "success",
    "successful",
    "successfully",
    "verified",
];
/// The words that can stand beside a success without taking anything from it.
const HARMLESS: &[&str] = &[
    "all",
    "and",
    "as",
    "for",
    "ready",
    "requested",
    "review",
    "tests",
    "x",
    "concerns",
    "fully",
    "implementation",
    "is",
    "job",
    "notes",
    "task",
    "tasks",
    "tested",
    "the",
    "warnings",
    "with",
    "work",
];
const FAILURE: &[&str] = &[
    "abandoned",
    "abort",
    "aborted",
    "blocked",
    "blocker",
    "broke",
    "broken",
    "canceled",
    "cancelled",
    "cannot",
    "crashed",
    "error",
    "errored",
    "errors",
    "fail",
    "failed",
    "failing",
    "fails",
    "failure",
    "failures",
    "incomplete",
    "not",
    "partial",
    "partially",
    "red",
    "skipped",
    "stopped",
    "stuck",
    "timed",
    "timeout",
    "unable",
    "unfinished",
    "unresolved",
    "unsuccessful",
];
const UNFINISHED: &[&str] = &[
    "paused", "pending", "progress", "running", "started", "todo", "wip", "working",
];
/// A word from each of these two lists makes a question, as in `NEEDS_CONTEXT` or `input required`.
const NEEDING: &[&str] = &[
    "awaiting",
    "need",
    "needed",
    "needs",
    "question",
    "questions",
    "required",
    "requires",
    "waiting",
];
const ASKING: &[&str] = &[
    "answer",
    "approval",
    "clarification",
    "confirmation",
    "context",
    "decision",
    "feedback",
    "guidance",
    "help",
    "human",
    "info",
    "information",
    "input",
    "question",
    "questions",
    "user",
];
/// The words with which a remark takes back some of a success.
const RESERVATIONS: &[&str] = &[
    "although", "but", "couldn", "didn", "doesn", "except", "half", "however", "mostly", "needs",
    "only", "still", "though", "untested",
];
const DENIALS: &[&str] = &[
    "0",
    "added",
    "fixed",
    "handled",
    "no",
    "previously",
    "resolved",
    "was",
    "without",
    "zero",
];
