//! Recognising an item that says there is nothing to list, such as `None at this time.`

use termlink_protocol::markdown::words;

/// Whether an item in a list of blockers or risks says that there is none, perhaps with a remark.
/// A remark that makes an exception or asks a question is an item after all.
pub fn says_none(item: &str) -> bool {
    let text = item.to_lowercase();
    if makes_exception(&text) {
        return false;
    }

    let text = text.trim_start_matches(|c: char| !c.is_alphanumeric());
    let before_dash = text.split(" -").next().unwrap_or_default();
    let first_clause = before_dash
        .split(['.', ',', ';', ':', '(', '—', '–'])
        .next();
    let words = words(first_clause.unwrap_or_default());
    let mut words = words
        .iter()
        .map(String::as_str)
        .skip_while(|word| BEFORE_NONE.contains(word));

    match words.next() {
        None => !text.contains(char::is_alphanumeric),
        Some(first) => NONE.contains(&first) && words.all(|word| AFTER_NONE.contains(&word)),
    }
}

fn makes_exception(text: &str) -> bool {
    let phrase = format!(" {} ", words(text).join(" "));
    let has_exception = EXCEPTIONS
        .iter()
        .any(|exception| phrase.contains(&format!(" {exception} ")));
    let contrast = CONTRASTS.iter().find_map(|word| phrase.split_once(word));

    let names_trouble = |rest: &str| TROUBLE.iter().any(|start| rest.contains(start));

    has_exception || text.contains('?') || contrast.is_some_and(|(_, rest)| names_trouble(rest))
}

const BEFORE_NONE: &[&str] = &["are", "currently", "have", "i", "is", "there", "we", "were"];

const NONE: &[&str] = &[
    "none", "no", "not", "nothing", "n", "na", "nil", "null", "0",
];

/// The words that can follow those without naming a blocker, unlike in "No key is set".
#[rustfmt::skip]
const AFTER_NONE: &[&str] = &[
    "a", "applicable", "at", "blocked", "blocker", "blockers", "blocking", "currently",
    "encountered", "far", "for", "found", "identified", "issues", "known", "left", "moment", "now",
    "open", "outstanding", "point", "present", "questions", "remain", "remaining", "report",
    "risks", "so", "stage", "the", "this", "time", "to", "yet",
];

const EXCEPTIONS: &[&str] = &[
    "clarification",
    "except",
    "apart from",
    "other than",
    "besides",
];

const CONTRASTS: &[&str] = &[" but ", " however ", " though ", " although "];

/// The parts of words by which a contrast names an item after all.
const TROUBLE: &[&str] = &[
    "block", "broke", "crash", "error", "fail", "missing", "must ", "need", "not ", "n t ",
    "pending", "still ", "stuck", "unable",
];
