use termlink_client::{Messages, Result, ThreadId};

use crate::context::Context;
use crate::ui::views::MessagesView;

/// Print a task's messages from every topic that you may read, oldest first
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The task, such as T-1429 or PROJ-123
    #[arg(value_name = "TASK")]
    thread: ThreadId,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let thread = Messages {
            messages: client.whole_thread(self.thread.clone()).await?,
            more: false,
        };

        let if_none = format!("Thread {} has no messages that you can read.", self.thread);
        let view = MessagesView::new(&client, thread).await?;
        cx.out.result(&view, || view.text(&if_none))
    }
}
