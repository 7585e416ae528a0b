use termlink_client::{Draft, MessageId, Result};

use super::delivery::Delivery;
use crate::app::body::Body;
use crate::app::send::To;
use crate::commands::context::Context;

/// Answer a message, in its topic and thread. It is stored even if the peer is offline
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink reply 3fa9c2d1e0b4-12 'Yes, merge it.'",
    "termlink agent reply 3fa9c2d1e0b4-12 --message 'Yes, merge it.'",
].join("\n"))]
pub(crate) struct Args {
    /// The id of the message, as the inbox shows it
    id: MessageId,
    #[command(flatten)]
    body: Body,
    #[command(flatten)]
    delivery: Delivery,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let draft = Draft::chat(self.body.legible()?);
        let sent = self.delivery.send(cx, To::Reply(self.id), draft).await?;
        self.delivery.wait_and_print(cx, sent).await
    }
}
