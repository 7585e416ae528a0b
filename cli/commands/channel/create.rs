use serde::Serialize;
use termlink_client::api::{Retention, TopicSettings};
use termlink_client::{Result, Topic};

use crate::context::Context;
use crate::output::warn;

/// Make a topic. One that exists is left as it is
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The topic's name
    name: Topic,
    /// What it is for
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: Option<String>,
    /// Close it to all but you and those you allow
    #[arg(long)]
    private: bool,
    /// The least to keep: forever, days:N, messages:N or latest. The hub does not yet trim the rest
    #[arg(long, default_value = "forever")]
    retention: Retention,
}

#[derive(Serialize)]
struct Report {
    name: Topic,
    created: bool,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Self { name, description, private, retention } = self;
        let settings =
            TopicSettings { description: description.unwrap_or_default(), private, retention };
        let created = cx.connect().await?.create_topic(name.clone(), settings).await?;
        if created && retention != Retention::Forever {
            warn("the retention is recorded, but this hub keeps every message");
        }
        let text = if created {
            format!("created {name}")
        } else {
            format!("{name} exists, and is unchanged")
        };
        cx.out.result(&Report { name, created }, || text)
    }
}
