use serde::Serialize;
use termlink_client::internal::Shown;
use termlink_client::{LogQuery, Result, Target, ThreadId};

use crate::app::output::note;
use crate::app::since::Since;
use crate::app::views::Addressed;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print what was said in all that you may read, oldest first
///
/// That is channels, private messages and jobs, also those of the hosts that you own. By itself it
/// prints the latest 100 messages. It marks no mail as read.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink log --since yesterday",
    "termlink log --follow",
    "termlink log --thread PROJ-123 --from builder",
].join("\n"))]
pub(crate) struct Args {
    /// Start so long ago, or at this date or time
    #[arg(long, value_name = "WHEN", group = "start")]
    since: Option<Since>,
    /// Go on after the message that had this `cursor` in --json
    #[arg(long, value_name = "N", group = "start")]
    cursor: Option<u64>,
    /// Only this thread, from its beginning
    #[arg(long, value_name = "TASK")]
    thread: Option<ThreadId>,
    /// Only what this agent or @HOST wrote
    #[arg(long, value_name = "AGENT")]
    from: Option<Target>,
    /// Stop after so many messages, which without --since or --cursor are the latest; 0 is no limit. With --follow, start with so many
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// Wait for new messages; reconnects and resumes by itself
    #[arg(long, short)]
    follow: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;

        let mut query = LogQuery::default();
        query.last = self.last();
        query.cursor = self.cursor;
        query.since = self.since.map(|since| since.age(&client));
        query.thread = self.thread;
        query.from = self.from;
        query.limit = self.limit.filter(|&limit| limit > 0 && !self.follow);
        query.follow = self.follow;

        let mut log = client.messages().log(query).await?;
        let mut is_empty = true;
        while let Some(entry) = log.next().await? {
            let shown = Shown::in_passing(&entry.message);
            let addressed = Addressed::new(&client, entry.message).await?;
            if cx.out.json {
                let cursor = entry.cursor;
                cx.out.json_line(&Line { addressed, cursor })?;
            } else {
                cx.out.text(&addressed.text())?;
            }
            client.shown().note([shown]).await;
            is_empty = false;
        }

        if is_empty && !cx.out.json {
            note("No messages.");
        }
        Ok(())
    }

    /// How far from the end to start, if nothing else says where.
    fn last(&self) -> Option<u64> {
        match self.limit {
            Some(0) => None,
            Some(limit) => Some(limit),
            None if self.thread.is_some() => None,
            None => Some(LATEST),
        }
    }
}

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    addressed: Addressed,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<u64>,
}

const LATEST: u64 = 100;
