//! What a headless run has used, and whether it has met a usage limit.

use jiff::civil::{Date, Time};
use serde_json::Value;
use termlink_client::Millis;
use termlink_client::job::{Usage, Usd};

/// What a harness has said that it used. Each figure is in one of the two parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spent {
    /// The figures that count only this run.
    pub(crate) in_run: Usage,
    /// The figures that are totals for the session, and so include the runs that it resumes.
    pub(crate) in_session: Usage,
}

impl Spent {
    pub(crate) fn in_run(usage: Usage) -> Self {
        Self {
            in_run: usage,
            ..Self::default()
        }
    }

    pub(crate) fn in_session(usage: Usage) -> Self {
        Self {
            in_session: usage,
            ..Self::default()
        }
    }

    /// Takes in the figures of a later event.
    pub(crate) fn add(&mut self, later: Self) {
        self.in_run = self.in_run + later.in_run;
        self.in_session = self.in_session.at_least(later.in_session);
    }

    /// What this run has used, given the session's totals before it.
    pub(crate) fn beyond(self, session_before: Usage) -> Usage {
        self.in_run + self.in_session.since(session_before)
    }
}

/// An account's limit on usage, which has ended a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct UsageLimit {
    /// When the limit is reset, if the harness says so.
    pub(crate) resets: Option<Millis>,
}

impl UsageLimit {
    /// The limit that a harness's own error tells of. Never give this a model's words.
    pub(crate) fn named_in(error: &str) -> Option<Self> {
        let error = error.to_lowercase().replace('_', " ");
        let phrases = [
            "usage limit",
            "rate limit",
            "too many requests",
            "resource exhausted",
            "quota exceeded",
        ];
        let has_status = error
            .split(|c: char| !c.is_alphanumeric())
            .any(|word| word == "429");
        // An account that is out of money is not reset by waiting.
        let is_unpaid = error.contains("insufficient quota");

        ((has_status || phrases.iter().any(|phrase| error.contains(phrase))) && !is_unpaid)
            .then(Self::default)
    }
}

/// Adds up the token counts at these JSON pointers in `figures`.
pub(super) fn tokens(figures: &Value, input: &[&str], output: &[&str]) -> Usage {
    let sum = |pointers: &[&str]| {
        let counts = pointers
            .iter()
            .filter_map(|pointer| figures.pointer(pointer)?.as_u64());
        counts.reduce(u64::saturating_add)
    };
    Usage {
        input_tokens: sum(input),
        output_tokens: sum(output),
        cost_usd: None,
    }
}

/// A cost in dollars. Harnesses give 0 for a model whose price they do not know.
pub(super) fn cost(dollars: &Value) -> Usage {
    Usage {
        cost_usd: dollars
            .as_f64()
            .filter(|&dollars| dollars > 0.0)
            .map(Usd::from),
        ..Usage::default()
    }
}

/// The end of the minute that follows "try again at", in local time: `3:45 PM` or `Jan 5th, 2027 3:45 PM`.
pub(super) fn time_to_try_again(error: &str, now: &jiff::ZonedDateTime) -> Option<Millis> {
    let pattern = r"[Tt]ry again at (?:(\w+ \d+)\w*, (\d+) )?(\d+:\d+ [AP]M)";
    let found = regex_lite::Regex::new(pattern).ok()?.captures(error)?;

    let date = match (found.get(1), found.get(2)) {
        (Some(day), Some(year)) => {
            Date::strptime("%b %d %Y", format!("{} {}", day.as_str(), year.as_str())).ok()?
        }
        _ => now.date(),
    };
    let time = Time::strptime("%I:%M %p", &found[3]).ok()?;
    let minute = date
        .to_datetime(time)
        .to_zoned_datetime(now.time_zone().clone())
        .ok()?;
    Millis::try_from(minute.timestamp().as_millisecond() + 60_000).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_of_a_reset_is_read_from_prose() {
        let now = jiff::Timestamp::UNIX_EPOCH.to_zoned_datetime(jiff::tz::TimeZone::UTC);
        let minutes = |error| time_to_try_again(error, &now).map(|time| time / 60_000);

        assert_eq!(
            minutes("Limit hit. Try again at 1:05 PM."),
            Some(13 * 60 + 6)
        );
        assert_eq!(
            minutes("or try again at Jan 2nd, 1970 12:00 AM."),
            Some(24 * 60 + 1)
        );
        assert_eq!(minutes("Try again later."), None);
    }

    #[test]
    fn only_a_limit_that_is_reset_is_waited_for() {
        assert!(UsageLimit::named_in("exceeded retry limit, last status: 429").is_some());
        assert!(UsageLimit::named_in("429 insufficient_quota").is_none());
        assert!(UsageLimit::named_in("400: request a429b is too long").is_none());
    }
}
