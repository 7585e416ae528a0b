//! The JSON forms that the commands, the MCP server and the console share.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::Serialize;
use termlink_client::api::ThreadSummary;
use termlink_client::internal::Shown;
use termlink_client::protocol::limits::WAKE_HOPS;
use termlink_client::{
    Address, Client, Code, Delivery, Error, Message, MessageId, Messages, Millis, Result, Sent,
    Topic,
};

use super::command_hints::COMMANDS;
use super::render;

/// What became of a message.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(crate) enum SentView {
    Delivered {
        delivered: Position,
        id: MessageId,
        topic: Topic,
        /// The whole address of a private message's recipient.
        #[serde(skip_serializing_if = "Option::is_none")]
        to: Option<Address>,
        duplicate: bool,
        held: bool,
        /// Whether the peer is idle and cannot be woken.
        waits_for_prompt: bool,
        /// Whether the peer waits for its own person.
        waits_for_person: bool,
    },
    Queued {
        queued: OutboxEntry,
    },
}

impl SentView {
    pub(crate) fn delivered(delivery: Delivery) -> Self {
        let stored = delivery.delivered;
        Self::Delivered {
            delivered: Position {
                offset: stored.offset,
                ts: stored.ts,
            },
            id: stored.id(),
            topic: stored.topic,
            to: delivery.to,
            duplicate: stored.duplicate,
            held: stored.held,
            waits_for_prompt: delivery.waits_for_prompt,
            waits_for_person: delivery.waits_for_person,
        }
    }

    pub(crate) fn of(sent: Sent) -> Result<Self> {
        match sent {
            Sent::Delivered(delivery) => Ok(Self::delivered(delivery)),
            Sent::Queued { id, reason } => {
                // Only commands queue.
                let reason = COMMANDS.word(reason);
                let queued = OutboxEntry { id, reason };
                Ok(Self::Queued { queued })
            }
            other => {
                let message = format!("the message is not delivered: {other:?}");
                Err(Code::Other.error(message))
            }
        }
    }

    /// What the sender must not overlook.
    pub(crate) fn warning(&self) -> Option<String> {
        match self {
            Self::Queued { queued } => Some(format!(
                "NOT delivered, only queued on this host: {}",
                queued.reason
            )),
            Self::Delivered { held: true, .. } => Some(format!(
                "the message is kept, but wakes no one: agents have woken each other {WAKE_HOPS} \
                 times in a row with no person between. Stop here, and tell your user."
            )),
            Self::Delivered { waits_for_person: true, .. } => Some("the peer is waiting for its person, so it may be a while before it sees this message".to_owned()),
Self::Delivered {
                waits_for_prompt: true,
                ..
            } => Some(
                "the peer is idle and cannot be woken, so it will see this message only at its \
                 user's next prompt"
                    .to_owned(),
            ),
            Self::Delivered { .. } => None,
        }
    }

    /// `destination` is the recipient or the topic as the sender has named it.
    pub(crate) fn text(&self, destination: &impl Display) -> String {
        let Self::Delivered {
            delivered,
            id,
            duplicate,
            to,
            ..
        } = self
        else {
            return format!(
                "queued for {destination}; `termlink outbox` shows it until it is sent"
            );
        };

        let already = if *duplicate { "already " } else { "" };
        let offset = delivered.offset;
        let to = to
            .as_ref()
            .map_or(destination.to_string(), Address::to_string);
        format!("{already}delivered to {to} as #{offset}, id {id}")
    }
}

/// Where in its topic the hub stored a message, and when.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Position {
    pub(crate) offset: u64,
    ts: Millis,
}

/// A queued message's id in the outbox, and why it could not be sent.
#[derive(Serialize, JsonSchema)]
pub(crate) struct OutboxEntry {
    pub(crate) id: String,
    reason: Error,
}

/// A message, with its recipient if it is private.
#[derive(Serialize)]
pub(crate) struct Addressed {
    #[serde(flatten)]
    pub(crate) message: Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) to: Option<Address>,
}

impl Addressed {
    pub(crate) async fn new(client: &Client, message: Message) -> Result<Self> {
        let to = client.messages().recipient_of(&message).await?;
        Ok(Self { message, to })
    }

    pub(crate) fn text(&self) -> String {
        render::placed(&self.message, self.to.as_ref())
    }
}

/// The start of a list of messages.
#[derive(Serialize)]
pub(crate) struct MessagesView {
    pub(crate) messages: Vec<Addressed>,
    pub(crate) more: bool,
}

impl MessagesView {
    pub(crate) fn shown(&self) -> Vec<Shown> {
        let messages = self.messages.iter().map(|addressed| &addressed.message);
        messages.map(Shown::in_passing).collect()
    }

    pub(crate) async fn new(client: &Client, list: Messages) -> Result<Self> {
        let mut messages = Vec::new();
        for message in list.messages {
            messages.push(Addressed::new(client, message).await?);
        }
        Ok(Self {
            messages,
            more: list.more,
        })
    }

    pub(crate) fn text(&self, if_none: &str) -> String {
        if self.messages.is_empty() {
            return if_none.to_owned();
        }
        let rendered: Vec<_> = self.messages.iter().map(Addressed::text).collect();
        rendered.join("\n")
    }
}

/// A list of threads.
#[derive(Serialize, JsonSchema)]
pub(crate) struct ThreadsView {
    threads: Vec<ThreadView>,
}

impl ThreadsView {
    pub(crate) fn new(threads: Vec<ThreadSummary>) -> Self {
        let view = |summary: ThreadSummary| ThreadView {
            thread: summary.thread.to_string(),
            count: summary.count,
            last_ts: summary.last_ts,
        };
        Self {
            threads: threads.into_iter().map(view).collect(),
        }
    }

    pub(crate) fn text(&self) -> String {
        if self.threads.is_empty() {
            return "No threads. A message that starts with [T-1] begins one.".to_owned();
        }

        let row = |one: &ThreadView| {
            [
                one.thread.clone(),
                one.count.to_string(),
                render::time(one.last_ts),
            ]
        };
        render::table(
            ["THREAD", "MESSAGES", "LATEST"],
            self.threads.iter().map(row),
        )
    }
}

#[derive(Serialize, JsonSchema)]
struct ThreadView {
    /// The task id as people write it.
    thread: String,
    count: u64,
    last_ts: Millis,
}
