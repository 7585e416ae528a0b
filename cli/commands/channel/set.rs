use termlink_client::api::{Retention, SetTopic};
use termlink_client::{Result, Topic};

use crate::app::render::counted;
use crate::commands::context::Context;

/// Change a topic's description or retention. For its maker, or an admin
///
/// What a shorter retention does not cover expires at once, and for good.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true).args(["description", "retention"]))]
#[command(after_help = "termlink channel set builds --retention messages:1000")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// What it is for
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// What to keep: forever, days:N, messages:N or latest
    #[arg(long)]
    retention: Option<Retention>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let request = SetTopic {
            topic: self.name,
            description: self.description,
            retention: self.retention,
        };
        let client = cx.connect().await?;
        let topic = client.topics().set(request).await?;

        let text = format!(
            "{} has the retention {}, and holds {}",
            topic.name,
            topic.settings.retention,
            counted(topic.count, "message")
        );
        cx.out.result(&topic, || text)
    }
}
