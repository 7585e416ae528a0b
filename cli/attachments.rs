//! Files that go with a message: sending them, and giving the receiver real local paths.

use std::io::IsTerminal;
use std::path::PathBuf;

use serde::Serialize;
use termlink_client::{Attachment, Client, Draft, Message, Result};

use crate::ui::output::warn;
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
        let (draft, mut files) = (draft.ready()?, Vec::new());
        for path in &self.files {
            files.push(
                client
                    .upload(path, progress(&path.to_string_lossy()))
                    .await?,
            );
        }
        Ok(draft.attach(&files))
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

#[derive(Clone, Serialize)]
pub(crate) struct LocalFile {
    #[serde(flatten)]
    pub(crate) file: Attachment,
    /// None if it could not be fetched.
    pub(crate) path: Option<PathBuf>,
}

impl Opened {
    /// One file that is gone must not keep the reader from all other mail, so only a failure of
    /// the link is an error.
    pub(crate) async fn new(client: &Client, message: Message) -> Result<Self> {
        let mut attachments = Vec::new();
        for file in Attachment::all_in(&message.metadata).unwrap_or_default() {
            let path = match client
                .download(&message, &file, progress(&file.safe_name()))
                .await
            {
                Err(error) if termlink_client::is_passing(&error) => return Err(error),
                fetched => fetched.inspect_err(|error| warn(error)).ok(),
            };
            attachments.push(LocalFile { file, path });
        }
        Ok(Self {
            message,
            attachments,
        })
    }

    pub(crate) async fn all(
        client: &Client,
        messages: impl IntoIterator<Item = Message>,
    ) -> Result<Vec<Self>> {
        let mut all = Vec::new();
        for message in messages {
            all.push(Self::new(client, message).await?);
        }
        Ok(all)
    }

    pub(crate) fn text(&self) -> String {
        let files = self
            .attachments
            .iter()
            .map(|LocalFile { file, path }| match path {
                Some(path) => format!("\n  attached: {}", escape_terminal(&path.to_string_lossy())),
                None => format!("\n  attached, but not fetched: {}", file.safe_name()),
            });
        render::placed(&self.message) + &files.collect::<String>()
    }
}

fn progress(name: &str) -> impl FnMut(u64, u64) + use<> {
    let (name, shown) = (escape_terminal(name), std::io::stderr().is_terminal());
    move |done, total| {
        if shown {
            let line = format!(
                "\r{name}: {}%{}",
                done * 100 / total.max(1),
                if done == total { "\n" } else { "" }
            );
            let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
        }
    }
}
