//! Handoff notes: messages in a repository's topic, `handoff:<id>`, which every member may use.

use serde::{Deserialize, Serialize};

use crate::{Part, Topic};

/// Lists every save and deletion of a handoff note in a repository's topic, oldest first.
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

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PageNotes {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NotePage {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PruneNotes {}

/// To be defined.
#[derive(Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PrunedNotes {}
