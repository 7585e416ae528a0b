use termlink_client::{Result, ThreadId};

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
        let mut all = client.thread(self.thread.clone(), None).await?;
        while all.more {
            let page = client
                .thread(self.thread.clone(), all.messages.last().map(|last| last.id))
                .await?;
            all.messages.extend(page.messages);
            all.more = page.more;
        }
        cx.out.messages(
            &all,
            &all.messages,
            &format!("No message that you may read is in {}.", self.thread),
        )
    }
}
