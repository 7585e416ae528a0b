use termlink_client::protocol::text::{decode, split_bom};
use termlink_client::{Draft, Result, ThreadId, now};

use super::contact::Peer;
use super::delivery::SentMessage;
use crate::app::body::Body;
use crate::app::handoff::task_file::{TaskFile, Update};
use crate::app::output::warn;
use crate::app::render;
use crate::app::send::Sent;
use crate::app::views::SentView;
use crate::commands::context::Context;

/// Hand a task to a peer, and note that in the task's file
///
/// The project must have `.tasks/active/TASK-*.md`. It sends `[TASK] TEXT`, then adds an
/// entry under the file's `## Updates` heading.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink agent handoff builder T-1429 --file note.md")]
pub(crate) struct Args {
    #[command(flatten)]
    peer: Peer,
    /// The task, such as T-1429
    #[arg(value_name = "TASK")]
    task_id: ThreadId,
    #[command(flatten)]
    body: Body,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let file = TaskFile::find(&self.task_id)?;
        let text = self.body.legible()?;
        let mut body = format!("[{}] ", self.task_id).into_bytes();
        body.extend(split_bom(&text).1);

        let sent = self.peer.send(cx, Draft::chat(body)).await?;

        // Failing now would invite the caller to send the handoff a second time.
        if let Err(error) = record_handoff(&file, &sent, &decode(&text)) {
            warn(format_args!(
                "the handoff is sent, but not noted in the task's file: {error}"
            ));
        }

        self.peer.delivery.wait_and_print(cx, sent).await
    }
}

fn record_handoff(file: &TaskFile, sent: &SentMessage, message: &str) -> Result<()> {
    let copies = match &sent.sent {
        Sent::One(one) => vec![(one.to.to_string(), &one.view)],
        Sent::Group(group) => group.deliveries().collect(),
    };
    for (to, view) in copies {
        let outcome = match view {
            SentView::Delivered { delivered, id, .. } => {
                format!("offset {}, id {id}", delivered.offset)
            }
            SentView::Queued { queued } => format!("queued as {}, not delivered", queued.id),
        };

        file.add_update(&Update {
            time: render::rfc3339(now()),
            from: sent.from.to_string(),
            to,
            message: render::preview(message, MESSAGE_CHARS),
            outcome,
        })?;
    }
    Ok(())
}

/// How much of the message the task's file gets.
const MESSAGE_CHARS: usize = 200;
