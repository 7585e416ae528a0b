//! Sending a private message, and waiting for what becomes of it.

use serde::Serialize;
use termlink_client::api::Stage;
use termlink_client::{Client, Destination, Draft, Message, Result};

use crate::commands::sending::{Sending, Sent};
use crate::context::Context;
use crate::input::Until;
use crate::output::warn;
use crate::render;

#[derive(Debug, clap::Args)]
pub(super) struct Delivery {
    #[command(flatten)]
    pub(super) sending: Sending,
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
    answer: Option<&'a Message>,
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
        let (outgoing, hub) = (self.sending.outgoing(to, draft)?, cx.hub()?);
        let agent = cx.sender(&hub)?;
        let address = hub.address(agent.as_ref()).to_string();
        let mut sender = self.sending.sender(hub, agent).await?;
        let sent = sender.send(&outgoing).await?;
        note(address, &sent);
        let (Some(until), Sent::Delivered { id, .. }, Ok(client)) =
            (self.wait, &sent, &sender.client)
        else {
            return sent.print(cx, &outgoing.to);
        };
        sent.caveat().into_iter().for_each(warn);
        let progress =
            client.progress(*id, Some(until.into())).await.inspect_err(|_| cx.out.attach(&sent))?;
        let report =
            Report { sent: &sent, state: progress.state, answer: progress.answer.as_ref() };
        cx.out.result(&report, || {
            let answer = report.answer.map(|answer| format!("\n{}", render::message(answer)));
            format!(
                "{}, and {}{}",
                sent.in_words(&outgoing.to),
                report.state,
                answer.unwrap_or_default()
            )
        })?;
        mark_read(client, progress.answer.as_slice()).await;
        Ok(())
    }
}

/// For mail that has been written out. The command has done its job even if this fails.
pub(super) async fn mark_read(client: &Client, messages: &[Message]) {
    let ids: Vec<_> = messages.iter().map(|message| message.id).collect();
    if !ids.is_empty()
        && let Err(error) = client.with_patience(Default::default()).mark(&ids, Stage::Read).await
    {
        warn(format_args!("this mail may show as unread again: {error}"));
    }
}
