use serde::Serialize;
use termlink_client::{Fingerprint, Result, Target, Topic};

use crate::app::render::counted;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Count a topic's messages after the last one that you have acknowledged or read
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel unread builds")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// Count for this reader [default: you]
    #[arg(long, value_name = "AGENT")]
    sender: Option<Target>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let reader = match self.sender {
            Some(target) => client.members().resolve(target).await?.fingerprint(),
            None => client.identity().fingerprint(),
        };

        let info = client.topics().describe(self.name.clone()).await?;
        let up_to = info.read_up_to(reader);
        let offsets = info.unread_by(reader);
        let unread = offsets.end - offsets.start;

        let report = UnreadResult {
            topic: &self.name,
            sender_id: reader,
            unread,
            unread_count: unread,
            up_to,
            first_unread: offsets.min(),
            latest_offset: info.summary.latest_offset,
        };
        cx.out.result(&report, || report.text())
    }
}

#[derive(Serialize)]
struct UnreadResult<'a> {
    topic: &'a Topic,
    sender_id: Fingerprint,
    unread: u64,
    /// The same, under the name that scripts for the other termlink read.
    unread_count: u64,
    up_to: Option<u64>,
    first_unread: Option<u64>,
    latest_offset: Option<u64>,
}

impl UnreadResult<'_> {
    fn text(&self) -> String {
        let topic = self.topic;
        match self.first_unread {
            Some(first) => format!(
                "{} unread in {topic}, from #{first} on",
                counted(self.unread, "message")
            ),
            None => format!("nothing is unread in {topic}"),
        }
    }
}
