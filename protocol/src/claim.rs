//! The path of a file or folder that can be claimed.

use std::fmt;
use std::str::FromStr;

use unicode_normalization::UnicodeNormalization;

use crate::limits::{self, CLAIM_TEXT_BYTES};
use crate::name::quoted;
use crate::{Code, Error, Result, serde_as_text};

/// A path from the root of a repository, such as `src/main.rs`. The root itself is `.`.
///
/// Two paths are equal whatever their letter case and Unicode form, since some file systems take
/// them for one file.
#[derive(Clone, Debug)]
pub struct ClaimPath {
    text: String,
    folded: String,
}

impl ClaimPath {
    /// Whether `other` is this path, or lies below it.
    pub fn contains(&self, other: &Self) -> bool {
        let rest = other.folded.strip_prefix(&self.folded);
        self.text == ROOT || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether either path contains the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other) || other.contains(self)
    }
}

impl PartialEq for ClaimPath {
    fn eq(&self, other: &Self) -> bool {
        self.folded == other.folded
    }
}

impl Eq for ClaimPath {}

impl PartialOrd for ClaimPath {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for ClaimPath {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.folded.cmp(&other.folded)
    }
}

impl FromStr for ClaimPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        limits::check("bytes in the path", text.len(), CLAIM_TEXT_BYTES)?;

        let is_plain =
            |name: &str| !["", ".", ".."].contains(&name) && !name.contains(char::is_control);
        if text == ROOT || text.split('/').all(is_plain) {
            return Ok(Self {
                text: text.to_owned(),
                folded: text.to_lowercase().nfc().collect(),
            });
        }

        Err(Code::Invalid
            .error(format!("{} is not a path in a repository", quoted(text)))
            .hint("Write it from the repository's root, such as src/main.rs."))
    }
}

impl fmt::Display for ClaimPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

serde_as_text!(ClaimPath);

const ROOT: &str = ".";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_overlap_by_whole_names() {
        let overlap = |a: &str, b: &str| {
            a.parse::<ClaimPath>()
                .unwrap()
                .overlaps(&b.parse().unwrap())
        };

        assert!(overlap("src", "src/a.rs") && overlap("src/a.rs", "src") && overlap(".", "a"));
        assert!(!overlap("src", "src2") && !overlap("src/a", "src/a.rs"));
    }

    #[test]
    fn a_path_has_one_spelling() {
        for text in ["", "/a", "a/", "./a", "a/../b", "a//b", "a\nb"] {
            assert!(text.parse::<ClaimPath>().is_err(), "{text:?}");
        }
    }
}
