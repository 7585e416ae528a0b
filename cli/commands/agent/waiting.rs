//! Sending a private message, and waiting for what becomes of it.

use serde::Serialize;
use termlink_client::api::Stage;
use termlink_client::{Code, Destination, Draft, Result};

use crate::agent::holder::mark_read;
use crate::attachments::{Attach, Opened};
use crate::commands::sending::{Sending, Sent};
use crate::context::Context;
use crate::ui::input::Until;
use crate::ui::output::warn;

#[derive(Debug, clap::Args)]
pub(super) struct Delivery {
    #[command(flatten)]
    pub(super) sending: Sending,
    #[command(flatten)]
    attach: Attach,
    /// Then wait until it is read, or answered. A timeout is exit 10, and it stays delivered
    #[arg(long, value_name = "WHAT")]
    wait: Option<Until>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    sent: &'a Sent,
    state: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<Opened>,
}

impl Delivery {
    /// Sends, tells `note` who sent it with what result, then waits and prints.
    pub(super) async fn send(
        &self,
        cx: &Context<'_>,
        to: Destination,
        draft: Draft,
        note: impl FnOnce(String, &Sent),
    ) -> Result<()> {
        if self.sending.queue && !self.attach.files.is_empty() {
            return Err(Code::Invalid
                .error("a message with files cannot be queued")
                .hint("Leave out `--queue`."));
        }
        let (mut outgoing, hub) = (self.sending.outgoing(to, draft)?, cx.hub()?);
        let agent = cx.sender(&hub)?;
        let address = hub.address(agent.as_ref()).to_string();
        let mut sender = self.sending.sender(hub, agent).await?;
        if let Ok(client) = &sender.client {
            outgoing.drafts[0] = self.attach.onto(client, outgoing.drafts[0].clone()).await?;
        }
        let sent = sender.send(&outgoing).await?;
        note(address, &sent);
        let (Some(until), Sent::Delivered { id, .. }, Ok(client)) =
            (self.wait, &sent, &sender.client)
        else {
            return sent.print(cx, &outgoing.to);
        };
        sent.caveat().into_iter().for_each(warn);
        let progress = client
            .progress(*id, Some(until.into()))
            .await
            .inspect_err(|_| cx.out.attach(&sent))?;
        let client = &client.with_patience(Default::default());
        let opened = Opened::all(client, progress.answer.clone()).await;
        let whole = opened
            .as_ref()
            .inspect_err(|error| {
                warn(format_args!(
                    "the answer's files wait in the inbox: {error}"
                ))
            })
            .is_ok();
        let bare = |_| {
            progress.answer.map(|message| Opened {
                message,
                attachments: Vec::new(),
            })
        };
        let answer = opened.map_or_else(bare, |mut opened| opened.pop());
        let report = Report {
            sent: &sent,
            state: progress.state,
            answer,
        };
        cx.out.result(&report, || {
            let answer = report
                .answer
                .as_ref()
                .map(|answer| format!("\n{}", answer.text()));
            format!(
                "{}, and {}{}",
                sent.in_words(&outgoing.to),
                report.state,
                answer.unwrap_or_default()
            )
        })?;
        mark_read(
            client,
            report
                .answer
                .iter()
                .filter(|_| whole)
                .map(|answer| &answer.message),
        )
        .await;
        Ok(())
    }
}
