//! What the page may ask. Each is a few requests to the hub as the user, with signatures checked.

use std::time::Duration;

use futures_util::TryStreamExt;
use futures_util::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value, json};
use termlink_client::api::{self, Discover, Inbox, Search, Stage};
use termlink_client::job::JobId;
use termlink_client::protocol::invariant::Invariant;
use termlink_client::{
    Address, BatchId, Client, Code, Destination, Draft, JobStep, Message, MessageId,
    MessageWithFiles, Outgoing, Result, SendError, Subscribe, Target, ThreadId, Topic,
};

use crate::agent::holder::note_seen;
use crate::jobs;
use crate::ui::hints;
use crate::ui::observer::Stderr;

/// The most messages in an answer.
const PAGE: u64 = 100;
/// A list shows this much of a body.
const SHOWN_BYTES: usize = 2000;
/// How long the page waits for a new message before it asks again.
const WAIT: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
enum Request {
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

/// Answers one request with a JSON document that has `result` or `error`.
pub(super) async fn answer(client: &Client, body: &[u8]) -> String {
    let outcome = match serde_json::from_slice::<Request>(body) {
        Ok(request) => request.run(client).await,
        Err(error) => {
            let error = Code::Invalid.error(error.to_string());
            Err(error.hint("Correct it and try again.").into())
        }
    };

    let document = match outcome {
        Ok(result) => json!({ "result": result }),
        Err(SendError::OutcomeUnknown { error, retry }) => {
            let error = error.hint("Send it again unchanged: it is then stored exactly once.");
            json!({ "error": error, "retry": retry })
        }
        Err(failure) => json!({ "error": hints::for_send(&failure) }),
    };
    document.to_string()
}

impl Request {
    async fn run(self, client: &Client) -> Result<Value, SendError> {
        Ok(match self {
            Self::Status => status(client),
            Self::Agents => agents(client).await?,
            Self::Members => members(client).await?,
            Self::Topics => topics(client).await?,
            Self::Topic { topic } => describe(client, topic).await?,
            Self::Verify { topic } => json!(client.verify(topic).await?),
            Self::Page { topic, from } => page(client, topic, from).await?,
            Self::Wait { topic, from } => json!(has_arrived(client, topic, from).await?),
            Self::Search(request) => search(client, request).await?,
            Self::Fetch { id } => fetch_files(client, id).await?,
            Self::Message { id } => json!(client.message(id).await?),
            Self::Thread { thread, after } => thread_page(client, thread, after).await?,
            Self::Inbox => inbox(client).await?,
            Self::MarkRead { id } => mark_read(client, id).await?,
            Self::Jobs => json!(client.jobs().await?),
            Self::Contact {
                target,
                thread,
                text,
                key,
            } => {
                let mut draft = Draft::chat(text);
                if let Some(thread) = &thread {
                    draft = draft.thread(thread);
                }

                let to = Destination::Peer {
                    target,
                    allow_offline: true,
                };
                send(client, to, draft, &key).await?
            }
            Self::Reply { id, text, key } => {
                send(client, Destination::Reply(id), Draft::chat(text), &key).await?
            }
            Self::Respond { job, text } => respond(client, job, text).await?,
        })
    }
}

fn status(client: &Client) -> Value {
    let me = client.identity();
    json!({
        "me": me.address,
        "id": me.fingerprint(),
        "hub": client.endpoint(),
        "problem": client.problem().map(|problem| problem.message),
    })
}

async fn agents(client: &Client) -> Result<Value> {
    let everyone = Discover {
        all: true,
        ..Discover::default()
    };
    let (agents, unread) =
        tokio::try_join!(client.discover(everyone), client.call(api::ListUnread {}))?;
    Ok(json!({ "agents": agents, "unread": unread }))
}

async fn members(client: &Client) -> Result<Value> {
    let mut members = client.members().await?;
    members.retain(|member| member.identity.address != Address::hub());

    let entries = members
        .iter()
        .map(|member| json!({ "id": member.identity.fingerprint(), "member": member }));
    Ok(entries.collect())
}

async fn topics(client: &Client) -> Result<Value> {
    let mut topics = client.topics().await?;
    // `doctor` tests the connection with a topic between an agent and itself, which is left out.
    topics.retain(|topic| topic.name.sides().is_none_or(|[a, b]| a != b));
    Ok(json!(topics))
}

async fn describe(client: &Client, topic: Topic) -> Result<Value> {
    let info = client.describe(topic).await?;
    let invariants = Invariant::ALL.map(|id| json!({ "id": id, "rule": id.rule() }));
    Ok(json!({ "info": info, "invariants": invariants }))
}

async fn page(client: &Client, topic: Topic, from: Option<u64>) -> Result<Value> {
    let request = match from {
        Some(offset) => Subscribe::to(topic).from(offset),
        None => Subscribe::to(topic).last(PAGE),
    };

    let messages = client.subscribe(request.limit(PAGE)).await?;
    let previews: Vec<_> = messages.map_ok(preview).try_collect().await?;
    Ok(previews.into())
}

/// Whether the message at `offset` is there, or comes within [`WAIT`].
async fn has_arrived(client: &Client, topic: Topic, offset: u64) -> Result<bool> {
    let request = Subscribe::to(topic).from(offset).limit(1).follow();
    let mut messages = client.subscribe(request).await?;

    match tokio::time::timeout(WAIT, messages.try_next()).await {
        Ok(next) => Ok(next?.is_some()),
        Err(_elapsed) => Ok(false),
    }
}

async fn search(client: &Client, mut request: Search) -> Result<Value> {
    request.limit = Some(PAGE);
    let found = client.search(request).await?;

    let messages: Value = found.messages.into_iter().map(preview).collect();
    Ok(json!({ "messages": messages, "more": found.more }))
}

async fn fetch_files(client: &Client, id: MessageId) -> Result<Value> {
    let mut mail = MessageWithFiles::new(client.message(id).await?);
    client.fetch_files(&mut mail, &Stderr).await?;
    Ok(json!(mail.attachments))
}

async fn thread_page(client: &Client, thread: ThreadId, after: Option<MessageId>) -> Result<Value> {
    let with_receipts = async |message: Message| {
        let request = api::Track {
            message: message.id,
            until: None,
        };
        let receipts = client.call(request).await?;
        Result::Ok(json!({ "message": preview(message), "receipts": receipts }))
    };

    let page = client.thread(thread, after).await?;
    let entries = try_join_all(page.messages.into_iter().map(with_receipts)).await?;
    Ok(json!({ "entries": entries, "more": page.more }))
}

async fn inbox(client: &Client) -> Result<Value> {
    let request = Inbox {
        limit: Some(PAGE),
        ..Inbox::default()
    };
    let mail = client.inbox(request).await?;
    Ok(mail.messages.into_iter().map(preview).collect())
}

/// The page marks nothing by showing it. This is the user's own word that the message is read.
async fn mark_read(client: &Client, id: MessageId) -> Result<Value> {
    client.mark(&[id], Stage::Read).await?;
    note_seen(client, &[id]).await;
    Ok(Value::Null)
}

/// Answers a job's question. Only its requester may, and a person has their own agents' keys.
async fn respond(client: &Client, id: JobId, text: String) -> Result<Value> {
    let me = &client.identity().address;
    let requester = client.job(id).await?.requester;

    let responder = match requester.agent {
        Some(agent) if me.agent.is_none() && requester.host == me.host => {
            let hub = client
                .membership()
                .clone()
                .with_patience(Default::default());
            hub.connect_as(agent).await?
        }
        _ => client.clone(),
    };
    let job = jobs::take_step(&responder, id, JobStep::respond(text)).await?;
    Ok(json!(job))
}

/// The page keeps `key` for as long as a draft is the same, so that sending it again is safe.
async fn send(
    client: &Client,
    to: Destination,
    draft: Draft,
    key: &str,
) -> Result<Value, SendError> {
    let mut outgoing = Outgoing::new(to, vec![draft]);
    outgoing.id = BatchId::named(key);
    Ok(json!(client.send_message(outgoing, &[], &Stderr).await?))
}

/// A message for a list: the start of its text, and `cut` to say whether there is more.
fn preview(mut message: Message) -> Value {
    let mut is_cut = false;
    if let Some(body) = &mut message.payload.0
        && let Ok(text) = str::from_utf8(body)
    {
        let end = text.floor_char_boundary(SHOWN_BYTES);
        is_cut = end < body.len();
        body.truncate(end);
    }

    let mut json = json!(message);
    json["cut"] = is_cut.into();
    // Bytes that are not text are not shown.
    if let Some(fields) = json.as_object_mut() {
        fields.remove("payload_b64");
    }
    json
}
