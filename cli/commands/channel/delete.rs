use serde::Serialize;
use termlink_client::{Result, Topic};

use crate::commands::context::Context;

/// Delete a topic with its messages and attachments, for good. For its maker, or an admin
///
/// A topic that takes its name goes on from its last offset, and is private if this one was.
/// Repeating a deletion is safe.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel delete builds")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        client.topics().delete(self.name.clone()).await?;

        let report = DeleteResult {
            name: self.name,
            deleted: true,
        };
        cx.out
            .result(&report, || format!("deleted {}", report.name))
    }
}

#[derive(Serialize)]
struct DeleteResult {
    name: Topic,
    deleted: bool,
}
