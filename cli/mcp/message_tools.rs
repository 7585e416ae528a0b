//! The tools for messages. Each struct is one's arguments, and its doc comments are all that a model is told.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{self, Receipt, Stage};
use termlink_client::protocol::meta;
use termlink_client::{
    Address, BatchId, Client, Code, Destination, Draft, MessageId, Outgoing, Patience, Result,
    millis,
};

use super::call::{Done, done, parsed, waiting};
use super::page::{Excerpt, MESSAGES, Page};
use crate::attachments::Attach;
use crate::commands::discover;
use crate::commands::sending::Sent;
use crate::connection::flush_first;
use crate::ui::input::{self, Until};
use crate::ui::render::FROM_PEERS;

const AGENTS: usize = 50;

/// List the agents that are online, and who you are.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Discover {
    name: Option<String>,
    tag: Option<String>,
    /// Offline ones too.
    all: Option<bool>,
    /// For the next page.
    skip: Option<usize>,
}

impl Discover {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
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
            &Found {
                you: &client.identity().address,
                agents,
                more: rest.len() > AGENTS,
            },
            Vec::new(),
        )
    }
}

/// Send a private message to an agent. Delivered means stored on the hub, not read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Contact {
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
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let to = Destination::Peer {
            target: self.target.parse()?,
            allow_offline: self.allow_offline.unwrap_or(false),
        };
        let draft = parsed(self.thread)?
            .iter()
            .fold(chat(self.message)?, Draft::thread);
        let draft = Attach {
            files: self.attach.unwrap_or_default(),
        }
        .onto(client, draft)
        .await?;
        send(
            client,
            Outgoing::new(to, vec![draft]),
            self.client_msg_id,
            self.wait,
        )
        .await
    }
}

/// Read your unread mail, oldest first. What is returned whole is marked read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Inbox {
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
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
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
                    .inbox(api::Inbox {
                        all,
                        since: None,
                        after: parsed(self.after)?,
                        limit,
                        wait,
                    })
                    .await
                {
                    Err(error) if error.code == Code::TimedOut => Page::new(Vec::new(), false),
                    found => found.map(|found| Page::new(found.messages, found.more))?,
                }
            }
        };
        let page = page.with_files(client).await?;
        let read = if self.peek == Some(true) {
            Vec::new()
        } else {
            page.whole()
        };
        done(
            &Mail {
                page,
                unread: client.unread_besides(&read).await?,
            },
            read,
        )
    }
}

/// Answer a message by its id, in its thread. Only this counts as an answer.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    id: String,
    message: String,
    wait: Option<Until>,
    client_msg_id: Option<String>,
}

impl Reply {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let outgoing = Outgoing::new(
            Destination::Reply(self.id.parse()?),
            vec![chat(self.message)?],
        );
        send(client, outgoing, self.client_msg_id, self.wait).await
    }
}

/// See whether a message that you sent is stored, notified, read or answered.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Status {
    id: String,
    /// Wait up to 45 s for this.
    wait: Option<Until>,
}

impl Status {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let tracked = Tracked::of(client, &waiting(client), self.id.parse()?, self.wait).await?;
        done(&tracked, tracked.read())
    }
}

/// Read a task's messages from all topics, oldest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Thread {
    /// Such as T-123.
    thread: String,
    /// For the next page: the last id.
    after: Option<String>,
}

impl Thread {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let found = client
            .thread(self.thread.parse()?, parsed(self.after)?)
            .await?;
        done(&Page::new(found.messages, found.more), Vec::new())
    }
}

/// Find the messages that hold every word, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    words: String,
    /// Such as 2h or 7d.
    since: Option<String>,
    from: Option<String>,
    topic: Option<String>,
    /// For the next page: the last id.
    before: Option<String>,
}

impl Search {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let since = self
            .since
            .as_deref()
            .filter(|age| !age.is_empty())
            .map(input::duration)
            .transpose()?
            .map(millis);
        let (from, topic, before) = (
            parsed(self.from)?,
            parsed(self.topic)?,
            parsed(self.before)?,
        );
        let found = client
            .search(api::Search {
                words: vec![self.words],
                since,
                from,
                topic,
                thread: None,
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
pub(super) struct Post {
    topic: String,
    message: String,
    /// Agents who also get it as mail.
    mentions: Option<Vec<String>>,
    client_msg_id: Option<String>,
}

impl Post {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let mut outgoing = Outgoing::new(
            Destination::Topic {
                name: self.topic.parse()?,
                create: false,
            },
            vec![Draft::note(input::legible(self.message.into_bytes())?)],
        );
        outgoing.mentions = self
            .mentions
            .iter()
            .flatten()
            .map(|peer| peer.parse())
            .collect::<Result<_>>()?;
        send(client, outgoing, self.client_msg_id, None).await
    }
}

/// Read a topic's latest messages, or those from an offset on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Subscribe {
    topic: String,
    cursor: Option<u64>,
}

impl Subscribe {
    pub(super) async fn run(self, client: &Client) -> Result<Done> {
        let latest = termlink_client::Subscribe::to(self.topic.parse()?)
            .last(MESSAGES)
            .limit(MESSAGES + 1);
        let request = self
            .cursor
            .into_iter()
            .fold(latest, termlink_client::Subscribe::from);
        #[derive(Serialize)]
        struct Read {
            #[serde(flatten)]
            page: Page,
            /// How many from the cursor on are gone.
            #[serde(skip_serializing_if = "Option::is_none")]
            expired: Option<u64>,
        }
        let mut messages = client.subscribe(request).await?;
        let page = Page::new((&mut messages).try_collect().await?, false);
        done(
            &Read {
                page,
                expired: Some(messages.missed()).filter(|&count| count > 0),
            },
            Vec::new(),
        )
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
    #[serde(skip)]
    has_files: bool,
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
        // One with files stays in the inbox, which fetches them.
        let has_files = progress
            .answer
            .iter()
            .any(|answer| answer.metadata.contains_key(meta::ATTACHMENTS));
        let answer = progress.answer.map(|answer| Excerpt::new(answer, 0));
        Ok(Self {
            state: progress.state,
            receipts: progress.receipts,
            note: answer.as_ref().and(Some(FROM_PEERS)).or(note),
            answer,
            has_files,
        })
    }

    fn read(&self) -> Vec<MessageId> {
        self.answer
            .iter()
            .filter(|_| !self.has_files)
            .filter_map(Excerpt::whole)
            .collect()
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
    outgoing.id = id
        .filter(|id| !id.is_empty())
        .map_or(outgoing.id, |id| BatchId::named(&id));
    flush_first(client).await?;
    let (delivered, waits_for_prompt) = tokio::join!(
        client.send(&outgoing),
        client.waits_for_prompt(&outgoing.to)
    );
    let delivered = delivered?;
    // The message is delivered, whatever becomes of the wait.
    let tracked = if wait.is_some() {
        Tracked::of(client, &waiting, delivered.id(), wait)
            .await
            .ok()
    } else {
        None
    };
    let (read, sent) = (
        tracked.as_ref().map(Tracked::read).unwrap_or_default(),
        Sent::delivered(delivered).with_reach(waits_for_prompt),
    );
    done(
        &Report {
            warning: sent.caveat(),
            sent,
            tracked,
        },
        read,
    )
}

fn chat(message: String) -> Result<Draft> {
    input::legible(message.into_bytes()).map(Draft::chat)
}
