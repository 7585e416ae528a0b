//! The `--attach` flag, and messages with the local paths of their files.

use std::path::PathBuf;

use termlink_client::MessageWithFiles;

use crate::app::command_hints::COMMANDS;
use crate::app::render::{self, escape_terminal};

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Attach {
    /// A file to send along, of up to 64 MiB; may be repeated
    #[arg(long = "attach", value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
}

/// A message for people, with the path or the error of each of its files.
pub(crate) fn text(mail: &MessageWithFiles) -> String {
    render::placed(&mail.message, None) + &file_lines(mail)
}

/// The lines about a message's files, each after a line break.
pub(crate) fn file_lines(mail: &MessageWithFiles) -> String {
    let mut lines = Vec::new();
    for attachment in &mail.attachments {
        if let Some(path) = &attachment.path {
            lines.push(format!("attached: {}", path.display()));
        }
        if let Some(error) = &attachment.error {
            let name = attachment.file.safe_name();
            lines.push(format!("attached, but not fetched: {name}: {error}"));
            lines.push(COMMANDS.word(error.clone()).hint);
        }
    }

    let indented = |line: &String| format!("\n  {}", escape_terminal(line));
    lines.iter().map(indented).collect()
}
