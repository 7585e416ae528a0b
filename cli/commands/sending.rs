//! What the commands that send a message share.

use serde::Serialize;
use termlink_client::{
    BatchId, Code, Delivered, Destination, Draft, MessageId, Millis, Outgoing, Result, Topic,
};

use crate::context::Context;

#[derive(Debug, clap::Args)]
pub(crate) struct Sending {
    /// Your own id for the message. Sending it again stores nothing, and returns the first result
    #[arg(long, value_name = "ID", value_parser = message_id, allow_hyphen_values = true)]
    pub(crate) client_msg_id: Option<BatchId>,
}

impl Sending {
    /// Checks a message before anything is connected or stored.
    pub(crate) fn outgoing(&self, to: Destination, draft: Draft) -> Result<Outgoing> {
        let mut outgoing = Outgoing::new(to, vec![draft.ready()?]);
        outgoing.id = self.client_msg_id.unwrap_or(outgoing.id);
        Ok(outgoing)
    }
}

/// The result of a message that is on the hub's disk.
#[derive(Serialize)]
pub(crate) struct Sent {
    delivered: Place,
    id: MessageId,
    topic: Topic,
    duplicate: bool,
}

#[derive(Serialize)]
struct Place {
    offset: u64,
    ts: Millis,
}

impl Sent {
    pub(crate) fn new(delivered: &Delivered) -> Self {
        let Delivered { topic, offset, ts, duplicate } = delivered.clone();
        Self { delivered: Place { offset, ts }, id: delivered.id(), topic, duplicate }
    }

    pub(crate) fn print(&self, cx: &Context<'_>, to: &Destination) -> Result<()> {
        let already = if self.duplicate { "already " } else { "" };
        cx.out.result(self, || {
            format!("{already}delivered to {to} as #{}, id {}", self.delivered.offset, self.id)
        })
    }
}

fn message_id(text: &str) -> Result<BatchId> {
    // An unset shell variable would otherwise make all messages one.
    if text.is_empty() {
        return Err(Code::Invalid
            .error("the id is empty")
            .hint("Give each message an id of its own."));
    }
    Ok(BatchId::named(text))
}
