//! A note's name, and the words by which it is searched for.

use std::fmt;
use std::str::FromStr;

use termlink_protocol::limits::NAME_BYTES;
use termlink_protocol::{Code, Error, Result};

/// A note's name: letters, digits and `-_.`. Parsing drops a final `.md`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slug(String);

impl Slug {
    /// The slug, without `.md`.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The note's key, which is its slug with `.md`.
    pub fn key(&self) -> String {
        format!("{}{EXTENSION}", self.0)
    }

    /// The slug that is written exactly as `text`, if that is a valid one.
    pub(super) fn exact(text: &str) -> Option<Self> {
        let is_allowed = |c: char| c.is_alphanumeric() || SEPARATORS.contains(c);
        let is_valid = text.starts_with(char::is_alphanumeric)
            && text.chars().all(is_allowed)
            && text.len() <= NAME_BYTES
            && !text.ends_with(EXTENSION);
        is_valid.then(|| Self(text.to_owned()))
    }
}

impl FromStr for Slug {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::exact(without_extension(text)).ok_or_else(|| {
            Code::Invalid
                .error(format!("{text:?} is not a slug"))
                .hint("A slug is flat: letters, digits and `-_.`, with no `/`.")
        })
    }
}

impl fmt::Display for Slug {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// What to search notes by: a key, a slug, or words from a slug.
///
/// An exact key or slug wins over slugs that only hold every word. An empty query matches all notes.
#[derive(Clone, Debug, Default)]
pub struct Query(String);

impl Query {
    /// How well a slug matches, if it matches at all.
    pub(super) fn rank(&self, slug: &Slug) -> Option<Rank> {
        if self.0 == slug.key() || self.0 == slug.as_str() {
            return Some(Rank::Exact);
        }

        let wanted = words(&self.0);
        let is_only_separators = wanted.is_empty() && !self.0.is_empty();
        if is_only_separators {
            return None;
        }
        let held = words(slug.as_str());
        let holds_all = wanted.iter().all(|word| held.contains(word));
        holds_all.then_some(Rank::EveryWord)
    }
}

impl FromStr for Query {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        if text.contains('/') {
            return Err(Code::Invalid
                .error("a note's name is flat, and holds no `/`")
                .hint("Give the branch apart from the name."));
        }
        Ok(Self(text.trim().to_owned()))
    }
}

/// The ways in which a slug can match a query, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    Exact,
    EveryWord,
}

fn words(text: &str) -> Vec<String> {
    without_extension(&text.to_lowercase())
        .split(|c: char| c.is_whitespace() || SEPARATORS.contains(c))
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

fn without_extension(text: &str) -> &str {
    text.strip_suffix(EXTENSION).unwrap_or(text)
}

const EXTENSION: &str = ".md";
/// The characters that may stand between the words of a slug.
const SEPARATORS: &str = "-_.";
