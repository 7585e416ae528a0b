use serde::Serialize;
use termlink_client::api::Advance;
use termlink_client::{MessageId, Result, Topic};

use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Mark a topic as read. The mark never moves back, and `subscribe --resume` goes on after it
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel ack builds --up-to 41")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// The last offset that you have read [default: the topic's last]
    #[arg(long, value_name = "OFFSET")]
    up_to: Option<u64>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let topic = self.name;
        let info = client.topics().describe(topic.clone()).await?;

        if let Some(offset) = self.up_to {
            client
                .shown()
                .require_unchanged(MessageId::new(&topic, offset))
                .await?;
        }

        let wanted = self.up_to.or(info.summary.latest_offset);
        if let Some(up_to) = wanted {
            let topic = topic.clone();
            client.call(Advance { topic, up_to }).await?;
        }

        let up_to = wanted.max(info.read_up_to(client.identity().fingerprint()));
        cx.out.result(
            &AckResult {
                topic: &topic,
                up_to,
            },
            || match up_to {
                Some(offset) => format!("{topic} is read up to #{offset}"),
                None => format!("{topic} has no messages"),
            },
        )
    }
}

#[derive(Serialize)]
struct AckResult<'a> {
    topic: &'a Topic,
    up_to: Option<u64>,
}
