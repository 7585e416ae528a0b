//! The tools. Each struct is one's arguments, and its doc comments are all that a model is told.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::TryStreamExt;
use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use termlink_client::api::{self, Receipt, Stage};
use termlink_client::{
    Address, BatchId, Client, Code, Destination, Draft, MessageId, Outgoing, Patience, Result,
    millis,
};

use super::job_tools::{JobAction, JobReport, JobStart};
use super::page::{Excerpt, MESSAGES, Page};
use crate::attachments::Attach;
use crate::commands::discover;
use crate::commands::sending::Sent;
use crate::connection::flush_first;
use crate::input::{self, Until};
use crate::render::FROM_PEERS;

/// Under the shortest default tool timeout of a harness, which is 60 s.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
const AGENTS: usize = 50;

/// A tool's result, and the mail that is read once it has been written out.
pub(super) struct Done {
    pub(super) json: String,
    pub(super) read: Vec<MessageId>,
}

macro_rules! tools {
    ($($name:literal => $arguments:ident, $sends:literal;)+) => {
        pub(super) fn list() -> Vec<Tool> {
            vec![$(describe::<$arguments>($name, $sends)),+]
        }

        pub(super) async fn call(client: &Client, name: &str, arguments: JsonObject) -> Result<Done> {
            let bad = |error| Code::Invalid.error(format!("bad arguments: {error}")).hint("See the tool's schema.");
            match name {
                $($name => serde_json::from_value::<$arguments>(arguments.into()).map_err(bad)?.run(client).await,)+
                _ => Err(Code::NotFound.error(format!("there is no tool {name}"))),
            }
        }
    };
}

tools! {
    "discover" => Discover, false;
    "contact" => Contact, true;
    "inbox" => Inbox, false;
    "reply" => Reply, true;
    "status" => Status, false;
    "thread" => Thread, false;
    "search" => Search, false;
    "post" => Post, true;
    "subscribe" => Subscribe, false;
    "job_start" => JobStart, true;
    "job" => JobAction, true;
    "job_report" => JobReport, true;
}

/// List the agents that are online, and who you are.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Discover {
    name: Option<String>,
    tag: Option<String>,
    /// Offline ones too.
    all: Option<bool>,
    /// For the next page.
    skip: Option<usize>,
}

impl Discover {
    async fn run(self, client: &Client) -> Result<Done> {
        #[derive(Serialize)]
        struct Found<'a> {
            you: &'a Address,
            #[serde(flatten)]
            agents: discover::Report,
            more: bool,
        }
        let filter = api::Discover {
            name: parsed(self.name)?,
            tag: parsed(self.tag)?,
            all: self.all.unwrap_or(false),
        };
        let all = client.discover(filter).await?;
        let rest = all.get(self.skip.unwrap_or(0)..).unwrap_or_default();
        let agents = discover::Report::new(&rest[..rest.len().min(AGENTS)]);
        done(
            &Found { you: &client.identity().address, agents, more: rest.len() > AGENTS },
            Vec::new(),
        )
    }
}

/// Send a private message to an agent. Delivered means stored on the hub, not read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Contact {
    /// name, name@host, or @host for a person.
    target: String,
    /// A leading [T-123] sets the thread.
    message: String,
    thread: Option<String>,
    allow_offline: Option<bool>,
    /// Paths of files.
    attach: Option<Vec<PathBuf>>,
    /// Then wait up to 45 s for this.
    wait: Option<Until>,
    /// Makes a retry safe.
    client_msg_id: Option<String>,
}

impl Contact {
    async fn run(self, client: &Client) -> Result<Done> {
        let to = Destination::Peer {
            target: self.target.parse()?,
            allow_offline: self.allow_offline.unwrap_or(false),
        };
        let draft = parsed(self.thread)?.iter().fold(chat(self.message)?, Draft::thread);
        let draft = Attach { files: self.attach.unwrap_or_default() }.onto(client, draft).await?;
        send(client, Outgoing::new(to, vec![draft]), self.client_msg_id, self.wait).await
    }
}

/// Read your unread mail, oldest first. What is returned whole is marked read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Inbox {
    /// Leave it unread.
    peek: Option<bool>,
    /// If there is none, wait up to 45 s.
    wait: Option<bool>,
    /// Read mail too.
    all: Option<bool>,
    limit: Option<u64>,
    /// For the next page: the last id.
    after: Option<String>,
    /// Fetch this one message.
    id: Option<String>,
    from_byte: Option<usize>,
}

impl Inbox {
    async fn run(self, client: &Client) -> Result<Done> {
        #[derive(Serialize)]
        struct Mail {
            #[serde(flatten)]
            page: Page,
            unread: u64,
        }
        let page = match parsed(self.id)? {
            Some(id) => {
                let (message, from) = (client.message(id).await?, self.from_byte.unwrap_or(0));
                if from > 0 && from >= message.payload.bytes().len() {
                    return Err(Code::Invalid
                        .error("from_byte is past the end of the message")
                        .hint("Use the one in `rest_from_inbox`."));
                }
                Page::from_byte(vec![message], false, from)
            }
            None => {
                let (all, wait) = (self.all.unwrap_or(false), self.wait.unwrap_or(false));
                let limit = Some(self.limit.unwrap_or(MESSAGES).clamp(1, MESSAGES));
                match waiting(client)
                    .inbox(api::Inbox { all, since: None, after: parsed(self.after)?, limit, wait })
                    .await
                {
                    Err(error) if error.code == Code::TimedOut => Page::new(Vec::new(), false),
                    found => found.map(|found| Page::new(found.messages, found.more))?,
                }
            }
        };
        let page = page.with_files(client).await?;
        let read = if self.peek == Some(true) { Vec::new() } else { page.whole() };
        done(&Mail { page, unread: client.unread_besides(&read).await? }, read)
    }
}

/// Answer a message by its id, in its thread. Only this counts as an answer.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reply {
    id: String,
    message: String,
    wait: Option<Until>,
    client_msg_id: Option<String>,
}

impl Reply {
    async fn run(self, client: &Client) -> Result<Done> {
        let outgoing =
            Outgoing::new(Destination::Reply(self.id.parse()?), vec![chat(self.message)?]);
        send(client, outgoing, self.client_msg_id, self.wait).await
    }
}

/// See whether a message that you sent is stored, notified, read or answered.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Status {
    id: String,
    /// Wait up to 45 s for this.
    wait: Option<Until>,
}

impl Status {
    async fn run(self, client: &Client) -> Result<Done> {
        let tracked = Tracked::of(client, &waiting(client), self.id.parse()?, self.wait).await?;
        done(&tracked, tracked.read())
    }
}

/// Read a task's messages from all topics, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Thread {
    /// Such as T-123.
    thread: String,
    /// For the next page: the last id.
    after: Option<String>,
}

impl Thread {
    async fn run(self, client: &Client) -> Result<Done> {
        let found = client.thread(self.thread.parse()?, parsed(self.after)?).await?;
        done(&Page::new(found.messages, found.more), Vec::new())
    }
}

/// Find the messages that hold every word, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    words: String,
    /// Such as 2h or 7d.
    since: Option<String>,
    from: Option<String>,
    topic: Option<String>,
    /// For the next page: the last id.
    before: Option<String>,
}

impl Search {
    async fn run(self, client: &Client) -> Result<Done> {
        let since = self.since.as_deref().map(input::duration).transpose()?.map(millis);
        let (from, topic, before) = (parsed(self.from)?, parsed(self.topic)?, parsed(self.before)?);
        let found = client
            .search(api::Search {
                words: vec![self.words],
                since,
                from,
                topic,
                before,
                limit: Some(MESSAGES),
            })
            .await?;
        done(&Page::new(found.messages, found.more), Vec::new())
    }
}

/// Post to a shared topic, such as agent-chat-arc.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Post {
    topic: String,
    message: String,
    /// Agents who also get it as mail.
    mentions: Option<Vec<String>>,
    client_msg_id: Option<String>,
}

impl Post {
    async fn run(self, client: &Client) -> Result<Done> {
        let mut outgoing = Outgoing::new(
            Destination::Topic { name: self.topic.parse()?, create: false },
            vec![Draft::note(self.message)],
        );
        outgoing.mentions =
            self.mentions.iter().flatten().map(|peer| peer.parse()).collect::<Result<_>>()?;
        send(client, outgoing, self.client_msg_id, None).await
    }
}

/// Read a topic's latest messages, or those from an offset on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Subscribe {
    topic: String,
    cursor: Option<u64>,
}

impl Subscribe {
    async fn run(self, client: &Client) -> Result<Done> {
        let latest =
            termlink_client::Subscribe::to(self.topic.parse()?).last(MESSAGES).limit(MESSAGES + 1);
        let request = self.cursor.into_iter().fold(latest, termlink_client::Subscribe::from);
        done(&Page::new(client.subscribe(request).await?.try_collect().await?, false), Vec::new())
    }
}

#[derive(Serialize)]
struct Tracked {
    state: Stage,
    receipts: Vec<Receipt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<Excerpt>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

impl Tracked {
    /// A wait that runs out is no failure here, lest a model send the message again.
    async fn of(
        client: &Client,
        waiting: &Client,
        id: MessageId,
        wait: Option<Until>,
    ) -> Result<Self> {
        let (progress, note) = match waiting.progress(id, wait.map(Stage::from)).await {
            Err(error) if error.code == Code::TimedOut => {
                let note = "The wait ran out. The message stays delivered, so do not send it again; an answer comes as mail.";
                (
                    client
                        .with_patience(Patience::Each(Duration::from_secs(2)))
                        .progress(id, None)
                        .await
                        .map_err(|_| error)?,
                    Some(note),
                )
            }
            other => (other?, None),
        };
        let answer = progress.answer.map(|answer| Excerpt::new(answer, 0));
        Ok(Self {
            state: progress.state,
            receipts: progress.receipts,
            note: answer.as_ref().and(Some(FROM_PEERS)).or(note),
            answer,
        })
    }

    fn read(&self) -> Vec<MessageId> {
        self.answer.iter().filter_map(Excerpt::whole).collect()
    }
}

async fn send(
    client: &Client,
    mut outgoing: Outgoing,
    id: Option<String>,
    wait: Option<Until>,
) -> Result<Done> {
    #[derive(Serialize)]
    struct Report {
        #[serde(flatten)]
        sent: Sent,
        #[serde(skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
        #[serde(flatten)]
        tracked: Option<Tracked>,
    }
    let waiting = waiting(client);
    outgoing.id = id.filter(|id| !id.is_empty()).map_or(outgoing.id, |id| BatchId::named(&id));
    flush_first(client).await?;
    let delivered = client.send(&outgoing).await?;
    // The message is delivered, whatever becomes of the wait.
    let tracked = if wait.is_some() {
        Tracked::of(client, &waiting, delivered.id(), wait).await.ok()
    } else {
        None
    };
    let (read, sent) =
        (tracked.as_ref().map(Tracked::read).unwrap_or_default(), Sent::delivered(delivered));
    done(&Report { warning: sent.caveat(), sent, tracked }, read)
}

pub(super) fn waiting(client: &Client) -> Client {
    client.with_patience(Patience::Until(tokio::time::Instant::now() + LONGEST_WAIT))
}

fn chat(message: String) -> Result<Draft> {
    input::legible(message.into_bytes()).map(Draft::chat)
}

/// Models often give an empty text for an argument that they mean to leave out.
pub(super) fn parsed<T: std::str::FromStr<Err = termlink_client::Error>>(
    text: Option<String>,
) -> Result<Option<T>> {
    text.filter(|text| !text.is_empty()).map(|text| text.parse()).transpose()
}

pub(super) fn done(fields: &impl Serialize, read: Vec<MessageId>) -> Result<Done> {
    Ok(Done { json: crate::output::success(fields)?, read })
}

/// A tool with the plainest schema that says it all, since every byte is in the model's context.
fn describe<T: JsonSchema>(name: &'static str, sends: bool) -> Tool {
    let settings = schemars::generate::SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true);
    let mut schema = settings
        .into_generator()
        .into_root_schema_for::<T>()
        .as_object()
        .cloned()
        .unwrap_or_default();
    let description =
        schema.get("description").and_then(Value::as_str).unwrap_or_default().to_owned();
    schema.retain(|key, _| ["type", "properties", "required"].contains(&key.as_str()));
    let properties = schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|all| all.values_mut());
    for property in properties.filter_map(Value::as_object_mut) {
        property.retain(|key, _| !["format", "minimum"].contains(&key.as_str()));
        if let Some(Value::Array(choices)) = property.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
        if let Some(first) = property.get("type").and_then(|types| types.get(0)).cloned() {
            property.insert("type".to_owned(), first);
        }
    }
    let annotations = if sends {
        ToolAnnotations::new().destructive(false)
    } else {
        ToolAnnotations::new().read_only(true)
    };
    Tool::new(name, description, schema).with_annotations(annotations)
}
