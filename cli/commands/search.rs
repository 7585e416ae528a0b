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
        let search = Search {
            words: self.words,
            since: self.since.map(millis),
            from: self.from,
            topic: self.topic,
            thread: None,
            before: self.before,
            limit: Some(self.limit),
        };
        let client = cx.connect().await?;
        let found = client.search(search).await?;

        let if_none = "No message holds all of those words.";
        cx.out.messages(&found, &found.messages, if_none)?;
        if found.more
            && let Some(last) = found.messages.last()
        {
            note(format_args!("There are more: add `--before {}`.", last.id));
        }
        Ok(())
    }
}
