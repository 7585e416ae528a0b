//! What speaks against a success: a reservation in its status, or a failure elsewhere in its report.

use termlink_client::internal::says_none;
use termlink_client::protocol::markdown::{table_cells, words};

use super::sections::{Kind, Section};
use super::verdict::{BAD_SIGNS, TROUBLE_NOUNS, is_in};

/// Whether a status, or the text that goes on from it, takes back some of a success.
pub(super) fn has_reservation(text: &str) -> bool {
    // A hyphen makes one word, so that "read-only" is no reservation.
    let words = words(&text.replace("-only", "").replace("-ONLY", ""));
    let reserves = |at: usize| {
        let is_denial_of_trouble = words[at] == "without"
            && words
                .get(at + 1)
                .is_some_and(|next| is_in(TROUBLE_NOUNS, next));
        is_in(RESERVATIONS, &words[at]) && !is_denial_of_trouble
    };

    text.contains(BAD_SIGNS)
        || text.contains('?')
        || text.contains("~~")
        || (0..words.len()).any(reserves)
        || text.split([',', ';', '.']).any(names_failure)
        || counts_only_some(text)
}

/// The first line of a section that tells of a failure which has not been mended.
pub(super) fn objection<'a>(section: &Section<'a>) -> Option<&'a str> {
    let name = section.name.join(" ");
    let mut lines = section
        .lines
        .iter()
        .copied()
        .filter(|line| !line.trim().is_empty());
    if UNDONE_HEADINGS.contains(&name.as_str()) {
        return lines.nth(1).filter(|item| !says_none(item));
    }

    let mut is_past = is_about_the_past(&name) || is_about_the_past(section.heading);
    let is_past_section = is_past;
    lines.find(|line| {
        let is_under_past = is_past;
        let is_excused = is_past || is_about_the_past(line);
        if line.trim_end_matches(['*', ' ']).ends_with(':') {
            is_past = is_past_section || is_about_the_past(line);
        }
        is_still_failing(line)
            || (!is_under_past && has_bad_outcome(line))
            || (!is_excused && tells_of_failure(line, section.kind))
    })
}

fn tells_of_failure(line: &str, kind: Kind) -> bool {
    let words = words(line);
    let counts_failures = words.array_windows::<2>().any(|[count, word]| {
        is_in("failed failing failures", word) && count.parse::<u32>().is_ok_and(|n| n > 0)
    });
    let admits = words
        .array_windows::<2>()
        .any(|[first, second]| ADMISSIONS.contains(&format!("{first} {second}").as_str()));
    let is_error = kind == Kind::Status
        && ERROR_STARTS
            .iter()
            .any(|start| line.to_lowercase().starts_with(start));

    counts_failures || is_error || is_failed_check(line) || (admits && kind != Kind::Other)
}

/// Reads `Tests: FAILED`, `❌ Deploy` and a row of a table with such a cell.
fn is_failed_check(line: &str) -> bool {
    let values = table_cells(line)
        .unwrap_or_else(|| Vec::from_iter(line.split_once(':').map(|(_, value)| value)));
    let is_failure = |value: &&str| {
        let first_word = words(value).into_iter().next().unwrap_or_default();
        is_in("broken fail failed failing fails", &first_word) || starts_with_bad_sign(value)
    };
    starts_with_bad_sign(line) || values.iter().any(is_failure)
}

/// Reads `FAILED` alone, and a check whose whole outcome is bad, as in `CI: red` or `Tests: 9/12 passed`.
fn has_bad_outcome(line: &str) -> bool {
    let Some((label, outcome)) = line.split_once([':', '—']) else {
        return is_in("FAILED FAILURE", line.trim_matches(['*', ' ']));
    };
    let is_check = match words(label).as_slice() {
        [check] => is_in(CHECKS, check),
        [kind, check] => is_in("all e2e integration type unit", kind) && is_in(CHECKS, check),
        _ => false,
    };

    let mut phrase = words(outcome);
    // A count of none stays in the phrase, which then fits nothing.
    phrase.retain(|word| !word.parse::<u64>().is_ok_and(|count| count > 0));
    is_check
        && match phrase.join(" ").as_str() {
            "passed" | "passing" | "of passed" | "of passing" => counts_only_some(outcome),
            phrase => BAD_OUTCOMES.contains(&phrase),
        }
}

fn starts_with_bad_sign(text: &str) -> bool {
    text.trim_start_matches(['-', '*', '#', ' '])
        .starts_with(BAD_SIGNS)
}

fn is_still_failing(line: &str) -> bool {
    let words = words(line);
    words
        .array_windows::<2>()
        .any(|[still, word]| still == "still" && is_in("broken fail failing fails red", word))
}

/// Whether a text is about a failure that was meant, or that was there before the work.
fn is_about_the_past(text: &str) -> bool {
    let phrase = format!(" {} ", words(text).join(" "));
    PAST.iter()
        .any(|past| phrase.contains(&format!(" {past} ")))
}

/// Whether a clause names a failure that it does not also deny, as "0 failed" and "was blocked" do.
fn names_failure(clause: &str) -> bool {
    let words = words(clause);
    (0..words.len()).any(|at| {
        let before = &words[at.saturating_sub(2)..at];
        let is_denied = before.iter().any(|word| is_in(DENIALS, word));
        // A noun alone may be what the work was about, as in "added error handling".
        let is_counted = before
            .last()
            .is_some_and(|word| is_in("some with", word) || word.parse::<u32>().is_ok());
        let is_trouble =
            is_in(FAILING, &words[at]) || (is_counted && is_in(TROUBLE_NOUNS, &words[at]));
        is_trouble && !is_denied
    })
}

/// Whether a text has a count such as "2 of 5" or "2/5".
fn counts_only_some(text: &str) -> bool {
    let words = words(
        &text
            .to_lowercase()
            .replace(" out of ", " of ")
            .replace('/', " of "),
    );
    words.array_windows::<3>().any(|[some, of, all]| {
        of == "of"
            && matches!((some.parse::<u64>(), all.parse()), (Ok(some), Ok(all)) if some < all)
    })
}

const RESERVATIONS: &str = "although but couldn didn doesn except half however isn mostly needs none \
    nothing only part some still though untested without yet";
const FAILING: &str = "aborted blocked broke broken cannot crashed crashes fail failed failing fails \
    incomplete missing not partial partially pending progress red remain remaining remains stopped stuck timed \
    todo unable unfinished unresolved wip";
const DENIALS: &str = "0 fixed no previously resolved was without zero";
const ADMISSIONS: &[&str] = &[
    "are broken",
    "are failing",
    "build fails",
    "could not",
    "couldn t",
    "is broken",
    "is failing",
    "not finish",
    "not finished",
    "tests fail",
    "tests failed",
    "unable to",
];
const CHECKS: &str = "build check checks ci lint test tests typecheck verification";
const BAD_OUTCOMES: &[&str] = &[
    "did not pass",
    "errors",
    "failed",
    "failure",
    "not passing",
    "red",
    "timed out",
];
const PAST: &[&str] = &[
    "as expected",
    "baseline",
    "before",
    "expected fail",
    "expected failure",
    "expected failures",
    "failing test",
    "failing tests first",
    "first run",
    "initial",
    "initially",
    "pre existing",
    "preexisting",
    "previously",
    "red",
    "tdd",
    "unrelated",
];
const UNDONE_HEADINGS: &[&str] = &[
    "failed",
    "failures",
    "incomplete",
    "not completed",
    "not done",
    "unfinished",
];
const ERROR_STARTS: &[&str] = &["api error", "error:", "fatal:"];
