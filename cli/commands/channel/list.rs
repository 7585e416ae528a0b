use serde::Serialize;
use termlink_client::Result;
use termlink_client::api::TopicSummary;

use crate::context::Context;
use crate::ui::render::table;

/// List the topics that you can see
#[derive(Debug, clap::Args)]
pub(crate) struct Args {}

#[derive(Serialize)]
struct Report {
    topics: Vec<TopicSummary>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let report = Report {
            topics: cx.connect().await?.topics().await?,
        };
        let row = |TopicSummary {
                       name,
                       count,
                       settings,
                       ..
                   }: &TopicSummary| {
            let access = if settings.private { "private" } else { "open" };
            [
                name.to_string(),
                count.to_string(),
                access.to_owned(),
                settings.description.clone(),
            ]
        };
        cx.out.result(&report, || {
            table(
                ["TOPIC", "MESSAGES", "ACCESS", "DESCRIPTION"],
                report.topics.iter().map(row),
            )
        })
    }
}
