use termlink_client::{Messages, Result, ThreadId};

use crate::context::Context;

/// Print a task's messages from every topic that you may read, oldest first
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The task, such as T-1429
    #[arg(value_name = "T-N")]
    thread: ThreadId,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let thread = Messages {
            messages: client.whole_thread(self.thread.clone()).await?,
            more: false,
        };

        let if_none = format!("No message that you may read is in {}.", self.thread);
        cx.out.messages(&thread, &thread.messages, &if_none)
    }
}
