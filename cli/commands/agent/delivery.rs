//! Sending a private message, and waiting for what becomes of it.

use serde::Serialize;
use termlink_client::api::Stage;
use termlink_client::{
    Address, Client, Destination, Draft, MessageId, MessageWithFiles, Result, Tracking,
    read_once_shown,
};

use crate::agent::holder::mark_read;
use crate::attachments::{self, Attach};
use crate::commands::sending::{self, Sending};
use crate::context::Context;
use crate::ui::hints;
use crate::ui::input::Until;
use crate::ui::observer::Stderr;
use crate::ui::output::warn;
use crate::ui::views::SentView;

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

impl Delivery {
    /// Sends a message, waits if that was asked for, and prints the result.
    pub(super) async fn run(&self, cx: &Context<'_>, to: Destination, draft: Draft) -> Result<()> {
        let message = self.send(cx, to, draft).await?;
        self.wait_and_print(cx, &message).await
    }

    pub(super) async fn send(
        &self,
        cx: &Context<'_>,
        to: Destination,
        draft: Draft,
    ) -> Result<SentMessage> {
        let files = &self.attach.files;
        self.sending.check_files(files)?;
        let outgoing = self.sending.outgoing(to.clone(), draft)?;

        let hub = cx.hub()?;
        let agent = cx.sender(&hub)?;
        let from = hub.address(agent.as_ref());
        let mut sender = self.sending.connect(hub, agent).await?;

        let view = sending::send(cx.out, &mut sender, outgoing, files).await?;
        Ok(SentMessage {
            from,
            to,
            view,
            client: sender.client().cloned(),
        })
    }

    pub(super) async fn wait_and_print(&self, cx: &Context<'_>, sent: &SentMessage) -> Result<()> {
        if let Some(until) = self.wait
            && let SentView::Delivered { id, .. } = sent.view
            && let Some(client) = &sent.client
        {
            return sent.wait_and_print(cx, client, id, until).await;
        }
        sending::print(cx.out, &sent.view, &sent.to)
    }
}

/// A message that is delivered or queued.
pub(super) struct SentMessage {
    pub(super) from: Address,
    pub(super) view: SentView,
    to: Destination,
    /// None if the hub could not be reached.
    client: Option<Client>,
}

impl SentMessage {
    async fn wait_and_print(
        &self,
        cx: &Context<'_>,
        client: &Client,
        id: MessageId,
        until: Until,
    ) -> Result<()> {
        if let Some(warning) = self.view.warning() {
            warn(warning);
        }

        let tracking = Tracking::until(Some(until.into())).fetch_files();
        let tracked = match client.track(id, tracking, &Stderr).await {
            Ok(tracked) => tracked,
            Err(error) => {
                // The failure's document must still say that the message is delivered.
                cx.out.attach(&self.view);
                return Err(hints::for_wait(error, id));
            }
        };

        let report = Report {
            sent: &self.view,
            state: tracked.progress.state,
            answer: tracked.answer,
        };
        cx.out.result(&report, || report.text(&self.to))?;

        mark_read(client, read_once_shown(&report.answer)).await;
        Ok(())
    }
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    sent: &'a SentView,
    state: Stage,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<MessageWithFiles>,
}

impl Report<'_> {
    fn text(&self, to: &Destination) -> String {
        let outcome = format!("{}, and {}", self.sent.text(to), self.state);
        match &self.answer {
            Some(answer) => format!("{outcome}\n{}", attachments::text(answer)),
            None => outcome,
        }
    }
}
