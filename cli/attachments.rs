//! The `--attach` flag, and messages with the local paths of their files.

use std::path::PathBuf;

use serde::Serialize;
pub(crate) use termlink_client::LocalFile;
use termlink_client::{Client, Draft, Message, MessageWithFiles, Result};

use crate::ui::observer::Stderr;
use crate::ui::render::{self, escape_terminal};

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct Attach {
    /// A file to send along, of up to 64 MiB; may be repeated
    #[arg(long = "attach", value_name = "FILE")]
    pub(crate) files: Vec<PathBuf>,
}

impl Attach {
    /// Uploads the files, once the message itself has passed its checks.
    pub(crate) async fn onto(&self, client: &Client, draft: Draft) -> Result<Draft> {
        client.attach_files(draft, &self.files, &Stderr).await
    }
}

/// A message, with its files on this host.
#[derive(Clone, Serialize)]
pub(crate) struct Opened {
    #[serde(flatten)]
    pub(crate) message: Message,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) attachments: Vec<LocalFile>,
}

impl Opened {
    pub(crate) async fn all(
        client: &Client,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for mail in client.with_files(messages, &Stderr).await? {
            all.push(Self {
                message: mail.message,
                attachments: mail.attachments,
            });
        }
        Ok(all)
    }

    pub(crate) fn text(&self) -> String {
        let mut mail = MessageWithFiles::new(self.message.clone());
        mail.attachments = self.attachments.clone();
        text(&mail)
    }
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
