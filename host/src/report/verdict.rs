//! What the value of a status means, such as `✅ Done` or `completed with errors`.

use termlink_client::protocol::markdown::words;

use super::doubt::has_reservation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Done,
    /// A success with a reservation, or with words whose meaning is not known.
    Doubtful,
    Failed,
    /// The work goes on, or has not begun. A later status may replace this one.
    Unfinished,
    /// The author needs an answer.
    Asks,
    Unknown,
    /// No outcome at all, such as `200 OK`, or the choices of a template.
    Data,
}

impl Verdict {
    pub(super) fn of(value: &str) -> Self {
        let (head, remark) = split_remark(value);
        let words = words(head);
        let has = |list| words.iter().any(|word| is_in(list, word));
        let starts_with = |list| words.first().is_some_and(|word| is_in(list, word));

        let offers_a_choice = has("or") || head.contains(['|', '/']);
        let is_code = words
            .first()
            .is_some_and(|word| word.parse::<u16>().is_ok_and(|n| n > 100));
        if is_code || (offers_a_choice && has(SUCCESS) && (has(FAILURE) || has(UNFINISHED))) {
            return Self::Data;
        }
        if asks_for_something(head) || (has(SUCCESS) && asks_for_something(remark)) {
            return Self::Asks;
        }

        let is_only_a_tick = words.is_empty() && value.contains(GOOD_SIGNS);
        if has(SUCCESS) && !starts_with(FAILURE) || is_only_a_tick {
            let is_harmless = |word: &String| is_in(SUCCESS, word) || is_in(HARMLESS, word);
            let is_plain = without_denied_trouble(&words).iter().all(is_harmless)
                || starts_with("implemented fixed");
            let is_denied = remark
                .trim_matches([':', ' '])
                .eq_ignore_ascii_case("false");
            return if is_plain && !is_denied && !has_reservation(value) {
                Self::Done
            } else {
                Self::Doubtful
            };
        }

        if has(FAILURE) || has(NEEDING) || value.contains(BAD_SIGNS) {
            Self::Failed
        } else if has(UNFINISHED) {
            Self::Unfinished
        } else {
            Self::Unknown
        }
    }
}

/// Splits a status into its first clause and the remark after it.
pub(super) fn split_remark(value: &str) -> (&str, &str) {
    let start = value.find(char::is_alphanumeric).unwrap_or(value.len());
    let ends = CLAUSE_ENDS
        .iter()
        .filter_map(|end| value[start..].find(end));
    value.split_at(ends.min().map_or(value.len(), |end| start + end))
}

/// Whether `word` is one of those in `list`, which has spaces between them.
pub(super) fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn asks_for_something(text: &str) -> bool {
    let words = words(text);
    let has = |list| words.iter().any(|word| is_in(list, word));
    has(ASKING) && has(NEEDING) && !has("no")
}

/// Drops an ending such as "without errors".
fn without_denied_trouble(words: &[String]) -> &[String] {
    match words {
        [claim @ .., denial, noun] if is_in("no without", denial) && is_in(TROUBLE_NOUNS, noun) => {
            claim
        }
        _ => words,
    }
}

const CLAUSE_ENDS: &[&str] = &[" - ", " -- ", "—", "–", "(", ",", ";", ":", ".", "?"];
const GOOD_SIGNS: [char; 4] = ['✅', '✔', '✓', '🟢'];
pub(super) const BAD_SIGNS: [char; 7] = ['❌', '✗', '✘', '🛑', '⛔', '🚫', '🔴'];

const SUCCESS: &str = "complete completed done finished fixed implemented ok pass passed passing \
    resolved succeeded success successful successfully verified";
/// The words that can stand beside a success without taking anything from it.
const HARMLESS: &str = "100 all and as committed concerns for fully implementation is job notes \
    production ready requested review task tasks tested tests the warnings with work x";
const FAILURE: &str = "abandoned abort aborted blocked broken canceled cancelled cannot crashed error \
    fail failed failing failure incomplete not partial partially stopped stuck timed timeout unable \
    unfinished unsuccessful";
const UNFINISHED: &str = "paused pending progress running started todo wip working";
pub(super) const TROUBLE_NOUNS: &str =
    "blocker blockers error errors failure failures issues problems";
/// A word from each of these two lists makes a question, as in `NEEDS_CONTEXT` or `input required`.
const NEEDING: &str = "awaiting need needed needs question questions required requires waiting";
const ASKING: &str = "answer approval clarification confirmation context decision feedback guidance \
    help human info information input question questions user";
