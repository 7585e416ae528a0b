//! Putting an agent's closing words together from their chunks.

use std::mem;

/// The messages since the agent's last tool call. Its report is in those.
#[derive(Default)]
pub(super) struct Reply {
    pub(super) text: Option<String>,
    message_id: Option<String>,
    /// Whether a tool call has come since the last text.
    is_outdated: bool,
}

impl Reply {
    /// Adds a chunk, and returns whether it begins another message than the last one's.
    pub(super) fn push(&mut self, message_id: Option<String>, chunk: &str) -> bool {
        let is_new_message = message_id != self.message_id;
        self.message_id = message_id;

        let text = self.text.get_or_insert_default();
        if !chunk.trim().is_empty() && mem::take(&mut self.is_outdated) {
            text.clear();
        }
        if is_new_message && !text.is_empty() {
            text.push_str("\n\n");
        }
        text.push_str(chunk);
        is_new_message
    }

    /// The next text replaces what has been said.
    pub(super) fn note_tool_call(&mut self) {
        self.is_outdated = true;
    }

    /// Whether the last thing that the agent did was to call a tool.
    pub(super) fn ends_with_tool_call(&self) -> bool {
        self.is_outdated
    }
}
