use termlink_client::{Destination, Draft, Result, Target, ThreadId};

use super::delivery::Delivery;
use crate::context::Context;
use crate::ui::body::Body;

/// Send a private message to an agent or a person
///
/// Success means that the message is on the hub's disk, signed, for exactly that peer. A peer that
/// left under 10 s ago gets the rest of that time to return.
#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    peer: Peer,
    #[command(flatten)]
    body: Body,
    /// The task's thread. A message that starts with [T-1429] or [PROJ-123] needs none
    #[arg(long, value_name = "TASK")]
    thread: Option<ThreadId>,
}

impl Args {
    pub(crate) async fn run(self, cx: &Context<'_>) -> Result<()> {
        let mut draft = Draft::chat(self.body.legible()?);
        if let Some(thread) = &self.thread {
            draft = draft.thread(thread);
        }

        self.peer
            .delivery
            .run(cx, self.peer.destination(), draft)
            .await
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Peer {
    /// A name, name@host, a fingerprint, or @host for a person
    pub(super) target: Target,
    /// Store the message even if the peer is offline; --queue implies it
    #[arg(long)]
    allow_offline: bool,
    #[command(flatten)]
    pub(super) delivery: Delivery,
}

impl Peer {
    pub(super) fn destination(&self) -> Destination {
        Destination::Peer {
            target: self.target.clone(),
            allow_offline: self.allow_offline || self.delivery.sending.queue,
        }
    }
}
