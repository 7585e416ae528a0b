use serde::Serialize;
use termlink_client::Result;
use termlink_client::api::TopicSummary;

use crate::app::render::table;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// List the topics that you can see
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel list --prefix dm:")]
pub(crate) struct Args {
    /// Only the topics whose names start with this, such as dm:
    #[arg(long)]
    prefix: Option<String>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let reader = cx.reader().await?;
        let sees_private = reader.is_known();
        let client = reader.of_shared_data();

        let prefix = self.prefix.unwrap_or_default().to_lowercase();
        let mut topics = client.topics().list(&prefix).await?;
        topics.retain(|topic| sees_private || !topic.settings.private);

        let report = ListResult { topics };
        cx.out.result(&report, || {
            let header = ["TOPIC", "MESSAGES", "ACCESS", "DESCRIPTION"];
            table(header, report.topics.iter().map(row))
        })
    }
}

#[derive(Serialize)]
struct ListResult {
    topics: Vec<TopicSummary>,
}

fn row(topic: &TopicSummary) -> [String; 4] {
    let settings = &topic.settings;
    let access = if settings.private { "private" } else { "open" };
    [
        topic.name.to_string(),
        topic.count.to_string(),
        access.to_owned(),
        settings.description.clone(),
    ]
}
