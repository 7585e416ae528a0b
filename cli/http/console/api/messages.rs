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

/// The latest of all that the person may read, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadLog {
    count: u64,
}

impl Operation for ReadLog {
    const ROUTE: Route = Route::GET.at("/console/log");
    type Output = Entries;

    async fn run(self, call: Call) -> Outcome<Entries> {
        let count = self.count.clamp(1, LONGEST_LOG);
        let mut query = LogQuery::default();
        query.last = Some(count);
        query.limit = Some(count);

        let client = call.client().await?;
        let mut log = client.messages().log(query).await?;
        let mut entries = Vec::new();
        while let Some(line) = log.next().await? {
            entries.extend(
                Entries::new(&client, vec![line.message], false)
                    .await?
                    .entries,
            );
        }

        entries.reverse();
        let more = entries.len() as u64 == count && count < LONGEST_LOG;
        Ok(Reply::Fields(Entries { entries, more }))
    }
}

/// The messages that hold every word, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SearchAll {
    words: String,
    before: Option<String>,
}

impl Operation for SearchAll {
    const ROUTE: Route = Route::GET.at("/console/search");
    type Output = Entries;

    async fn run(self, call: Call) -> Outcome<Entries> {
        let search = Search {
            words: self.words.split_whitespace().map(String::from).collect(),
            before: parsed(self.before)?,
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
pub(super) struct ListThreads {}

impl Operation for ListThreads {
    const ROUTE: Route = Route::GET.at("/console/threads");
    type Output = ThreadsView;

    async fn run(self, call: Call) -> Outcome<ThreadsView> {
        let mut threads = call.client().await?.messages().threads().await?;
        threads.truncate(LISTED_THREADS);
        Ok(Reply::Fields(ThreadsView::new(threads)))
    }
}

/// A page of one thread, with each message's receipts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetThread {
    thread: String,
    after: Option<String>,
}

impl Operation for GetThread {
    const ROUTE: Route = Route::GET.at("/console/thread");
    type Output = Entries;

    async fn run(self, call: Call) -> Outcome<Entries> {
        let client = call.client().await?;
        let page = client
            .messages()
            .thread_page(self.thread.parse()?, parsed(self.after)?)
            .await?;

        let track = |message: &Message| {
            client.call(Track {
                message: message.id,
                until: None,
            })
        };
        let all_receipts = try_join_all(page.messages.iter().map(track)).await?;

        let mut result = Entries::new(&client, page.messages, page.more).await?;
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

const LONGEST_LOG: u64 = 1000;
const LISTED_THREADS: usize = 200;
