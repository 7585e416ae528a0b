use termlink_client::internal::{Reach, Recipient};
use termlink_client::{Draft, Result, ThreadId};

use super::delivery::{Delivery, SentMessage};
use crate::app::body::Body;
use crate::app::send::To;
use crate::commands::context::Context;

/// Send a private message to an agent, a person or a group
///
/// Success means that the message is on the hub's disk, signed, for exactly that peer. A peer that
/// left under 10 s ago gets the rest of that time to return. In a group, each of your agents that is
/// online gets a copy with a receipt of its own.
#[derive(Debug, clap::Args)]
#[command(after_help = [
    "termlink send reviewer '[T-1429] The parser is ready.'",
    "termlink send reviewer 'Which schema?' --wait answer --timeout 2m",
    "git diff | termlink send reviewer --thread PROJ-123",
    "termlink agent contact reviewer --message '[T-1429] The parser is ready.' --attach test.log",
    "termlink agent contact tag:rust 'Rebase on main before you push.' --no-wake",
    "termlink agent contact all 'Stop, main is broken.'",
].join("\n"))]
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

        let sent = self.peer.send(cx, draft).await?;
        self.peer.delivery.wait_and_print(cx, sent).await
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct Peer {
    /// A name, name@host, a fingerprint, @host for a person, tag:T, or all
    target: Recipient,
    /// Store the message even if the peer is offline; --queue implies it
    #[arg(long)]
    allow_offline: bool,
    /// For a group: include other people's agents
    #[arg(long)]
    everyone: bool,
    #[command(flatten)]
    pub(super) delivery: Delivery,
}

impl Peer {
    pub(super) async fn send(&self, cx: &Context<'_>, draft: Draft) -> Result<SentMessage> {
        let to = To::Peer {
            recipient: self.target.clone(),
            reach: Reach {
                offline: self.allow_offline || self.delivery.sending.queue,
                others: self.everyone,
            },
        };
        self.delivery.send(cx, to, draft).await
    }
}
