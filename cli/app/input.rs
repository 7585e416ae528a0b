//! What users hand to commands: durations, files and stdin.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use jiff::SpanRelativeTo;
use jiff::fmt::friendly::SpanParser;
use termlink_client::api::Stage;
use termlink_client::protocol::limits::{BODY_BYTES, Limit};
use termlink_client::protocol::{meta, text};
use termlink_client::{BatchId, Code, Draft, Error, Result, ThreadId};
pub(crate) use termlink_host::text::not_utf16;

use crate::app::output::note;

/// Refuses what no agent could make sense of, and changes nothing else.
pub(crate) fn legible(body: Vec<u8>) -> Result<Vec<u8>> {
    not_utf16(&body)?;

    let (_, content) = text::split_bom(&body);
    if content.trim_ascii().is_empty() {
        return Err(Code::Invalid
            .error("the message is empty")
            .hint("Give it some content."));
    }
    Ok(body)
}

/// A whole file, or stdin for `-`. It stops reading as soon as the limit is passed.
pub(crate) fn body(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = open(path)?
        .take(BODY_BYTES as u64 + 1)
        .read_to_end(&mut bytes);
    read.map_err(|error| unreadable(path, &error))?;
    if bytes.len() > BODY_BYTES {
        return Err(too_long());
    }
    Ok(bytes)
}

pub(crate) fn utf8(bytes: Vec<u8>) -> Result<String> {
    String::from_utf8(bytes).map_err(|error| {
        Code::Invalid
            .error(format!("the text is not UTF-8: {error}"))
            .hint("Save it as UTF-8.")
    })
}

/// A file, or stdin for `-`.
pub(crate) fn open(path: &Path) -> Result<Box<dyn Read + Send>> {
    if path != "-" {
        let file = File::open(path).map_err(|error| unreadable(path, &error))?;
        return Ok(Box::new(file));
    }

    if io::stdin().is_terminal() {
        note("Reading from the terminal; end with Ctrl-D.");
    }
    Ok(Box::new(io::stdin()))
}

pub(crate) fn unreadable(path: &Path, cause: &io::Error) -> Error {
    Code::Invalid
        .error(format!("cannot read {}: {cause}", path.display()))
        .hint("Check the path.")
}

/// A password or token: the first line of a file.
pub(crate) fn secret(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| unreadable(path, &error))?;
    let content = text::decode(&bytes);

    let line = content.lines().find(|line| !line.trim().is_empty());
    line.map(String::from).ok_or_else(|| {
        Code::Invalid
            .error(format!("{} is empty", path.display()))
            .hint("Put the secret on its first line.")
    })
}

pub(crate) fn too_long() -> Error {
    Limit::Body
        .error(
            BODY_BYTES,
            format!("the message is over the limit of 1 MiB ({BODY_BYTES} bytes)"),
        )
        .hint("Split it, or send only the part that matters.")
}

/// Parses an optional argument.
pub(crate) fn parsed<T: FromStr<Err = Error>>(text: Option<String>) -> Result<Option<T>> {
    given(text).map(|text| text.parse()).transpose()
}

/// Models and forms often give an empty text for an argument that they mean to leave out.
pub(crate) fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.is_empty())
}

/// Parses the id by which its sender makes a message or a job safe to repeat.
pub(crate) fn client_msg_id(text: &str) -> Result<BatchId> {
    // An unset shell variable would otherwise give all messages one id.
    if text.is_empty() {
        return Err(Code::Invalid
            .error("the id is empty")
            .hint("Give each message an id of its own."));
    }
    Ok(BatchId::named(text))
}

/// Like [`client_msg_id`], for an optional argument.
pub(crate) fn given_id(text: Option<String>) -> Option<BatchId> {
    given(text).map(|text| BatchId::named(&text))
}

/// Parses a label for a message.
pub(crate) fn key_value(text: &str) -> Result<(String, String)> {
    let (key, value) = text.split_once('=').ok_or_else(|| {
        Code::Invalid
            .error(format!("{text:?} has no `=`"))
            .hint("Write KEY=VALUE, such as commit=9f2c.")
    })?;
    Ok((key.to_owned(), value.to_owned()))
}

/// Adds a post's labels, its thread and the offset that it answers to its metadata.
pub(crate) fn labelled(
    mut draft: Draft,
    mut labels: Vec<(String, String)>,
    thread: Option<ThreadId>,
    reply_to: Option<u64>,
) -> Result<Draft> {
    if let Some(thread) = thread {
        labels.push((meta::THREAD.to_owned(), thread.to_string()));
    }
    if let Some(offset) = reply_to {
        labels.push((meta::IN_REPLY_TO.to_owned(), offset.to_string()));
    }

    for (key, value) in labels {
        if draft
            .metadata
            .get(&key)
            .is_some_and(|earlier| *earlier != value)
        {
            return Err(Code::Invalid.error(format!("metadata.{key} is given two values")));
        }
        draft.metadata.insert(key, value);
    }
    Ok(draft)
}

/// What to wait for.
#[derive(Clone, Copy, Debug, clap::ValueEnum, serde::Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Until {
    Read,
    Answer,
}

impl From<Until> for Stage {
    fn from(until: Until) -> Self {
        match until {
            Until::Read => Self::Read,
            Until::Answer => Self::Answered,
        }
    }
}

/// Parses `30` (seconds), or whatever [`duration_with_unit`] does.
pub(crate) fn duration(text: &str) -> Result<Duration> {
    if text.contains(char::is_alphabetic) {
        return duration_with_unit(text);
    }
    friendly_duration(&format!("{text}s")).ok_or_else(|| not_a_duration(text))
}

/// Parses `500ms`, `30s`, `5m`, `1h30m`, `7d`, `2w`, `6mo` or `1y`. A flag that deletes takes only
/// these, since its `30` may well be meant as days.
pub(crate) fn duration_with_unit(text: &str) -> Result<Duration> {
    if text.parse::<u64>().is_ok() {
        return Err(Code::Invalid
            .error(format!("{text:?} has no unit"))
            .hint(format!("Write {text}d for days, or {text}s for seconds.")));
    }

    let mut units = text.split(|c: char| !c.is_alphabetic());
    if units.any(|unit| unit == "M") {
        return Err(Code::Invalid
            .error(format!("{text:?} could be months or minutes"))
            .hint("Write `mo` for months, or `m` for minutes."));
    }
    friendly_duration(&text.to_lowercase()).ok_or_else(|| not_a_duration(text))
}

fn friendly_duration(text: &str) -> Option<Duration> {
    // The library takes no fraction of a day, so a lone number scales one of its unit.
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let (times, text) = match number.parse::<f64>() {
        Ok(times) if unit.chars().all(char::is_alphabetic) => (times, format!("1{unit}")),
        _ => (1.0, text.to_owned()),
    };
    let span = SpanParser::new().parse_span(text).ok()?;

    let calendar_days = i32::from(span.get_years()) * 365 + span.get_months() * 30;
    let rest = span.years(0).months(0);
    let rest = rest.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    let seconds = f64::from(calendar_days) * 86_400.0 + rest.as_secs_f64();

    let length = Duration::try_from_secs_f64(times * seconds).ok()?;
    (length.as_secs() <= u32::MAX.into()).then_some(length)
}

fn not_a_duration(text: &str) -> Error {
    Code::Invalid
        .error(format!("{text:?} is not a duration"))
        .hint("Write 500ms, 30s, 5m, 2h, 7d, 2w, 6mo or 1y.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        const DAY: u128 = 86_400_000;
        for (text, millis) in [
            ("30", 30_000),
            ("0.5", 500),
            ("500ms", 500),
            ("1.5m", 90_000),
            ("1h30m", 5_400_000),
            ("7D", 7 * DAY),
            ("0.5d", DAY / 2),
            ("2 weeks", 14 * DAY),
            ("6Mo", 180 * DAY),
            ("1y", 365 * DAY),
        ] {
            assert_eq!(duration(text).unwrap().as_millis(), millis, "{text}");
        }
    }

    #[test]
    fn what_is_no_clear_duration_is_refused() {
        let malformed = ["", "-1", "5x", "m", "inf", "5m ago", "99999999999d"];
        let unclear = ["6M", "1.5M", "6 M", "1h30M", "PT6M", "14:00:00"];
        for text in malformed.into_iter().chain(unclear) {
            assert!(duration(text).is_err(), "{text}");
        }
        for text in ["30", "0", "1.5"] {
            assert!(duration_with_unit(text).is_err(), "{text}");
        }
    }
}
