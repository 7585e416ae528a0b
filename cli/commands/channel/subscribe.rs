use std::time::Duration;

use data_encoding::BASE64;
use futures_util::{FutureExt, TryStreamExt};
use serde::Serialize;
use termlink_client::api::Advance;
use termlink_client::{Message, Result, Subscribe, ThreadId, Topic};

use crate::context::Context;
use crate::ui::output::note;

/// How many messages are shown unless more are asked for.
const DEFAULT_LIMIT: u64 = 100;

/// Print a topic's messages, with their signatures checked
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The topic's name
    #[arg(value_name = "TOPIC")]
    name: Topic,
    /// Start at this offset [default: the oldest that is kept]
    #[arg(long, value_name = "OFFSET", group = "start")]
    cursor: Option<u64>,
    /// Start so many messages before the end
    #[arg(long, value_name = "N", group = "start")]
    tail: Option<u64>,
    /// Start so long ago
    #[arg(long, value_name = "DURATION", group = "start", value_parser = crate::ui::input::duration)]
    since: Option<Duration>,
    /// Go on after what you last read with --resume, and note how far you get
    #[arg(long, group = "start", conflicts_with = "thread")]
    resume: bool,
    /// Stop after so many messages; 0 is no limit [default: 100, none with --follow]
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    /// Only this thread's messages
    #[arg(long, value_name = "T-N")]
    thread: Option<ThreadId>,
    /// Wait for new messages; reconnects and resumes by itself
    #[arg(long, short)]
    follow: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    message: &'a Message,
    /// For a body that is text; any other has it already.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_b64: Option<String>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let limit = self
            .limit
            .or((!self.follow).then_some(DEFAULT_LIMIT))
            .filter(|&limit| limit > 0);
        let mut request = Subscribe::to(self.name.clone());
        request = self.cursor.into_iter().fold(request, Subscribe::from);
        request = self.tail.into_iter().fold(request, Subscribe::last);
        request = self.since.into_iter().fold(request, Subscribe::since);
        request = self.thread.into_iter().fold(request, Subscribe::thread);
        // One more than is shown tells whether any remain.
        let fetched = limit.map(|limit| limit.saturating_add((!self.follow).into()));
        request = fetched.into_iter().fold(request, Subscribe::limit);
        if self.follow {
            request = request.follow();
        }
        if self.resume {
            request = request.resume();
        }
        let client = cx.connect().await?;
        let mut messages = client.subscribe(request).await?;
        let (mut shown, mut unreported) = (0, None);
        let report = async |last: Option<u64>| match last.filter(|_| self.resume) {
            Some(up_to) => {
                client
                    .wait(Advance {
                        topic: self.name.clone(),
                        up_to,
                    })
                    .await
            }
            None => Ok(()),
        };
        loop {
            // Progress is noted once for each page, when all of it has been written out.
            let next = match messages.try_next().now_or_never() {
                Some(ready) => ready,
                None => {
                    report(unreported.take()).await?;
                    messages.try_next().await
                }
            };
            let Some(message) = next? else { break };
            if Some(shown) == limit {
                note(format_args!(
                    "More remain: go on with `--cursor {}`, or use `--limit 0`.",
                    message.offset
                ));
                break;
            }
            if cx.out.json {
                let text = message
                    .payload
                    .0
                    .as_deref()
                    .filter(|body| str::from_utf8(body).is_ok());
                cx.out.json_line(&Line {
                    message: &message,
                    payload_b64: text.map(|text| BASE64.encode(text)),
                })?;
            } else {
                cx.out.message(&message)?;
            }
            (shown, unreported) = (shown + 1, Some(message.offset));
        }
        report(unreported).await?;
        if shown == 0 && !cx.out.json {
            note("No messages.");
        }
        Ok(())
    }
}
