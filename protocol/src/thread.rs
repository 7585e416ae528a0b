//! Task ids, which name threads.
//!
//! A signed message names its thread in the form `T-…`, because every client and every stored log
//! is verified by that rule. So an id from another tracker is signed inside that form: `PROJ-123`
//! as `T-EXT.PROJ-123`, and `#123` as `T-EXT.123`.

mod standards;

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::limits::NAME_BYTES;
use crate::name::{quoted, starts_alphanumeric, validate};
use crate::text::split_bom;
use crate::{Code, Error, Result};

/// A task id such as `T-1429`, `PROJ-123`, `bd-a1b2` or `#123`, which names a thread.
///
/// Its JSON form is the [signed](Self::signed) one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(String);

impl ThreadId {
    /// The id as people write it, in its usual letter case.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id as it stands in a signed message's metadata.
    ///
    /// ```
    /// # use termlink_protocol::ThreadId;
    /// assert_eq!("t-7".parse::<ThreadId>()?.signed(), "T-7");
    /// assert_eq!("proj-7".parse::<ThreadId>()?.signed(), "T-EXT.PROJ-7");
    /// # termlink_protocol::Result::<()>::Ok(())
    /// ```
    pub fn signed(&self) -> Cow<'_, str> {
        if self.0.starts_with(OWN_PREFIX) {
            return Cow::Borrowed(&self.0);
        }
        let id = self.0.trim_start_matches('#').to_uppercase();
        Cow::Owned(format!("{FOREIGN_PREFIX}{id}"))
    }

    /// Reads the task id from a body that starts with `[T-…]`, after any byte order mark and white
    /// space.
    ///
    /// Stored logs are verified by this rule, so its verdicts must never change. A new message
    /// gets its thread from [`leading`](Self::leading).
    pub fn from_prefix(body: &[u8]) -> Option<Self> {
        let (_bom, text) = split_bom(body);
        let (inside, _rest) = split_bracket(text.trim_ascii_start())?;
        Self::own(inside)
    }

    /// The task id in brackets with which a body begins.
    ///
    /// Markdown's marks, `Re:` and tags such as `[WIP]` may come before it.
    pub fn leading(body: &[u8]) -> Option<Self> {
        let (_bom, mut text) = split_bom(body);

        for _ in 0..=LEADING_TAGS {
            let start = text.iter().position(|byte| !DECORATION.contains(byte))?;
            text = &text[start..];

            if let Some(rest) = without_reply_mark(text) {
                text = rest;
                continue;
            }
            let (inside, rest) = split_bracket(text)?;
            if let Some(id) = Self::guess(inside) {
                return Some(id);
            }
            text = rest;
        }
        None
    }

    /// The first task id in brackets anywhere in `text`.
    pub fn first_in(text: &str) -> Option<Self> {
        text.match_indices('[').find_map(|(start, _)| {
            let (inside, _rest) = split_bracket(&text.as_bytes()[start..])?;
            Self::guess(inside)
        })
    }

    /// Reads what stands in brackets in a text, where `[UTF-8]` is a subject and not a task.
    ///
    /// Such a name still parses, since stored messages have it as their thread.
    fn guess(text: &str) -> Option<Self> {
        if standards::is_name(text) {
            return None;
        }
        Self::known(text)
    }

    fn known(text: &str) -> Option<Self> {
        Self::own(text).or_else(|| Self::foreign(text))
    }

    /// Reads the form `T-…`, which may stand for another tracker's id.
    fn own(text: &str) -> Option<Self> {
        let id = validate("task id", text, "._-").ok()?.to_uppercase();
        if !id.strip_prefix(OWN_PREFIX).is_some_and(starts_alphanumeric) {
            return None;
        }

        let foreign = id
            .strip_prefix(FOREIGN_PREFIX)
            .and_then(|inner| Self::foreign(inner).or_else(|| Self::foreign(&format!("#{inner}"))));
        Some(foreign.unwrap_or(Self(id)))
    }

    /// Reads `#123`, or a key and a number or hash with a hyphen between.
    fn foreign(text: &str) -> Option<Self> {
        if text.len() > NAME_BYTES - FOREIGN_PREFIX.len() {
            return None;
        }
        if let Some(number) = text.strip_prefix('#') {
            let is_number = !number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit());
            return is_number.then(|| Self(text.to_owned()));
        }

        let id = validate("task id", text, "._-").ok()?;
        let (key, suffix) = id.rsplit_once('-')?;
        let is_key = key.starts_with(char::is_alphabetic) && !key.contains('.');
        // Without a digit, it is more likely a word such as `follow-up`.
        let is_suffix = suffix.contains(char::is_numeric) || key == BEADS_KEY;
        if !is_key || !is_suffix || !starts_alphanumeric(suffix) || id.starts_with("t-") {
            return None;
        }

        // Trackers that count write their keys in upper case, and those that hash in lower case.
        let is_hash = suffix.contains(char::is_alphabetic) || key == BEADS_KEY;
        Some(Self(if is_hash { id } else { id.to_uppercase() }))
    }
}

impl FromStr for ThreadId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::known(text).ok_or_else(|| {
            Code::Invalid
                .error(format!("{} is not a task id", quoted(text)))
                .hint("Write an id such as T-1429, PROJ-123, bd-a1b2 or '#123'.")
        })
    }
}

impl AsRef<str> for ThreadId {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ThreadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Serialize for ThreadId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&self.signed())
    }
}

impl<'de> Deserialize<'de> for ThreadId {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let text = String::deserialize(from)?;
        text.parse().map_err(serde::de::Error::custom)
    }
}

/// Splits `[inside]rest`, if what is inside is short enough for a task id.
fn split_bracket(text: &[u8]) -> Option<(&str, &[u8])> {
    let after_bracket = text.strip_prefix(b"[")?;
    let end = after_bracket
        .iter()
        .take(NAME_BYTES + 1)
        .position(|&byte| byte == b']')?;

    let inside = str::from_utf8(&after_bracket[..end]).ok()?;
    Some((inside, &after_bracket[end + 1..]))
}

fn without_reply_mark(text: &[u8]) -> Option<&[u8]> {
    ["re:", "fwd:", "fw:"].into_iter().find_map(|mark| {
        let (start, rest) = text.split_at_checked(mark.len())?;
        start.eq_ignore_ascii_case(mark.as_bytes()).then_some(rest)
    })
}

const OWN_PREFIX: &str = "T-";
/// Only ids that start like this differ from their signed form.
pub(crate) const FOREIGN_PREFIX: &str = "T-EXT.";
/// The usual key of the tracker Beads, whose hashes may have no digit.
const BEADS_KEY: &str = "bd";
/// The white space and Markdown that may stand before a leading task id.
const DECORATION: &[u8] = b" \t\r\n\x0c*_`#>";
/// How many other tags and reply marks may stand before a leading task id.
const LEADING_TAGS: usize = 4;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_prefix_binds_a_stored_message() {
        let thread = |body: &str| ThreadId::from_prefix(body.as_bytes()).map(|id| id.0);
        assert_eq!(thread("[t-14] go").as_deref(), Some("T-14"));
        assert_eq!(thread("\u{feff}\r\n [T-14]").as_deref(), Some("T-14"));

        // Only one mark is passed over, only in UTF-8, and only at the very start.
        assert_eq!(thread("\u{feff}\u{feff}[T-14]"), None);
        assert_eq!(thread(" \u{feff}[T-14]"), None);
        assert_eq!(ThreadId::from_prefix(b"\xFF\xFE[T-14]"), None);

        for plain in ["see [T-14]", "[T-]", "[T-14", "[PROJ-1] x", "**[T-1]** x"] {
            assert_eq!(thread(plain), None, "{plain}");
        }
    }

    #[test]
    fn a_new_message_takes_its_thread_from_any_usual_prefix() {
        let thread = |body: &str| ThreadId::leading(body.as_bytes()).map(|id| id.0);
        for (body, id) in [
            ("[proj-123] fix it", "PROJ-123"),
            ("**[T-77]** go", "T-77"),
            ("RE: Fwd: [t-77]", "T-77"),
            ("\u{feff}## [WIP] [BD-A1B2.1] x", "bd-a1b2.1"),
            ("[bd-wxyz]", "bd-wxyz"),
            ("[#123](https://example.org/123)", "#123"),
        ] {
            assert_eq!(thread(body).as_deref(), Some(id), "{body}");
        }

        for body in [
            "[WIP] x",
            "[x] done",
            "[follow-up] x",
            "[2026-01-05] x",
            "[v1.2-rc1] x",
            "[#] x",
            "[T-shirt sizes]",
            "see [T-14]",
        ] {
            assert_eq!(thread(body), None, "{body}");
        }
    }

    #[test]
    fn the_name_of_a_standard_is_no_task_id() {
        for name in [
            "UTF-8",
            "utf-16le",
            "SHA-256",
            "SHA3-512",
            "ISO-8859-1",
            "RFC-9110",
            "TLS-1.3",
            "x86-64",
            "Apache-2.0",
            "HMAC-SHA256",
        ] {
            let body = format!("[{name}] is broken");
            assert_eq!(ThreadId::leading(body.as_bytes()), None, "{name}");
            assert_eq!(ThreadId::first_in(&body), None, "{name}");
        }
    }

    #[test]
    fn a_task_id_may_follow_or_resemble_the_name_of_a_standard() {
        for (body, id) in [
            ("[UTF-8] [PROJ-7] x", "PROJ-7"),
            ("[SHA-2567] x", "SHA-2567"),
            ("[ISOLATE-1] x", "ISOLATE-1"),
        ] {
            assert_eq!(ThreadId::leading(body.as_bytes()).unwrap().as_str(), id);
        }
    }

    #[test]
    fn each_id_has_one_signed_form_that_reads_back() {
        for (text, signed) in [
            ("T-7", "T-7"),
            ("PROJ-123", "T-EXT.PROJ-123"),
            ("bd-a1b2", "T-EXT.BD-A1B2"),
            ("#123", "T-EXT.123"),
            ("UTF-8", "T-EXT.UTF-8"),
            ("T-EXT.OTHER", "T-EXT.OTHER"),
            ("T-EXT.T-1", "T-EXT.T-1"),
        ] {
            let id: ThreadId = text.parse().unwrap();
            assert_eq!(id.as_str(), text);
            assert_eq!(id.signed(), signed);
            assert_eq!(signed.parse::<ThreadId>().unwrap(), id);
        }
    }
}
