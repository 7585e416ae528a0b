use serde::Serialize;
use termlink_client::api::{ListSent, Receipt, Stage};
use termlink_client::protocol::meta;
use termlink_client::{MessageId, Millis, Progress, Result};

use crate::agent::holder::mark_read;
use crate::context::Context;
use crate::ui::input::Until;
use crate::ui::render::{self, joined, table, time};

const LATELY: u64 = 20;

/// Show whether a message is stored, notified, read or answered
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The message's id [default: list what you sent lately]
    id: Option<MessageId>,
    /// Wait until it is read, or answered
    #[arg(long, value_name = "WHAT", requires = "id")]
    wait: Option<Until>,
}

/// With several recipients, a time is when the last of them got so far.
#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    progress: Progress,
    stored_at: Millis,
    notified_at: Option<Millis>,
    read_at: Option<Millis>,
    answered_at: Option<Millis>,
}

#[derive(Serialize)]
struct Lately {
    sent: Vec<Report>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let client = cx.connect().await?;
        if let Some(id) = self.id {
            let report = Report::new(client.progress(id, self.wait.map(Stage::from)).await?);
            cx.out.result(&report, || report.text())?;
            // Only someone who waited for the answer has asked to read it. Its files come by the inbox.
            if matches!(self.wait, Some(Until::Answer)) {
                mark_read(
                    &client,
                    report
                        .progress
                        .answer
                        .iter()
                        .filter(|answer| !answer.metadata.contains_key(meta::ATTACHMENTS)),
                )
                .await;
            }
            return Ok(());
        }
        let mut lately = Lately { sent: Vec::new() };
        for id in client.call(ListSent { limit: LATELY }).await? {
            lately
                .sent
                .push(Report::new(client.progress(id, None).await?));
        }
        cx.out.result(&lately, || match lately.sent.is_empty() {
            true => format!("{} has sent no mail.", client.identity().address),
            false => table(
                ["ID", "SENT", "TO", "STATE", "MESSAGE"],
                lately.sent.iter().map(Report::row),
            ),
        })
    }
}

impl Report {
    fn new(progress: Progress) -> Self {
        let last = |at: fn(&Receipt) -> Option<Millis>| {
            progress
                .receipts
                .iter()
                .map(at)
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .max()
        };
        Self {
            stored_at: progress.message.ts,
            notified_at: last(|receipt| receipt.notified_at),
            read_at: last(|receipt| receipt.read_at),
            answered_at: last(|receipt| receipt.answered_at),
            progress,
        }
    }

    fn text(&self) -> String {
        let Progress {
            message,
            receipts,
            answer,
            ..
        } = &self.progress;
        let rows = receipts.iter().map(|receipt| {
            let [notified, read, answered] =
                [receipt.notified_at, receipt.read_at, receipt.answered_at]
                    .map(|at| at.map_or("-".to_owned(), time));
            let held = if receipt.held && receipt.state == Stage::Stored {
                ", wakes no one"
            } else {
                ""
            };
            [
                receipt.recipient.to_string(),
                format!("{}{held}", receipt.state),
                notified,
                read,
                answered,
            ]
        });
        let parts = [
            render::placed(message),
            table(["TO", "STATE", "NOTIFIED", "READ", "ANSWERED"], rows),
        ];
        parts
            .into_iter()
            .chain(answer.iter().map(render::placed))
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    fn row(&self) -> [String; 5] {
        let Progress {
            state,
            message,
            receipts,
            ..
        } = &self.progress;
        let to = joined(receipts.iter().map(|receipt| &receipt.recipient));
        [
            message.id.to_string(),
            time(message.ts),
            to,
            state.to_string(),
            message.text().chars().take(40).collect(),
        ]
    }
}
