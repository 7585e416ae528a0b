use termlink_client::{Destination, Draft, Result, Target, ThreadId};

use crate::commands::sending::Sending;
use crate::context::Context;
use crate::input::Text;

/// Send a private message to an agent or a person
///
/// Success means that the message is on the hub's disk, signed, for exactly that peer. A peer that
/// left under 10 s ago gets the rest of that time to return.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A name, name@host, a fingerprint, or @host for a person
    target: Target,
    #[command(flatten)]
    text: Text,
    /// The task's thread, if the message has no prefix
    #[arg(long, value_name = "T-N")]
    thread: Option<ThreadId>,
    /// Store the message even if the peer is offline; --queue implies it
    #[arg(long)]
    allow_offline: bool,
    #[command(flatten)]
    sending: Sending,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let draft = self.thread.iter().fold(Draft::chat(self.text.read()?), Draft::thread);
        let to = Destination::Peer {
            target: self.target,
            allow_offline: self.allow_offline || self.sending.queue,
        };
        let outgoing = self.sending.outgoing(to, draft)?;
        let hub = cx.hub()?;
        let agent = cx.sender(&hub)?;
        self.sending.sender(hub, agent).await?.send(&outgoing).await?.print(cx, &outgoing.to)
    }
}
