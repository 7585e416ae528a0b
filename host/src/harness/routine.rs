//! The tool calls that `--allow reading` approves by their arguments, which most harnesses' own
//! rules cannot look at.

use std::path::Path;

use termlink_client::Address;

use super::hooks::HookEvent;

/// The actions of the `job` tool by which an agent reads a job, and takes it or turns it down.
pub(super) const OWNERS_ACTIONS: [&str; 8] = [
    "list", "get", "logs", "wait", "diff", "accept", "checkout", "reject",
];

/// Whether a call needs no person.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Routine {
    No,
    Yes,
    /// It needs none if this is the agent's own user.
    IfOwnUser(Address),
}

impl Routine {
    /// Judges the call in `event`. `attachments` is the folder of the files that mail has brought.
    pub(crate) fn of(event: &HookEvent, attachments: &Path) -> Self {
        let tool = event.tool_name.as_deref().unwrap_or_default();
        let text = |key: &str| event.tool_input[key].as_str().unwrap_or_default();
        let has_files = event.tool_input.get("attach").is_some();

        match event.termlink_tool() {
            Some("job") if !has_files && OWNERS_ACTIONS.contains(&text("action")) => Self::Yes,
            Some("contact") if !has_files => {
                text("target").parse().map_or(Self::No, Self::IfOwnUser)
            }
            None if tool == "Read" && is_within(text("file_path"), attachments) => Self::Yes,
            None if tool == "read" && is_within(text("filePath"), attachments) => Self::Yes,
            _ => Self::No,
        }
    }
}

fn is_within(file: &str, dir: &Path) -> bool {
    match (Path::new(file).canonicalize(), dir.canonicalize()) {
        (Ok(real), Ok(dir)) => Path::new(file).is_absolute() && real.starts_with(dir),
        _ => false,
    }
}
