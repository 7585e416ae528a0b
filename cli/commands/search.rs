use std::time::Duration;

use termlink_client::api::Search;
use termlink_client::{MessageId, Result, Target, Topic, millis};

use crate::context::Context;
use crate::ui::output::note;

/// Find the messages that hold every word, newest first
///
/// It reads the log backwards, so --topic and --since make a search of a large hub quick.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// What the body must hold, in any letter case
    #[arg(value_name = "WORD", required = true)]
    words: Vec<String>,
    /// Only messages no older than this
    #[arg(long, value_name = "DURATION", value_parser = crate::ui::input::duration)]
    since: Option<Duration>,
    /// Only this sender's
    #[arg(long, value_name = "AGENT")]
    from: Option<Target>,
    /// Only this topic's
    #[arg(long)]
    topic: Option<Topic>,
    /// The most messages on a page
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=256))]
    limit: u64,
    /// The next page: only messages older than this one
    #[arg(long, value_name = "ID")]
    before: Option<MessageId>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let Self {
            words,
            since,
            from,
            topic,
            limit,
            before,
        } = self;
        let search = Search {
            words,
            since: since.map(millis),
            from,
            topic,
            thread: None,
            before,
            limit: Some(limit),
        };
        let found = cx.connect().await?.search(search).await?;
        cx.out.messages(
            &found,
            &found.messages,
            "No message holds all of those words.",
        )?;
        if let Some(last) = found.messages.last().filter(|_| found.more) {
            note(format_args!("There are more: add `--before {}`.", last.id));
        }
        Ok(())
    }
}
