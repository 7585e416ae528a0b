//! Finding the newest entry of a note that is a running log of sessions.

use termlink_protocol::markdown::words;

use super::lines::Line;
use super::parts::{Meaning, Part, Place, meaning};

/// The lines that lie in the newest entry, or in none.
pub(super) fn without_old_entries<'a>(lines: &[Line<'a>]) -> Vec<Line<'a>> {
    let entries = entries(lines);
    let newest = entries.iter().max_by_key(|entry| &entry.age);
    let newest = newest.map(|entry| entry.line);

    let mut old = entries
        .iter()
        .filter(|entry| Some(entry.line) != newest)
        .peekable();
    let mut skipped_level = None;
    let mut kept = Vec::new();

    for (number, line) in lines.iter().enumerate() {
        if let Some((level, _)) = line.heading() {
            skipped_level = skipped_level.filter(|&skipped| level > skipped);
            if old.next_if(|entry| entry.line == number).is_some() {
                skipped_level = Some(level);
            }
        }
        if skipped_level.is_none() {
            kept.push(line.clone());
        }
    }
    kept
}

struct Entry {
    /// The number of its heading's line.
    line: usize,
    level: usize,
    age: Recency,
}

/// The headings that have a date or a session's number, at the highest level that has several.
fn entries(lines: &[Line<'_>]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (line, content) in lines.iter().enumerate() {
        if let Some((level, title)) = content.heading()
            && let Some(age) = Recency::of(title)
        {
            entries.push(Entry { line, level, age });
        }
    }

    let has_several =
        |&level: &usize| entries.iter().filter(|entry| entry.level == level).count() > 1;
    let level = (1..=6).find(has_several);
    entries.retain(|entry| Some(entry.level) == level);
    entries
}

/// How new a heading says that its entry is. Of two equal ones, the later in the note is newer.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Recency {
    is_called_newest: bool,
    /// The year, the month and the day. Each is 0 if the heading lacks it.
    date: [u32; 3],
    minute_of_day: Option<u32>,
    session_number: Option<u32>,
}

impl Recency {
    fn of(title: &str) -> Option<Self> {
        let words = words(title);
        let has = |list: &[&str]| words.iter().any(|word| list.contains(&word.as_str()));
        let numbers: Vec<u32> = title
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok())
            .collect();

        let date = date_in(&words, &numbers);
        let session_number = words
            .iter()
            .skip_while(|word| !ENTRY_WORDS.contains(&word.as_str()))
            .find_map(|word| word.parse().ok());
        let is_named_session = has(ENTRY_WORDS) && (has(NEWEST_WORDS) || has(OLD_WORDS));

        if date.is_none() && session_number.is_none() && !is_named_session {
            return None;
        }
        // The date in "Next steps (due 2026-03-12)" does not make an entry.
        if let Meaning::Part(Part::NextSteps | Part::Risks, _) = meaning(title, Place::Label) {
            return None;
        }

        Some(Self {
            is_called_newest: has(NEWEST_WORDS),
            date: date.unwrap_or_default(),
            minute_of_day: minute_in(title),
            session_number,
        })
    }
}

/// Reads `14:30` and `2:30 PM`.
fn minute_in(title: &str) -> Option<u32> {
    title.match_indices(':').find_map(|(colon, _)| {
        let hour = title[..colon]
            .rsplit(|c: char| !c.is_ascii_digit())
            .next()?;
        let hour = u32::from(hour.parse::<u8>().ok()?);
        let minute: u32 = title.get(colon + 1..colon + 3)?.parse().ok()?;

        let hour = match words(&title[colon + 3..]).first().map(String::as_str) {
            Some("am") => hour % 12,
            Some("pm") => hour % 12 + 12,
            _ => hour,
        };
        Some(hour * 60 + minute)
    })
}

/// Reads `2026-03-09`, `03/09/2026`, `9 March 2026` and `Mar 9`.
fn date_in(words: &[String], numbers: &[u32]) -> Option<[u32; 3]> {
    let is_year = |number: &u32| (1990..2200).contains(number);
    let is_day = |number: &u32| (1..=31).contains(number);

    let names_month = |month: &&str| {
        words
            .iter()
            .any(|word| word.len() >= 3 && month.starts_with(word))
    };
    if let Some(month) = MONTHS.iter().position(names_month) {
        let year = numbers.iter().copied().find(is_year).unwrap_or(0);
        let day = numbers.iter().copied().find(is_day)?;
        return Some([year, month as u32 + 1, day]);
    }

    let is_month = |number: &u32| (1..=12).contains(number);
    numbers.array_windows::<3>().find_map(|&[a, b, c]| {
        let orders = [[a, b, c], [c, a, b], [c, b, a]];
        orders
            .into_iter()
            .find(|[year, month, day]| is_year(year) && is_month(month) && is_day(day))
    })
}

const ENTRY_WORDS: &[&str] = &[
    "checkpoint",
    "day",
    "entry",
    "handoff",
    "iteration",
    "session",
];
const NEWEST_WORDS: &[&str] = &["current", "latest", "newest"];
const OLD_WORDS: &[&str] = &["earlier", "older", "previous", "prior"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
