//! What the page may ask. Each is a few requests to the hub as the user, with signatures checked.

use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde_json::{Value, json};
use termlink_client::api::{self, Discover, Inbox, Search, Stage};
use termlink_client::job::{JobId, Step};
use termlink_client::protocol::invariant::Invariant;
use termlink_client::{
    Address, BatchId, Client, Code, Destination, Draft, Message, MessageId, Outgoing, Result,
    Subscribe, Target, ThreadId, Topic,
};

use crate::attachments::Opened;
use crate::connection::flush_first;

/// The most messages in an answer.
const PAGE: u64 = 100;
/// A list shows this much of a body.
const SHOWN_BYTES: usize = 2000;
/// How long the page waits for a new message before it asks again.
const WAIT: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
enum Ask {
    Status,
    Agents,
    Members,
    Topics,
    Topic {
        topic: Topic,
    },
    Verify {
        topic: Topic,
    },
    /// A page from an offset, or else the last one.
    Page {
        topic: Topic,
        from: Option<u64>,
    },
    /// Waits a while for the message at an offset.
    Wait {
        topic: Topic,
        from: u64,
    },
    Search(Search),
    Message {
        id: MessageId,
    },
    Thread {
        thread: ThreadId,
        after: Option<MessageId>,
    },
    /// Puts a message's files on this host, and says where.
    Fetch {
        id: MessageId,
    },
    Inbox,
    MarkRead {
        id: MessageId,
    },
    Jobs,
    Contact {
        target: Target,
        thread: Option<ThreadId>,
        text: String,
        key: String,
    },
    Reply {
        id: MessageId,
        text: String,
        key: String,
    },
    Respond {
        job: JobId,
        text: String,
    },
}

/// A JSON document with `result` or `error`.
pub(super) async fn answer(client: &Client, body: &[u8]) -> String {
    let outcome = match serde_json::from_slice::<Ask>(body) {
        Ok(ask) => ask.run(client).await,
        Err(error) => Err(Code::Invalid
            .error(error.to_string())
            .hint("Correct it and try again.")),
    };
    outcome
        .map_or_else(
            |error| json!({ "error": error }),
            |result| json!({ "result": result }),
        )
        .to_string()
}

impl Ask {
    async fn run(self, client: &Client) -> Result<Value> {
        let me = client.identity();
        Ok(match self {
            Self::Status => json!({
                "me": me.address, "id": me.fingerprint(), "hub": client.endpoint(),
                "problem": client.problem().map(|problem| problem.message),
            }),
            Self::Agents => {
                let (agents, unread) = tokio::try_join!(
                    client.discover(Discover {
                        all: true,
                        ..Discover::default()
                    }),
                    client.call(api::ListUnread {})
                )?;
                json!({ "agents": agents, "unread": unread })
            }
            Self::Members => {
                let members = client
                    .call(api::ListMembers {})
                    .await?
                    .into_iter()
                    .filter(|member| member.identity.address != Address::hub());
                members
                    .map(|member| json!({ "id": member.identity.fingerprint(), "member": member }))
                    .collect()
            }
            // `doctor` tests the way with a topic between an agent and itself.
            Self::Topics => client
                .topics()
                .await?
                .into_iter()
                .filter(|topic| topic.name.sides().is_none_or(|[a, b]| a != b))
                .map(|topic| json!(topic))
                .collect(),
            Self::Topic { topic } => {
                let rules = Invariant::ALL.map(|id| json!({ "id": id, "rule": id.rule() }));
                json!({ "info": client.describe(topic).await?, "invariants": rules })
            }
            Self::Verify { topic } => json!(client.verify(topic).await?),
            Self::Page { topic, from } => {
                let last = Subscribe::to(topic).last(PAGE).limit(PAGE);
                let messages = client
                    .subscribe(from.into_iter().fold(last, Subscribe::from))
                    .await?;
                messages.map_ok(shown).try_collect::<Vec<_>>().await?.into()
            }
            Self::Wait { topic, from } => {
                let mut messages = client
                    .subscribe(Subscribe::to(topic).from(from).limit(1).follow())
                    .await?;
                tokio::time::timeout(WAIT, messages.next())
                    .await
                    .ok()
                    .flatten()
                    .transpose()?
                    .is_some()
                    .into()
            }
            Self::Search(search) => {
                let found = client
                    .search(Search {
                        limit: Some(PAGE),
                        ..search
                    })
                    .await?;
                json!({ "messages": Value::from_iter(found.messages.into_iter().map(shown)), "more": found.more })
            }
            Self::Fetch { id } => {
                let opened = Opened::new(client, client.message(id).await?).await?;
                json!(opened.attachments)
            }
            Self::Message { id } => json!(client.message(id).await?),
            Self::Thread { thread, after } => {
                let page = client.thread(thread, after).await?;
                let with_receipts = async |message: Message| {
                    let receipts = client
                        .call(api::Track {
                            message: message.id,
                            until: None,
                        })
                        .await?;
                    Result::Ok(json!({ "message": shown(message), "receipts": receipts }))
                };
                json!({ "entries": try_join_all(page.messages.into_iter().map(with_receipts)).await?, "more": page.more })
            }
            Self::Inbox => client
                .inbox(Inbox {
                    limit: Some(PAGE),
                    ..Inbox::default()
                })
                .await?
                .messages
                .into_iter()
                .map(shown)
                .collect(),
            Self::MarkRead { id } => json!(client.mark(&[id], Stage::Read).await?),
            Self::Jobs => json!(client.jobs().await?),
            Self::Contact {
                target,
                thread,
                text,
                key,
            } => {
                let draft = thread.iter().fold(Draft::chat(text), Draft::thread);
                send(
                    client,
                    Destination::Peer {
                        target,
                        allow_offline: true,
                    },
                    draft,
                    &key,
                )
                .await?
            }
            Self::Reply { id, text, key } => {
                send(client, Destination::Reply(id), Draft::chat(text), &key).await?
            }
            Self::Respond { job, text } => {
                // Only its requester may answer, and a person has the keys of their own agents.
                let requester = client.job(job).await?.requester;
                let asker = match requester
                    .agent
                    .filter(|_| me.address.agent.is_none() && requester.host == me.address.host)
                {
                    Some(agent) => {
                        client
                            .membership()
                            .clone()
                            .with_patience(Default::default())
                            .connect_as(agent)
                            .await?
                    }
                    None => client.clone(),
                };
                json!(
                    asker
                        .step_job(job, Step::Respond, Draft::note(text))
                        .await?
                )
            }
        })
    }
}

/// The page keeps `key` for as long as a draft is the same, so that sending it again is safe.
async fn send(client: &Client, to: Destination, draft: Draft, key: &str) -> Result<Value> {
    let mut outgoing = Outgoing::new(to, vec![draft]);
    outgoing.id = BatchId::named(key);
    flush_first(client).await?;
    let sent = client
        .send(&outgoing)
        .await
        .map_err(|error| match error.code {
            Code::OutcomeUnknown => {
                error.hint("Send it again unchanged: it is then stored exactly once.")
            }
            _ => error,
        })?;
    Ok(json!(sent))
}

fn shown(mut message: Message) -> Value {
    let size = message.payload.bytes().len();
    if let Some(Ok(text)) = message.payload.0.as_deref().map(str::from_utf8) {
        let end = text.floor_char_boundary(SHOWN_BYTES);
        message
            .payload
            .0
            .iter_mut()
            .for_each(|body| body.truncate(end));
    }
    let mut json = json!(message);
    json["cut"] = (size > message.payload.bytes().len()).into();
    // Bytes that are not text are not shown.
    json.as_object_mut()
        .map(|fields| fields.remove("payload_b64"));
    json
}
