//! The `--attach` flag, and messages with the local paths of their files.

use std::path::PathBuf;

use termlink_client::MessageWithFiles;

use crate::ui::render::{self, escape_terminal};

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Attach {
    /// A file to send along, of up to 64 MiB; may be repeated
    #[arg(long = "attach", value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
}

/// A message for people, with a line for each of its files.
pub(crate) fn text(mail: &MessageWithFiles) -> String {
    let mut lines = vec![render::placed(&mail.message)];
    for attachment in &mail.attachments {
        lines.push(match &attachment.path {
            Some(path) => format!("  attached: {}", escape_terminal(&path.to_string_lossy())),
            None => format!(
                "  attached, but not fetched: {}",
                attachment.file.safe_name()
            ),
        });
    }
    lines.join("\n")
}
