//! Finding credentials in what is about to leave this host.
//!
//! A credential is known by its format, and never by how random it looks, so hashes and ids pass.
//! This guards against accidents: one that is encoded or split on purpose is not found.
//!
//! The text is cut into words once, and each word is tried against `tokens`, `private_key` and
//! `own`. So the time that a scan takes grows only with the text's length.

mod own;
mod private_key;
mod refusal;
#[cfg(test)]
mod tests;
mod tokens;

use std::borrow::Cow;
use std::ops::Range;

use self::own::Own;
pub use self::refusal::LineCheck;
use crate::Membership;

impl Membership {
    /// A scanner for well-known credentials, and for those of every hub that this home has joined.
    pub fn scanner(&self) -> Scanner {
        Scanner {
            own: Own::beside(&self.dir),
        }
    }
}

/// Finds credentials in any bytes.
///
/// It reads the home's hubs and keys when it first meets a word that could be one of theirs, and
/// blocks on the disk for that. It does not see those that are added later.
///
/// ```no_run
/// # fn example(hub: termlink_client::Membership, log: &str) {
/// let scanner = hub.scanner();
/// if let Some(found) = scanner.find(log.as_bytes()) {
///     println!("line {} holds {}", found.line, found.kind);
/// }
/// println!("{}", scanner.mask(log));
/// # }
/// ```
#[derive(Clone, Default)]
pub struct Scanner {
    own: Own,
}

impl Scanner {
    /// The first credential in `bytes`.
    pub fn find(&self, bytes: &[u8]) -> Option<Found> {
        let first = self.matches(bytes).next()?;
        Some(Found {
            kind: first.kind,
            line: 1 + count_lines(&bytes[..first.parts[0].start]),
        })
    }

    /// Where the credentials are, in order. Each range is ASCII, and lies within one line.
    pub fn ranges(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        self.matches(bytes).flat_map(|found| found.parts).collect()
    }

    /// The text with `[masked:xxx…]` in place of each credential. Its length and its lines stay.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let ranges = self.ranges(text.as_bytes());
        if ranges.is_empty() {
            return Cow::Borrowed(text);
        }

        let mut masked = String::with_capacity(text.len());
        for range in ranges {
            masked += &text[masked.len()..range.start];
            masked += &stand_in(range.len());
        }
        masked += &text[masked.len()..];
        Cow::Owned(masked)
    }

    /// Like [`mask`](Self::mask), in place.
    pub fn mask_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    fn matches<'a>(&'a self, bytes: &'a [u8]) -> impl Iterator<Item = Match> + 'a {
        let mut position = 0;
        std::iter::from_fn(move || {
            loop {
                let word = next_word(bytes, position)?;
                position = word.end;
                if let Some(found) = self.match_at(bytes, word) {
                    position = found.parts.last()?.end;
                    return Some(found);
                }
            }
        })
    }

    fn match_at(&self, bytes: &[u8], word: Range<usize>) -> Option<Match> {
        if bytes[word.clone()].ends_with(private_key::BEGIN) {
            return private_key::after_begin(bytes, word.end);
        }
        if word.len() < SHORTEST_WORD {
            return None;
        }

        let starting_at = |start| {
            let word = start..word.end;
            tokens::starting(bytes, word.clone()).or_else(|| self.own.starting(bytes, word))
        };
        starting_at(word.start)
            .or_else(|| starting_at(start_after_glue(bytes, &word)?))
            .or_else(|| tokens::after_label(bytes, word))
    }
}

/// A credential that a [`Scanner`] has found. It holds nothing of the credential itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Found {
    /// What it is, such as "a GitHub token".
    pub kind: &'static str,
    /// The line on which it starts, counted from 1.
    pub line: u64,
}

struct Match {
    kind: &'static str,
    /// One range for each of its lines. There is at least one.
    parts: Vec<Range<usize>>,
}

impl Match {
    fn new(kind: &'static str, range: Range<usize>) -> Self {
        Self {
            kind,
            parts: vec![range],
        }
    }
}

fn next_word(bytes: &[u8], from: usize) -> Option<Range<usize>> {
    let start = from + bytes[from..].iter().position(is_in_word)?;
    Some(start..start + run_length(&bytes[start..], is_in_word))
}

/// Where a word really starts if something is glued to its front: a diff's `-`, the `n` of `\n`,
/// the `3D` of `%3D`, or the `0m` of a colour.
fn start_after_glue(bytes: &[u8], word: &Range<usize>) -> Option<usize> {
    let text = &bytes[word.clone()];
    let glue = match bytes[..word.start].last() {
        Some(b'\\') => 1,
        Some(b'%') => 2,
        Some(b'[' | b';') => run_length(text, u8::is_ascii_digit) + 1,
        _ => run_length(text, |byte| b"-_".contains(byte)),
    };
    (1..text.len()).contains(&glue).then_some(word.start + glue)
}

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// How many of the first bytes `fits` accepts.
fn run_length(bytes: &[u8], fits: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| fits(byte)).count()
}

fn count_lines(bytes: &[u8]) -> u64 {
    bytes.split(|&byte| byte == b'\n').count() as u64 - 1
}

/// It has no `*` or `#`, which would be read as Markdown in a report.
fn stand_in(length: usize) -> String {
    match length.checked_sub("[masked:]".len()) {
        Some(rest) => format!("[masked:{}]", "x".repeat(rest)),
        None => "x".repeat(length),
    }
}

/// No token, and no label of one, is shorter.
const SHORTEST_WORD: usize = 15;
