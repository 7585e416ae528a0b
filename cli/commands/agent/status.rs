use serde::Serialize;
use termlink_client::api::{ListSent, Receipt, Stage};
use termlink_client::internal::read_once_shown;
use termlink_client::{Client, MessageId, Millis, Progress, Result, Tracking};
use termlink_host::agent::holder::mark_read;

use crate::app::hints;
use crate::app::input::Until;
use crate::app::observer::Stderr;
use crate::app::render::{self, joined, table, time};
use crate::commands::context::Context;
use crate::commands::traits::Traits;

/// Show whether a message is stored, notified, read or answered
#[derive(Debug, clap::Args)]
#[command(after_help = "termlink agent status 3fa9c2d1e0b4-12 --wait read")]
pub(crate) struct Args {
    /// The message's id [default: list what you sent lately]
    id: Option<MessageId>,
    /// Wait until it is read, or answered
    #[arg(long, value_name = "WHAT", requires = "id")]
    wait: Option<Until>,
}

impl Args {
    pub(crate) fn traits(&self) -> Traits {
        Traits::READS
    }

    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        match self.id {
            Some(id) => self.show_one(cx, &client, id).await,
            None => list_recent(cx, &client).await,
        }
    }

    async fn show_one(&self, cx: &Context<'_>, client: &Client, id: MessageId) -> Result<()> {
        let tracking = Tracking::until(self.wait.map(Stage::from));
        let tracked = match client.mail().track(id, tracking, &Stderr).await {
            Err(error) if self.wait.is_some() => return Err(hints::for_wait(error, id)),
            outcome => outcome?,
        };

        let report = StatusResult::new(tracked.progress);
        cx.out.result(&report, || report.text())?;

        // Only someone who waited for the answer has asked to read it.
        if matches!(self.wait, Some(Until::Answer)) {
            mark_read(client, read_once_shown(&tracked.answer)).await;
        }
        Ok(())
    }
}

async fn list_recent(cx: &Context<'_>, client: &Client) -> Result<()> {
    let mut recent = Recent { sent: Vec::new() };
    for id in client.call(ListSent { limit: RECENT }).await? {
        recent.sent.push(StatusResult::new(
            client
                .mail()
                .track(id, Tracking::until(None), &())
                .await?
                .progress,
        ));
    }

    cx.out.result(&recent, || {
        if recent.sent.is_empty() {
            return format!("{} has sent no mail.", client.identity().address);
        }
        let rows = recent.sent.iter().map(StatusResult::row);
        table(["ID", "SENT", "TO", "STATE", "MESSAGE"], rows)
    })
}

#[derive(Serialize)]
struct Recent {
    sent: Vec<StatusResult>,
}

/// With several recipients, a time is when the last of them got so far.
#[derive(Serialize)]
struct StatusResult {
    #[serde(flatten)]
    progress: Progress,
    stored_at: Millis,
    notified_at: Option<Millis>,
    read_at: Option<Millis>,
    answered_at: Option<Millis>,
}

impl StatusResult {
    fn new(progress: Progress) -> Self {
        let receipts = &progress.receipts;
        Self {
            stored_at: progress.message.ts,
            notified_at: when_all(receipts, |receipt| receipt.notified_at),
            read_at: when_all(receipts, |receipt| receipt.read_at),
            answered_at: when_all(receipts, |receipt| receipt.answered_at),
            progress,
        }
    }

    fn text(&self) -> String {
        let rows = self.progress.receipts.iter().map(receipt_row);
        let message = &self.progress.message;
        let recipient = self
            .progress
            .receipts
            .first()
            .map(|receipt| &receipt.recipient);
        let mut paragraphs = vec![
            render::placed(message, recipient),
            table(["TO", "STATE", "NOTIFIED", "READ", "ANSWERED"], rows),
        ];
        if let Some(answer) = &self.progress.answer {
            paragraphs.push(render::placed(answer, Some(&message.sender)));
        }
        paragraphs.join("\n\n")
    }

    fn row(&self) -> [String; 5] {
        let message = &self.progress.message;
        let receipts = &self.progress.receipts;
        [
            message.id.to_string(),
            time(message.ts),
            joined(receipts.iter().map(|receipt| &receipt.recipient)),
            self.progress.state.to_string(),
            message.text().chars().take(PREVIEW_CHARS).collect(),
        ]
    }
}

/// The latest of the receipts' times; none while any receipt lacks one.
fn when_all(receipts: &[Receipt], time_of: fn(&Receipt) -> Option<Millis>) -> Option<Millis> {
    let times: Option<Vec<_>> = receipts.iter().map(time_of).collect();
    times?.into_iter().max()
}

fn receipt_row(receipt: &Receipt) -> [String; 5] {
    let mut state = receipt.state.to_string();
    if receipt.held && receipt.state == Stage::Stored {
        state.push_str(", wakes no one");
    }

    let time_or_dash = |at: Option<Millis>| at.map_or("-".to_owned(), time);
    [
        receipt.recipient.to_string(),
        state,
        time_or_dash(receipt.notified_at),
        time_or_dash(receipt.read_at),
        time_or_dash(receipt.answered_at),
    ]
}

/// How many messages are listed when no id is given.
const RECENT: u64 = 20;
const PREVIEW_CHARS: usize = 40;
