//! The keys of handoff notes.

use termlink_protocol::Topic;
use termlink_protocol::api::NoteEvent;

use super::Folder;

/// Derived: by offset, what has been saved and deleted in a repository's topic.
pub(crate) fn notes(topic: &Topic) -> Folder<NoteEvent> {
    Folder::new(format!("note/{topic}/"))
}
