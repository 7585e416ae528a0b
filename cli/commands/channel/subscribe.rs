use std::time::Duration;

use data_encoding::BASE64;
use futures_util::{FutureExt, TryStreamExt};
use serde::Serialize;
use termlink_client::api::Advance;
use termlink_client::internal::Shown;
use termlink_client::protocol::limits::LISTED_MESSAGES;
use termlink_client::{Client, Result, Subscribe, ThreadId, Topic};
use termlink_host::agent::holder::note_seen;

use crate::app::output::{Output, note};
use crate::app::render;
use crate::app::since::Since;
use crate::app::views::Addressed;
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Print a topic's messages, with their signatures checked
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink channel subscribe builds --tail 20 --follow")]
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
    /// Start so long ago, or at this date or time
    #[arg(long, value_name = "WHEN", group = "start")]
    since: Option<Since>,
    /// Go on after what you last read with --resume, and note how far you get
    #[arg(long, group = "start", conflicts_with = "thread")]
    resume: bool,
    /// Stop after so many messages; 0 is no limit [default: 100, or all with --tail or --follow]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<u64>,
    /// Only this thread's messages
    #[arg(long, value_name = "TASK")]
    thread: Option<ThreadId>,
    /// Wait for new messages; reconnects and resumes by itself
    #[arg(long, short)]
    follow: bool,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let reader = cx.reader().await?;
        let client = if self.resume {
            reader.of_own_data()?
        } else {
            reader.of_topic(&self.name).await?
        };
        let mut messages = client.subscribe(self.request(&client)).await?;

        let mut shown = 0;
        let mut unrecorded: Vec<Shown> = Vec::new();
        loop {
            let next = match messages.try_next().now_or_never() {
                Some(ready) => ready,
                None => {
                    // Progress is recorded once for each page, when all of it is written out.
                    self.record_progress(&client, &mut unrecorded).await?;
                    messages.try_next().await
                }
            };
            let Some(message) = next? else { break };

            if Some(shown) == self.shown_limit() {
                note(format_args!(
                    "More remain: go on with `--cursor {}`, or use `--limit 0`.",
                    message.offset
                ));
                break;
            }

            let printed = Shown::in_passing(&message);
            if let Err(error) = print(cx.out, &Addressed::new(&client, message).await?) {
                client.shown().note(unrecorded).await;
                return Err(error);
            }
            shown += 1;
            unrecorded.push(printed);
        }
        self.record_progress(&client, &mut unrecorded).await?;

        if shown == 0 && !cx.out.json {
            note("No messages.");
        }
        Ok(())
    }

    fn request(&self, client: &Client) -> Subscribe {
        let mut request = Subscribe::to(self.name.clone());
        if let Some(offset) = self.cursor {
            request = request.from(offset);
        }
        if let Some(count) = self.tail {
            request = request.last(count);
        }
        if let Some(since) = self.since {
            request = request.since(Duration::from_millis(since.age(client)));
        }
        if self.resume {
            request = request.resume();
        }

        if let Some(thread) = &self.thread {
            request = request.thread(thread.clone());
        }
        if self.follow {
            request = request.follow();
        }
        if let Some(limit) = self.shown_limit() {
            // One more than is shown tells whether any remain.
            let extra = if self.follow { 0 } else { 1 };
            request = request.limit(limit.saturating_add(extra));
        }
        request
    }

    fn shown_limit(&self) -> Option<u64> {
        match self.limit {
            Some(0) => None,
            Some(limit) => Some(limit),
            None if self.follow || self.tail.is_some() => None,
            None => Some(DEFAULT_LIMIT),
        }
    }

    /// Remembers the messages that were `printed`, and empties the list. With `--resume`, it also
    /// moves the reader's place past them, and the hub marks any mail among them as read.
    async fn record_progress(&self, client: &Client, printed: &mut Vec<Shown>) -> Result<()> {
        let shown: Vec<_> = printed.iter().map(Shown::id).collect();
        client.shown().note(std::mem::take(printed)).await;
        let Some(last) = shown.last().filter(|_| self.resume) else {
            return Ok(());
        };

        let request = Advance {
            topic: self.name.clone(),
            up_to: last.offset,
        };
        client.wait(request).await?;

        for ids in shown.chunks(LISTED_MESSAGES) {
            note_seen(client, ids).await;
        }
        Ok(())
    }
}

fn print(out: &Output, addressed: &Addressed) -> Result<()> {
    let message = &addressed.message;
    if !out.json {
        return out.text(&render::message_to(message, addressed.to.as_ref()));
    }

    let payload_b64 = match &message.payload.0 {
        Some(body) if str::from_utf8(body).is_ok() => Some(BASE64.encode(body)),
        _ => None,
    };
    out.json_line(&Line {
        addressed,
        payload_b64,
    })
}

#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    addressed: &'a Addressed,
    /// Set for a body that is text. The message's own JSON has this field for any other body.
    #[serde(skip_serializing_if = "Option::is_none")]
    payload_b64: Option<String>,
}

/// How many messages are shown unless more are asked for.
const DEFAULT_LIMIT: u64 = 100;
