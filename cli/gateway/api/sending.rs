//! Posting, contacting and replying. In each, the request's body is the message.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::Stage;
use termlink_client::protocol::Reference;
use termlink_client::{
    Client, Destination, Draft, Outgoing, Recipient, Result, Target, Topic, Tracking,
};

use super::messages::require_replying;
use super::views::MessageView;
use crate::gateway::failure::Failure;
use crate::gateway::operation::{Call, Operation, Outcome, Route};
use crate::gateway::reply::{Reply, ShownMail};
use crate::gateway::scope::Permission;
use crate::groups::GroupSent;
use crate::ui::input::{self, Until, parsed};
use crate::ui::observer::Stderr;
use crate::ui::views::SentView;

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

        let to = Destination::Topic {
            name: topic.clone(),
            create: self.ensure_topic,
        };
        let mut outgoing = outgoing(&call, to, draft, self.no_wake)?;
        let mentions = self.mention.iter().map(|peer| peer.parse());
        let mentions = mentions.collect::<Result<Vec<Recipient>>>()?;

        let client = call.client().await?;
        outgoing.mentions = client.mentioned(&topic, &mentions).await?;
        send(&call, client, outgoing, None).await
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
        let recipient = self.target.parse()?;
        let mut draft = Draft::chat(body(&call)?);
        if let Some(thread) = &parsed(self.thread)? {
            draft = draft.thread(thread);
        }
        let to_peer = |target| {
            let to = Destination::Peer {
                target,
                allow_offline: self.allow_offline,
            };
            outgoing(&call, to, draft, self.no_wake)
        };

        let client = call.client().await?;
        let group = match client.settle(recipient).await? {
            Recipient::One(target) => {
                return send(&call, client, to_peer(target)?, self.wait).await;
            }
            Recipient::Group(group) => group,
        };

        let outgoing = to_peer(Target::Address(client.identity().address.clone()))?;
        let key = outgoing.id;
        client.flush_before_sending(&Stderr).await?;
        let mut sent = GroupSent::send(&client, &group, outgoing, &[], self.allow_offline).await?;
        if let Some(until) = self.wait {
            sent.track(&call.waiting(&client), until.into()).await;
            sent.drop_answers();
        }

        let Some(error) = sent.failure() else {
            return Ok(Reply::Fields(Sent::Group(sent)));
        };
        let mut failure = Failure::with_fields(error, &sent);
        failure.error.hint =
            format!("Repeat it with `Idempotency-Key: {key}`: no one then gets it twice.");
        Err(failure)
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

        let outgoing = outgoing(&call, Destination::Reply(question), draft, false)?;
        send(&call, client, outgoing, self.wait).await
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Sent {
    One(Box<SentToOne>),
    Group(GroupSent),
}

#[derive(Serialize, JsonSchema)]
pub(super) struct SentToOne {
    #[serde(flatten)]
    sent: SentView,
    /// After `wait`, how far the message has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Stage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<MessageView>,
}

async fn send(
    call: &Call,
    client: Client,
    outgoing: Outgoing,
    wait: Option<Until>,
) -> Outcome<Sent> {
    let delivery = client.send_message(outgoing, &[], &Stderr).await?;
    let id = delivery.delivered.id();
    let mut result = SentToOne {
        sent: SentView::delivered(delivery),
        state: None,
        answer: None,
    };

    // An HTTP client may repeat a request that fails, so no end of the wait is a failure.
    if let Some(until) = wait {
        let waiting = call.waiting(&client);
        let tracking = Tracking::until(Some(until.into())).allow_timeout();
        let tracked = call
            .caller
            .while_allowed(waiting.track(id, tracking, &Stderr));
        result.state = Some(Stage::Stored);
        if let Ok(Ok(tracked)) = tracked.await {
            result.state = Some(tracked.progress.state);
            result.answer = tracked.progress.answer.map(MessageView::whole);
        }
    }

    let shown = result.answer.iter().map(MessageView::shown).collect();
    call.caller.note_shown(&client, shown).await;
    let ids = result.answer.iter().map(|it| it.message.id).collect();
    let sent = Sent::One(Box::new(result));
    Ok(Reply::WithMail(sent, ShownMail { client, ids }))
}

fn body(call: &Call) -> Result<Vec<u8>> {
    input::legible(call.body.to_vec())
}

fn outgoing(call: &Call, to: Destination, mut draft: Draft, no_wake: bool) -> Result<Outgoing> {
    if no_wake {
        draft = draft.no_wake();
    }

    let mut outgoing = Outgoing::new(to, vec![draft.ready()?]);
    if let Some(key) = call.idempotency_key()? {
        outgoing.id = key;
    }
    Ok(outgoing)
}

const BODY: &str = "The message, as it is, whatever the Content-Type. At most 1 MiB.";
