//! A note's name, and the words by which it is searched for.

use std::fmt;
use std::str::FromStr;

use termlink_protocol::api::NoteEntry;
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
        format!("{}{}", self.0, NoteEntry::EXTENSION)
    }

    /// The slug that is written exactly as `text`, if that is a valid one.
    pub(super) fn exact(text: &str) -> Option<Self> {
        NoteEntry::is_slug(text).then(|| Self(text.to_owned()))
    }
}

impl FromStr for Slug {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let stem = text.strip_suffix(NoteEntry::EXTENSION).unwrap_or(text);
        Self::exact(stem).ok_or_else(|| {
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
    /// The slug that this query names exactly, if it is a slug or a key.
    pub(super) fn slug(&self) -> Option<Slug> {
        self.0.parse().ok()
    }

    /// The words that a slug must hold. A query of only separators has `None`, and matches nothing.
    pub(super) fn words(&self) -> Option<Vec<String>> {
        let words = NoteEntry::words_of(&self.0);
        let is_only_separators = words.is_empty() && !self.0.is_empty();
        (!is_only_separators).then_some(words)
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
