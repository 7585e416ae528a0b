//! The flags and the steps that the commands which send a private message share.

use termlink_client::api::Stage;
use termlink_client::{Address, Client, Draft, Result};

use crate::app::attachments::Attach;
use crate::app::input::Until;
use crate::app::send::{NewMessage, Sent, To};
use crate::commands::context::Context;
use crate::commands::sending::{self, Sending};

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
    pub(super) async fn send(&self, cx: &Context<'_>, to: To, draft: Draft) -> Result<SentMessage> {
        let options = self.sending.options(&self.attach.files);
        let message = NewMessage { to, draft, options };
        let hub = self.sending.hub_for(cx, &message)?;

        let agent = cx.sender(&hub)?;
        let hub = cx.for_author(hub, agent.as_ref())?;
        let from = hub.address(agent.as_ref());
        let mut sender = self.sending.connect(hub, agent).await?;
        Ok(SentMessage {
            from,
            sent: sending::send(cx, &mut sender, message).await?,
            client: sender.client().cloned(),
        })
    }

    pub(super) async fn wait_and_print(
        &self,
        cx: &Context<'_>,
        message: SentMessage,
    ) -> Result<()> {
        let wait = message.client.as_ref().zip(self.wait.map(Stage::from));
        sending::print(cx, message.sent, wait).await
    }
}

/// A message that is delivered or queued, at least for some of its recipients.
pub(super) struct SentMessage {
    pub(super) from: Address,
    pub(super) sent: Sent,
    /// None if the hub could not be reached.
    client: Option<Client>,
}
