use serde::Serialize;
use termlink_client::api::{Retention, TopicSettings};
use termlink_client::{Result, Topic};

use crate::commands::context::Context;

/// Make a topic. One that exists is left as it is; `channel set` changes it
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel create builds --retention days:30")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// What it is for
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// Close it to all but you and those you allow
    #[arg(long)]
    private: bool,
    /// What to keep: forever, days:N, messages:N or latest
    #[arg(long, default_value = "forever")]
    retention: Retention,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let name = self.name;
        let settings = TopicSettings {
            description: self.description.unwrap_or_default(),
            private: self.private,
            retention: self.retention,
        };
        let client = cx.connect().await?;
        let created = client.topics().create(name.clone(), settings).await?;

        // An open topic is not to be had under a name that was private.
        let stays_private = created
            && !self.private
            && client
                .topics()
                .describe(name.clone())
                .await?
                .summary
                .settings
                .private;

        let text = if stays_private {
            format!("created {name} as a private topic, since a private topic had this name")
        } else if created {
            format!("created {name}")
        } else {
            format!("{name} exists, and is unchanged")
        };
        cx.out.result(&CreateResult { name, created }, || text)
    }
}

#[derive(Serialize)]
struct CreateResult {
    name: Topic,
    created: bool,
}
