//! Messages from all topics: the log, a search, and threads.

use futures_util::future::try_join_all;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{Receipt, Search, Track};
use termlink_client::{Address, Client, LocalFile, LogQuery, Message, MessageWithFiles, Result};

use crate::app::input::parsed;
use crate::app::observer::Stderr;
use crate::app::views::ThreadsView;
use crate::http::gateway::api::views::{MessageView, PAGE_MESSAGES};
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

#[derive(Serialize, JsonSchema)]
pub(super) struct Entries {
    entries: Vec<Entry>,
    more: bool,
}

#[derive(Serialize, JsonSchema)]
struct Entry {
    message: MessageView,
    /// The recipient of a private message.
    to: Option<Address>,
    receipts: Vec<Receipt>,
}

impl Entries {
    async fn new(client: &Client, messages: Vec<Message>, more: bool) -> Result<Self> {
        let mut entries = Vec::new();
        for message in messages {
            entries.push(Entry {
                to: client.messages().recipient_of(&message).await?,
                message: MessageView::new(message, true),
                receipts: Vec::new(),
            });
        }
        Ok(Self { entries, more })
    }
}

/// A page of all that the person may read, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadLog {
    /// How many of the newest to pass over.
    #[serde(default)]
    skip: u64,
}

impl Operation for ReadLog {
    const ROUTE: Route = Route::GET.at("/console/log");
    type Output = Entries;

    async fn run(self, call: Call) -> Outcome<Entries> {
        let mut query = LogQuery::default();
        query.last = Some(self.skip.saturating_add(PAGE_MESSAGES));
        query.limit = Some(PAGE_MESSAGES);

        let client = call.client().await?;
        let mut log = client.messages().log(query).await?;
        let mut messages = Vec::new();
        while let Some(line) = log.next().await? {
            messages.push(line.message);
        }

        messages.reverse();
        let more = messages.len() as u64 == PAGE_MESSAGES;
        Ok(Reply::Fields(Entries::new(&client, messages, more).await?))
    }
}

/// The messages that hold every word, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SearchAll {
    #[serde(default)]
    words: String,
    from: Option<String>,
    thread: Option<String>,
    before: Option<String>,
}

impl Operation for SearchAll {
    const ROUTE: Route = Route::GET.at("/console/search");
    type Output = Entries;

    async fn run(self, call: Call) -> Outcome<Entries> {
        let search = Search {
            words: self.words.split_whitespace().map(String::from).collect(),
            before: parsed(self.before)?,
            from: parsed(self.from)?,
            thread: parsed(self.thread)?,
            limit: Some(PAGE_MESSAGES),
            ..Search::default()
        };

        let client = call.client().await?;
        let found = client.messages().search(search).await?;
        Ok(Reply::Fields(
            Entries::new(&client, found.messages, found.more).await?,
        ))
    }
}

/// The threads, the most recently active first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListThreads {
    count: usize,
}

impl Operation for ListThreads {
    const ROUTE: Route = Route::GET.at("/console/threads");
    type Output = ThreadsView;

    async fn run(self, call: Call) -> Outcome<ThreadsView> {
        let mut threads = call.client().await?.messages().threads().await?;
        threads.truncate(self.count);
        Ok(Reply::Fields(ThreadsView::new(threads)))
    }
}

/// The last `count` messages of one thread, oldest first, with their receipts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetThread {
    thread: String,
    count: usize,
}

impl Operation for GetThread {
    const ROUTE: Route = Route::GET.at("/console/thread");
    type Output = Entries;

    async fn run(self, call: Call) -> Outcome<Entries> {
        let client = call.client().await?;
        let mut messages = client.messages().thread(self.thread.parse()?).await?;
        let earlier = messages.len().saturating_sub(self.count);
        messages.drain(..earlier);

        let track = |message: &Message| {
            client.call(Track {
                message: message.id,
                until: None,
            })
        };
        let mut all_receipts = Vec::new();
        for page in messages.chunks(PAGE_MESSAGES as usize) {
            all_receipts.extend(try_join_all(page.iter().map(track)).await?);
        }

        let mut result = Entries::new(&client, messages, earlier > 0).await?;
        for (entry, receipts) in result.entries.iter_mut().zip(all_receipts) {
            entry.receipts = receipts;
        }
        Ok(Reply::Fields(result))
    }
}

/// Puts a message's files on the console's host, and says where.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FetchFiles {
    id: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Fetched {
    #[schemars(skip)]
    attachments: Vec<LocalFile>,
}

impl Operation for FetchFiles {
    const ROUTE: Route = Route::POST.at("/console/messages/{id}/files");
    type Output = Fetched;

    async fn run(self, call: Call) -> Outcome<Fetched> {
        let client = call.client().await?;
        let mut mail = MessageWithFiles::new(client.messages().get(self.id.parse()?).await?);

        client.attachments().fetch(&mut mail, &Stderr).await?;
        let attachments = mail.attachments;
        Ok(Reply::Fields(Fetched { attachments }))
    }
}
