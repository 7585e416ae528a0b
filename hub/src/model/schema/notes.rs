//! The keys of handoff notes.
//!
//! Only the events are derived by the store. The hub builds the rest from them when it is needed.

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use termlink_protocol::api::{NoteEntry, NoteEvent};
use termlink_protocol::{Hash, Topic};

use super::{Folder, Key};
use crate::model::mailbox::Indexed;

/// Derived: by offset, what has been saved and deleted in a repository's topic.
pub(crate) fn notes(topic: &Topic) -> Folder<NoteEvent> {
    Folder::new(format!("note/{topic}/"))
}

/// What the [`note_index`] of a topic was built from.
pub(crate) fn note_index_state(topic: &Topic) -> Key<NoteIndexState> {
    Key::new(format!("notebook-state/{topic}"))
}

/// All the keys that the functions below name.
pub(crate) fn note_index(topic: &Topic) -> Folder<IgnoredAny> {
    Folder::new(format!("notebook/{topic}/"))
}

/// By [`note_id`]: each note, with the offset of its latest version.
pub(crate) fn note_entries(topic: &Topic) -> Folder<NoteEntry> {
    Folder::new(format!("notebook/{topic}/note/"))
}

/// By number: the offset of each version of a note.
pub(crate) fn note_versions(topic: &Topic, id: &str) -> Folder<u64> {
    Folder::new(format!("notebook/{topic}/version/{id}/"))
}

/// By [`note_id`]: the notes that have this slug.
pub(crate) fn notes_with_slug(topic: &Topic, slug: &str) -> Folder<()> {
    Folder::new(format!("notebook/{topic}/slug/{}/", name_hash(slug)))
}

/// By [`note_id`]: the notes whose slug holds this word.
pub(crate) fn notes_with_word(topic: &Topic, word: &str) -> Folder<()> {
    Folder::new(format!("notebook/{topic}/word/{}/", name_hash(word)))
}

/// By the offset of the event that replaced or deleted it: each version that is yet to be pruned.
pub(crate) fn old_versions(topic: &Topic) -> Folder<OldVersion> {
    Folder::new(format!("notebook/{topic}/old/"))
}

/// Names a note in keys. The ids of a branch's notes start with the [`name_hash`] of the branch.
pub(crate) fn note_id(branch: &str, slug: &str) -> String {
    name_hash(branch) + &name_hash(slug)
}

/// Stands for a name in keys, which must be short and ASCII.
pub(crate) fn name_hash(name: &str) -> String {
    format!("{:.16}", Hash::of(&[name.as_bytes()]))
}

#[derive(Serialize, Deserialize)]
pub(crate) struct NoteIndexState {
    pub(crate) indexed: Indexed,
    /// The topic's floor. It rises only when the topic is deleted, which voids the index.
    pub(crate) floor: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct OldVersion {
    /// The [`note_id`] of its note.
    pub(crate) note: String,
    pub(crate) offset: u64,
}
