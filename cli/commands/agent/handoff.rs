use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use termlink_client::{Draft, Result, ThreadId, now};

use super::contact::Peer;
use crate::commands::sending::Sent;
use crate::context::Context;
use crate::handoff::task_file::TaskFile;
use crate::ui::input;
use crate::ui::output::warn;
use crate::ui::render;

/// Hand a task to a peer, and note that in the task's file
///
/// The project must have `.tasks/active/T-N-*.md`. It sends `[T-N] MESSAGE`, then adds a
/// line under the file's `## Updates` heading.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    peer: Peer,
    /// The task, such as T-1429
    #[arg(value_name = "T-N")]
    task_id: ThreadId,
    /// What the peer needs to know
    #[arg(allow_hyphen_values = true)]
    message: OsString,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let text = input::legible(self.message.into_vec())?;
        let file = TaskFile::find(&self.task_id)?;
        let draft = Draft::chat([format!("[{}] ", self.task_id).into_bytes(), text].concat());
        let note = |sender, sent: &Sent| {
            let outcome = match sent {
                Sent::Delivered { delivered, id, .. } => {
                    format!("offset {}, id {id}", delivered.offset)
                }
                Sent::Queued { queued } => format!("queued as {}, not delivered", queued.id),
            };
            let entry = format!(
                "- {} handoff from {sender} to {}: {outcome}",
                render::rfc3339(now()),
                self.peer.target
            );
            // Failing now would invite the caller to send it a second time.
            if let Err(error) = file.add_update(&entry, &outcome) {
                warn(format_args!(
                    "the handoff is sent, but not noted in the task's file: {error}"
                ));
            }
        };
        self.peer
            .delivery
            .send(cx, self.peer.destination(), draft, note)
            .await
    }
}
