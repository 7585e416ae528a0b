use std::time::Duration;

use termlink_client::{Result, Topic};

use crate::app::output::note;
use crate::app::render::time;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print an address at which any WebSocket client can tail a topic
///
/// Each text frame is one message as JSON. The address holds a token that reads this one topic
/// with your rights, so keep it secret.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel url builds --ttl 1h")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// Start at this offset [default: at the end, when the client connects]
    #[arg(long, value_name = "OFFSET")]
    cursor: Option<u64>,
    /// How long the token lasts
    #[arg(long, value_name = "DURATION", default_value = "1d", value_parser = crate::app::input::duration)]
    ttl: Duration,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let tail = client
            .topics()
            .tail_url(self.name, self.cursor, self.ttl)
            .await?;
        cx.out.result(&tail, || tail.url.clone())?;

        if !cx.out.json {
            let mut advice = format!("Good until {}.", time(tail.expires));
            if let Some(file) = &tail.ca_file {
                advice += &format!(" Have the client trust {}.", file.display());
            }
            note(advice);
        }
        Ok(())
    }
}
