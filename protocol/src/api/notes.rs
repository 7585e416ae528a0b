//! Handoff notes: messages in a repository's topic, `handoff:<id>`, which every member may use.

use serde::{Deserialize, Serialize};

use crate::{Part, Topic};

/// Lists every saving and deletion in a repository's topic, oldest first.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListNotes {
    /// The topic.
    pub topic: Topic,
}

/// One saving or deletion of a note.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NoteEvent {
    /// Its message's offset.
    pub offset: u64,
    /// The note's branch.
    pub branch: String,
    /// The note's name there.
    pub slug: String,
    /// Whether it is a deletion.
    pub deleted: bool,
}

impl NoteEvent {
    /// The type of a message whose body is a version of a note.
    pub const SAVE: &str = "handoff.save";
    /// The type of a message that takes a note off the lists.
    pub const DELETE: &str = "handoff.delete";
    /// The metadata key of the branch.
    pub const BRANCH: &str = "branch";
    /// The metadata key of the slug.
    pub const SLUG: &str = "slug";

    /// The event that a message is, if it is one.
    pub fn of(offset: u64, part: &Part) -> Option<Self> {
        let (deleted, field) = (part.is(Self::DELETE), |key| {
            part.meta(key).map(str::to_owned)
        });
        (deleted || part.is(Self::SAVE)).then_some(())?;
        Some(Self {
            offset,
            branch: field(Self::BRANCH)?,
            slug: field(Self::SLUG)?,
            deleted,
        })
    }
}
