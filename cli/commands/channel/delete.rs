use serde_json::json;
use termlink_client::api::DeleteTopic;
use termlink_client::{Result, Topic};

use crate::context::Context;

/// Delete a topic with its messages and attachments, for good. For its maker, or an admin
///
/// A topic that takes its name goes on from its last offset.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        cx.connect()
            .await?
            .call(DeleteTopic {
                topic: self.name.clone(),
            })
            .await?;
        cx.out
            .result(&json!({ "name": self.name, "deleted": true }), || {
                format!("deleted {}", self.name)
            })
    }
}
