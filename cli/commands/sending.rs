//! What the commands that send a message share.

use serde::Serialize;
use termlink_client::protocol::limits::WAKE_HOPS;
use termlink_client::{
    BatchId, Client, Code, Delivered, Destination, Draft, Error, Membership, MessageId, Millis,
    Name, Outgoing, Result, Topic, is_passing,
};

use crate::connection::{connect_to_send, report_flushed};
use crate::context::Context;
use crate::ui::output::warn;

#[derive(Debug, clap::Args)]
pub(crate) struct Sending {
    /// Your own id for the message. Sending it again stores nothing, and returns the first result
    #[arg(long, value_name = "ID", value_parser = message_id, allow_hyphen_values = true)]
    pub(crate) client_msg_id: Option<BatchId>,
    /// If the hub cannot be reached, keep the message in this host's outbox, undelivered
    #[arg(long)]
    pub(crate) queue: bool,
}

impl Sending {
    /// Checks a message before anything is connected or stored.
    pub(crate) fn outgoing(&self, to: Destination, draft: Draft) -> Result<Outgoing> {
        let mut outgoing = Outgoing::new(to, vec![draft.ready()?]);
        outgoing.id = self.client_msg_id.unwrap_or(outgoing.id);
        Ok(outgoing)
    }

    pub(crate) async fn sender(&self, hub: Membership, agent: Option<Name>) -> Result<Sender> {
        let client = match connect_to_send(&hub, agent.clone()).await {
            Err(error) if !(self.queue && is_passing(&error)) => return Err(error),
            other => other,
        };
        Ok(Sender {
            hub,
            agent,
            client,
            queue: self.queue,
        })
    }
}

/// A way to the hub, or with `--queue` the reason why there is none.
pub(crate) struct Sender {
    hub: Membership,
    agent: Option<Name>,
    pub(crate) client: Result<Client>,
    queue: bool,
}

impl Sender {
    pub(crate) async fn send(&mut self, outgoing: &Outgoing) -> Result<Sent> {
        let Ok(client) = self.client.clone() else {
            return self.send_or_queue(outgoing).await;
        };
        let (sent, waits_for_prompt) = tokio::join!(
            self.send_or_queue(outgoing),
            client.waits_for_prompt(&outgoing.to)
        );
        Ok(sent?.with_reach(waits_for_prompt))
    }

    async fn send_or_queue(&mut self, outgoing: &Outgoing) -> Result<Sent> {
        if !self.queue {
            return self
                .client
                .clone()?
                .send(outgoing)
                .await
                .map(Sent::delivered);
        }
        let outbox = self.hub.outbox();
        let entry = outbox.push(self.agent.clone(), outgoing.clone())?;
        let attempt = async {
            let (client, mut own) = (self.client.clone()?, None);
            let flushed = outbox.flush(&client, |other, outcome| match other.id == entry.id {
                true => own = Some(outcome),
                false => report_flushed(other, outcome),
            });
            match (flushed.await, own) {
                (_, Some(outcome)) => outcome,
                (Err(error), None) => Err(error),
                // Another process has sent it, and a repeat learns what became of it.
                (Ok(()), None) => client.send(outgoing).await.map(|sent| Delivered {
                    duplicate: false,
                    ..sent
                }),
            }
        };
        match attempt.await {
            Ok(delivered) => Ok(Sent::delivered(delivered)),
            Err(reason) if is_passing(&reason) => {
                // Later messages of this command need not wait for the hub again.
                self.client = Err(reason.clone());
                Ok(Sent::Queued {
                    queued: Waiting {
                        id: entry.id,
                        reason,
                    },
                })
            }
            // The caller hears of a refusal now, so the outbox need not keep it.
            Err(refusal) => outbox.remove(&entry).await.and(Err(refusal)),
        }
    }
}

/// What became of a message.
#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Sent {
    Delivered {
        delivered: Place,
        id: MessageId,
        topic: Topic,
        duplicate: bool,
        held: bool,
        /// Whether the peer is idle and cannot be woken.
        waits_for_prompt: bool,
    },
    Queued {
        queued: Waiting,
    },
}

#[derive(Serialize)]
pub(crate) struct Place {
    pub(crate) offset: u64,
    ts: Millis,
}

#[derive(Serialize)]
pub(crate) struct Waiting {
    pub(crate) id: String,
    reason: Error,
}

impl Sent {
    pub(crate) fn delivered(sent: Delivered) -> Self {
        let (
            id,
            Delivered {
                topic,
                offset,
                ts,
                duplicate,
                held,
            },
        ) = (sent.id(), sent);
        Self::Delivered {
            delivered: Place { offset, ts },
            id,
            topic,
            duplicate,
            held,
            waits_for_prompt: false,
        }
    }

    pub(crate) fn with_reach(mut self, peer_waits_for_prompt: bool) -> Self {
        if let Self::Delivered {
            waits_for_prompt, ..
        } = &mut self
        {
            *waits_for_prompt = peer_waits_for_prompt;
        }
        self
    }

    /// What its sender must not overlook.
    pub(crate) fn caveat(&self) -> Option<String> {
        match self {
            Self::Queued { queued } => Some(format!(
                "NOT delivered, only queued on this host: {}",
                queued.reason
            )),
            Self::Delivered { held: true, .. } => Some(format!(
                "the message is kept, but wakes no one: agents have woken each other {WAKE_HOPS} \
                 times in a row with no person between. Stop here, and tell your user."
            )),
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

    pub(crate) fn print(&self, cx: &Context<'_>, to: &Destination) -> Result<()> {
        self.caveat().into_iter().for_each(warn);
        cx.out.result(self, || self.in_words(to))
    }

    pub(crate) fn in_words(&self, to: &Destination) -> String {
        match self {
            Self::Delivered {
                delivered,
                id,
                duplicate,
                ..
            } => {
                format!(
                    "{}delivered to {to} as #{}, id {id}",
                    if *duplicate { "already " } else { "" },
                    delivered.offset
                )
            }
            Self::Queued { .. } => {
                format!("queued for {to}; `termlink outbox` shows it until it is sent")
            }
        }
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
