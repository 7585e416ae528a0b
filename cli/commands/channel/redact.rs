use serde::Serialize;
use termlink_client::{MessageId, Result, Topic};

use crate::commands::context::Context;

/// Erase a message's body from the hub's disk. For its author, or an admin
///
/// Its type and metadata stay, a signed record says who erased it, and the topic still verifies.
/// Those who have read it still know it, so replace a leaked secret too.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel redact builds 41")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// The message's offset
    offset: u64,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let record = client.topics().redact(self.name, self.offset).await?;

        let report = RedactResult {
            redacted: MessageId::new(&record.topic, self.offset),
            record: record.id(),
        };
        let text = format!(
            "erased the body of #{}; the record of that is #{}",
            self.offset, record.offset
        );
        cx.out.result(&report, || text)
    }
}

#[derive(Serialize)]
struct RedactResult {
    redacted: MessageId,
    record: MessageId,
}
