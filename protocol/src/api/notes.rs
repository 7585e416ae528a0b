//! Handoff notes: messages in a person's topic for a repository, or in the one that all members share.

use serde::{Deserialize, Serialize};

use super::Paged;
use crate::limits::NAME_BYTES;
use crate::{Millis, Name, NoteSpace, Part, Topic};

/// Asks where the caller's person keeps the notes of a repository.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListNoteTopics {
    /// The ids that the repository has had.
    pub repositories: Vec<Name>,
}

/// The reply to [`ListNoteTopics`].
#[derive(Debug, Serialize, Deserialize)]
pub struct NoteTopics {
    /// The person's spaces. New notes go into the first.
    pub spaces: Vec<NoteSpace>,
    /// The topics in those spaces that have notes of the repository.
    pub topics: Vec<Topic>,
}

/// Lists every save and deletion of a handoff note in a repository's topic, oldest first.
///
/// A list that is too large for one reply is refused. [`PageNotes`] has no such limit.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListNotes {
    /// The topic that holds the repository's notes.
    pub topic: Topic,
}

/// One save or deletion of a handoff note.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NoteEvent {
    /// The offset of the message that saved or deleted the note.
    pub offset: u64,
    /// The git branch that the note belongs to.
    pub branch: String,
    /// The note's name within its branch.
    pub slug: String,
    /// Whether the note was deleted, rather than saved.
    pub deleted: bool,
}

impl NoteEvent {
    /// The type of a message whose body is a version of a note.
    pub const SAVE: &str = "handoff.save";
    /// The type of a message that takes a note off the lists.
    pub const DELETE: &str = "handoff.delete";
    /// The metadata key that holds a note's branch.
    pub const BRANCH: &str = "branch";
    /// The metadata key that holds a note's slug.
    pub const SLUG: &str = "slug";
    /// The metadata key of a shared note for a space of the person whose note it is.
    pub const SPACE: &str = "space";

    /// The space to whose person a shared note belongs, given the value of [`SPACE`](Self::SPACE) in
    /// its latest version, and the host that saved that.
    pub fn holder(space: Option<&str>, host: crate::Fingerprint) -> NoteSpace {
        space
            .and_then(|text| text.parse().ok())
            .unwrap_or(NoteSpace::of(host, 0))
    }

    /// Reads the message at `offset` as the save or deletion of a note, if it is one.
    pub fn of(offset: u64, part: &Part) -> Option<Self> {
        let deleted = part.is(Self::DELETE);
        if !deleted && !part.is(Self::SAVE) {
            return None;
        }

        Some(Self {
            offset,
            branch: part.meta(Self::BRANCH)?.to_owned(),
            slug: part.meta(Self::SLUG)?.to_owned(),
            deleted,
        })
    }
}

/// Asks for a page of a repository's notes, in an order that means nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PageNotes {
    /// The topic that holds the repository's notes.
    pub topic: Topic,
    /// If set, only this branch's notes are listed.
    #[serde(default)]
    pub branch: Option<String>,
    /// If set, only the notes with this slug are listed.
    #[serde(default)]
    pub slug: Option<String>,
    /// The [words](NoteEntry::words_of) that a note's slug must hold.
    #[serde(default)]
    pub words: Vec<String>,
    /// Whether deleted notes are listed too.
    #[serde(default)]
    pub include_deleted: bool,
    /// Whether one note is enough for each branch. It is a way to list the branches.
    #[serde(default)]
    pub one_per_branch: bool,
    /// The version whose [offset](NoteEntry::offset) is wanted, if it is not the latest.
    #[serde(default)]
    pub version: Option<u64>,
    /// The `next` of the previous page.
    #[serde(default)]
    pub after: Option<String>,
}

impl PageNotes {
    /// Asks for the first page of all notes that are not deleted.
    pub fn new(topic: Topic) -> Self {
        Self {
            topic,
            branch: None,
            slug: None,
            words: Vec::new(),
            include_deleted: false,
            one_per_branch: false,
            version: None,
            after: None,
        }
    }

    /// Whether a note is among those that this request asks for.
    pub fn selects(&self, note: &NoteEntry) -> bool {
        let held = NoteEntry::words_of(&note.slug);
        self.branch.as_ref().is_none_or(|only| *only == note.branch)
            && self.slug.as_ref().is_none_or(|only| *only == note.slug)
            && self.words.iter().all(|word| held.contains(word))
            && (self.include_deleted || !note.deleted)
    }
}

/// The reply to [`PageNotes`].
pub type NotePage = Paged<NoteEntry>;

/// Where a note stands after all its saves and deletions.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NoteEntry {
    /// The git branch that the note belongs to.
    pub branch: String,
    /// The note's name within its branch.
    pub slug: String,
    /// How often the note has been saved, which is the number of its latest version.
    pub versions: u64,
    /// Whether the note has been deleted since it was last saved.
    pub deleted: bool,
    /// The offset of the version that was asked for, or `None` if there is no such version.
    pub offset: Option<u64>,
}

impl NoteEntry {
    /// The ending that makes a slug into a note's key.
    pub const EXTENSION: &str = ".md";
    /// The characters that may stand between the words of a slug.
    const SEPARATORS: &str = "-_.";

    /// A note that has never been saved.
    pub fn new(branch: impl Into<String>, slug: impl Into<String>) -> Self {
        Self {
            branch: branch.into(),
            slug: slug.into(),
            versions: 0,
            deleted: false,
            offset: None,
        }
    }

    /// Takes in the note's next save or deletion.
    pub fn apply(&mut self, event: &NoteEvent) {
        self.deleted = event.deleted;
        if !event.deleted {
            self.versions += 1;
            self.offset = Some(event.offset);
        }
    }

    /// Whether `text` is a slug. Any member can post an event, and a slug goes into commands that
    /// people copy, so an event with any other name is ignored.
    pub fn is_slug(text: &str) -> bool {
        let is_allowed = |c: char| c.is_alphanumeric() || Self::SEPARATORS.contains(c);
        text.starts_with(char::is_alphanumeric)
            && text.chars().all(is_allowed)
            && text.len() <= NAME_BYTES
            && !text.ends_with(Self::EXTENSION)
    }

    /// The words of a slug or of a query, in lower case.
    pub fn words_of(text: &str) -> Vec<String> {
        let text = text.to_lowercase();
        text.strip_suffix(Self::EXTENSION)
            .unwrap_or(&text)
            .split(|c: char| c.is_whitespace() || Self::SEPARATORS.contains(c))
            .filter(|word| !word.is_empty())
            .map(String::from)
            .collect()
    }
}

/// Erases the text of old versions of notes: those that were replaced, or whose note was deleted.
///
/// A member erases the versions that its person saved, and an admin all. One request takes one step.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PruneNotes {
    /// The topic that holds the repository's notes.
    pub topic: Topic,
    /// If set, only this branch's notes are pruned.
    #[serde(default)]
    pub branch: Option<String>,
    /// If set, only the notes with this slug are pruned.
    #[serde(default)]
    pub slug: Option<String>,
    /// If set, a version stays unless it was replaced or deleted longer ago than this.
    #[serde(default)]
    pub older_than: Option<Millis>,
    /// The `next` of the previous step.
    #[serde(default)]
    pub from: Option<u64>,
}

impl PruneNotes {
    /// Asks for the first step of pruning all of a repository's notes.
    pub fn new(topic: Topic) -> Self {
        Self {
            topic,
            branch: None,
            slug: None,
            older_than: None,
            from: None,
        }
    }
}

/// The reply to [`PruneNotes`].
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PrunedNotes {
    /// How many versions were erased.
    pub erased: u64,
    /// How many old versions stay because others saved them.
    pub kept: u64,
    /// What to give as `from` for the next step, or `None` if this was the last.
    pub next: Option<u64>,
}

/// Gives the notes of a revoked host, which was its person's last, to the person of another host.
/// Only an admin may do this, and only once for each such host.
#[derive(Debug, Serialize, Deserialize)]
pub struct RecoverNotes {
    /// The revoked host.
    pub from: crate::Fingerprint,
    /// The host that replaces it.
    pub to: crate::Fingerprint,
}
