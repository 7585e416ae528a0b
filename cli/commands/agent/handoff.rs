use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use termlink_client::{Draft, Result, Target, ThreadId, now};

use super::contact::Peer;
use super::delivery::SentMessage;
use crate::context::Context;
use crate::handoff::task_file::TaskFile;
use crate::ui::input;
use crate::ui::output::warn;
use crate::ui::render;
use crate::ui::views::SentView;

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
        let mut body = format!("[{}] ", self.task_id).into_bytes();
        body.extend(text);

        let delivery = &self.peer.delivery;
        let sent = delivery
            .send(cx, self.peer.destination(), Draft::chat(body))
            .await?;

        // Failing now would invite the caller to send the handoff a second time.
        if let Err(error) = record_handoff(&file, &sent, &self.peer.target) {
            warn(format_args!(
                "the handoff is sent, but not noted in the task's file: {error}"
            ));
        }

        delivery.wait_and_print(cx, &sent).await
    }
}

fn record_handoff(file: &TaskFile, sent: &SentMessage, to: &Target) -> Result<()> {
    let outcome = match &sent.view {
        SentView::Delivered { delivered, id, .. } => {
            format!("offset {}, id {id}", delivered.offset)
        }
        SentView::Queued { queued } => format!("queued as {}, not delivered", queued.id),
    };

    let time = render::rfc3339(now());
    let entry = format!("- {time} handoff from {} to {to}: {outcome}", sent.from);
    file.add_update(&entry, &outcome)
}
