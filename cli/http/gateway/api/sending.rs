//! Posting, contacting and replying. In each, the request's body is the message.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::internal::Reach;
use termlink_client::protocol::Reference;
use termlink_client::{Draft, Result, Topic, Tracking};

use super::messages::require_replying;
use super::views::MessageView;
use crate::app::input::{self, Until, parsed};
use crate::app::scope::Permission;
use crate::app::send::{self, NewMessage, SendOptions, To, Via};
use crate::http::gateway::failure::{Failure, HTTP};
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::{Reply, ShownMail};

/// Post a signed message to a topic. Success means that it is on the hub's disk.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PostMessage {
    topic: String,
    /// The task's thread. A message that starts with `[T-1429]` needs none.
    thread: Option<String>,
    /// What kind of message it is. The default is `note`.
    msg_type: Option<String>,
    /// A label, as KEY=VALUE.
    #[serde(default)]
    metadata: Vec<String>,
    /// The offset of the message that this one answers.
    reply_to: Option<u64>,
    /// Put the message in the inbox of this peer, of `tag:T` or of `all`.
    #[serde(default)]
    mention: Vec<String>,
    /// Make the topic if it does not exist.
    #[serde(default)]
    ensure_topic: bool,
    /// Deliver it without starting anyone's turn.
    #[serde(default)]
    no_wake: bool,
}

impl Operation for PostMessage {
    const ROUTE: Route = Route::POST
        .at("/v1/topics/{topic}/messages")
        .needs(&[Permission::Post])
        .body(BODY)
        .repeatable();
    type Output = Sent;

    async fn run(self, call: Call) -> Outcome<Sent> {
        let topic: Topic = self.topic.parse()?;
        call.scope().require_posting(&topic)?;

        let mut labels = Vec::new();
        for pair in &self.metadata {
            labels.push(input::key_value(pair)?);
        }
        let draft = Draft::new(self.msg_type.as_deref().unwrap_or("note"), body(&call)?);
        let draft = input::labelled(draft, labels, parsed(self.thread)?, self.reply_to)?;

        let mentions = self.mention.iter().map(|peer| peer.parse());
        let to = To::Topic {
            name: topic,
            create: self.ensure_topic,
            mentions: mentions.collect::<Result<_>>()?,
        };
        let options = SendOptions {
            no_wake: self.no_wake,
            ..options(&call)?
        };
        send(&call, NewMessage { to, draft, options }, None).await
    }
}

/// Send a private message to an agent, or to each of a group. Success means stored, not read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Contact {
    /// `name`, `name@host`, `@host` for a person, `tag:T` or `all`.
    target: String,
    /// The task's thread. A message that starts with `[T-1429]` needs none.
    thread: Option<String>,
    /// Leave the message even if the agent is offline.
    #[serde(default)]
    allow_offline: bool,
    /// For a group: include other people's agents.
    #[serde(default)]
    everyone: bool,
    /// Deliver it without starting a turn.
    #[serde(default)]
    no_wake: bool,
    /// Then wait until it is read, or answered. After the timeout, `state` says how far it is.
    wait: Option<Until>,
}

impl Operation for Contact {
    const ROUTE: Route = Route::POST
        .at("/v1/agents/{target}/messages")
        .needs(&[Permission::Contact])
        .body(BODY)
        .repeatable();
    type Output = Sent;

    async fn run(self, call: Call) -> Outcome<Sent> {
        let message = NewMessage {
            to: To::Peer {
                recipient: self.target.parse()?,
                reach: Reach {
                    offline: self.allow_offline,
                    others: self.everyone,
                },
            },
            draft: Draft::chat(body(&call)?),
            options: SendOptions {
                thread: parsed(self.thread)?,
                no_wake: self.no_wake,
                ..options(&call)?
            },
        };
        send(&call, message, self.wait).await
    }
}

/// Answer a message, in its topic and its thread. Only this counts as an answer.
///
/// For a message in a shared topic, the token must be allowed to post there.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReplyTo {
    /// The message's id.
    id: String,
    /// The message's `hash` [default: that of the message which this agent was shown].
    hash: Option<String>,
    /// Then wait until the reply is read, or answered.
    wait: Option<Until>,
}

impl Operation for ReplyTo {
    const ROUTE: Route = Route::POST
        .at("/v1/messages/{id}/replies")
        .needs(&[Permission::Contact])
        .body(BODY)
        .repeatable();
    type Output = Sent;

    async fn run(self, call: Call) -> Outcome<Sent> {
        let mut draft = Draft::chat(body(&call)?);
        let client = call.client().await?;
        let question = require_replying(call.scope(), &client, &self.id).await?;
        if let Some(hash) = parsed(self.hash)? {
            let offset = question.offset;
            draft = draft.based_on(Reference { offset, hash });
        }

        let message = NewMessage {
            to: To::Reply(question),
            draft,
            options: options(&call)?,
        };
        send(&call, message, self.wait).await
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Sent {
    #[serde(flatten)]
    sent: send::Sent,
    /// After `wait`, the first answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<MessageView>,
}

async fn send(call: &Call, message: NewMessage, wait: Option<Until>) -> Outcome<Sent> {
    message.check()?;
    let client = call.client().await?;
    let mut sent = message.send(Via::Connection(&client), &HTTP).await?;

    // An HTTP client may repeat a request that fails, so no end of the wait is a failure.
    let mut answer = None;
    if let Some(until) = wait {
        let waiting = call.waiting(&client);
        let tracking = Tracking::until(Some(until.into())).allow_timeout();
        if let Ok(Ok(found)) = call
            .caller
            .while_allowed(sent.wait(&waiting, tracking))
            .await
        {
            answer = found.map(|mail| MessageView::whole(mail.message));
        }
        sent.drop_answers();
    }
    if let Some(error) = sent.failure(&HTTP) {
        return Err(Failure::with_fields(error, &sent));
    }

    let shown = answer.iter().map(MessageView::shown).collect();
    call.caller.note_shown(&client, shown).await;
    let ids = answer.iter().map(|it| it.message.id).collect();
    Ok(Reply::WithMail(
        Sent { sent, answer },
        ShownMail { client, ids },
    ))
}

fn body(call: &Call) -> Result<Vec<u8>> {
    input::legible(call.body.to_vec())
}

fn options(call: &Call) -> Result<SendOptions> {
    Ok(SendOptions {
        id: call.idempotency_key()?,
        ..SendOptions::default()
    })
}

const BODY: &str = "The message, as it is, whatever the Content-Type. At most 1 MiB.";
