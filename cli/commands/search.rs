use termlink_client::api::Search;
use termlink_client::{MessageId, Result, Target, Topic};

use crate::app::output::note;
use crate::app::since::Since;
use crate::app::views::MessagesView;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Find the messages that hold every word, newest first
///
/// It reads the log backwards, so --topic and --since make a search of a large hub quick.
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink search schema migration --since 7d")]
pub(crate) struct Args {
    /// What the body must hold, in any letter case
    #[arg(value_name = "WORD", required = true)]
    words: Vec<String>,
    /// Only messages since then: a duration, a date or a time
    #[arg(long, value_name = "WHEN")]
    since: Option<Since>,
    /// Only this sender's
    #[arg(long, value_name = "AGENT")]
    from: Option<Target>,
    /// Only this topic's
    #[arg(long)]
    topic: Option<Topic>,
    /// The most messages on a page
    #[arg(long, short = 'n', value_name = "N", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..=256))]
    limit: u64,
    /// The next page: only messages older than this one
    #[arg(long, value_name = "ID")]
    before: Option<MessageId>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        let search = Search {
            words: self.words,
            since: self.since.map(|since| since.age(&client)),
            from: self.from,
            topic: self.topic,
            thread: None,
            before: self.before,
            limit: Some(self.limit),
        };
        let found = MessagesView::new(&client, client.messages().search(search).await?).await?;

        let if_none = "No message holds all of those words.";
        cx.out.result(&found, || found.text(if_none))?;
        client.shown().note(found.shown()).await;
        if found.more
            && let Some(last) = found.messages.last()
        {
            note(format_args!(
                "There are more: add `--before {}`.",
                last.message.id
            ));
        }
        Ok(())
    }
}
