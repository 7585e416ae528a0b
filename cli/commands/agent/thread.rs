use termlink_client::{Client, Messages, Result, ThreadId};

use crate::app::views::{MessagesView, ThreadsView};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print a task's messages from every topic that you may read, oldest first; or list the threads
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink agent thread",
    "termlink agent thread PROJ-123",
].join("\n"))]
pub(crate) struct Args {
    /// The task, such as T-1429 or PROJ-123 [default: list the threads, latest first]
    #[arg(value_name = "TASK")]
    thread: Option<ThreadId>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        if let Some(thread) = self.thread {
            return print_thread(cx, &client, thread).await;
        }

        let view = ThreadsView::new(client.messages().threads().await?);
        cx.out.result(&view, || view.text())
    }
}

async fn print_thread(cx: &Context<'_>, client: &Client, thread: ThreadId) -> Result<()> {
    let if_none = format!("Thread {thread} has no messages that you can read.");
    let messages = Messages {
        messages: client.messages().thread(thread).await?,
        more: false,
    };

    let view = MessagesView::new(client, messages).await?;
    cx.out.result(&view, || view.text(&if_none))?;
    client.shown().note(view.shown()).await;
    Ok(())
}
