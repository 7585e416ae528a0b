use termlink_client::{Result, Topic};

use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print a topic as JSON Lines, with the proof that `channel verify` checks
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel export builds > builds.jsonl")]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.reader().await?.of_topic(&self.name).await?;
        client
            .topics()
            .export(self.name, |line| cx.out.raw_line(line))
            .await?;
        Ok(())
    }
}
