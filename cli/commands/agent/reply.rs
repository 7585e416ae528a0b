use termlink_client::{Destination, Draft, MessageId, Result};

use super::waiting::Delivery;
use crate::context::Context;
use crate::ui::input::Text;

/// Answer a message, in its topic and thread. It is stored even if the peer is offline
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The id of the message, as the inbox shows it
    id: MessageId,
    #[command(flatten)]
    text: Text,
    #[command(flatten)]
    delivery: Delivery,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        self.delivery
            .send(
                cx,
                Destination::Reply(self.id),
                Draft::chat(self.text.read()?),
                |_, _| (),
            )
            .await
    }
}
