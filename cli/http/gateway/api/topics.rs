//! Reading topics.

use futures_util::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use termlink_client::api::{Search, TopicInfo, TopicSummary};
use termlink_client::protocol::invariant::{Invariant, Violation};
use termlink_client::protocol::metadata_len;
use termlink_client::{Client, Code, Millis, Result, Subscribe, Topic, millis};

use super::events;
use super::views::{MessageList, MessageView, PAGE_MESSAGES};
use crate::app::input::{self, parsed};
use crate::app::scope::Permission;
use crate::http::gateway::operation::{Call, Operation, Outcome, Route};
use crate::http::gateway::reply::Reply;

/// List the topics that the token may read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListTopics {
    /// Only the topics whose names start with this.
    #[serde(default)]
    prefix: String,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TopicList {
    topics: Vec<TopicSummary>,
}

impl Operation for ListTopics {
    const ROUTE: Route = Route::GET.at("/v1/topics").needs(&[Permission::Read]);
    type Output = TopicList;

    async fn run(self, call: Call) -> Outcome<TopicList> {
        let client = call.client().await?;
        let prefix = self.prefix.to_lowercase();
        let mut topics = client.topics().list(&prefix).await?;

        topics.retain(|topic| call.scope().require_reading(&topic.name).is_ok());
        Ok(Reply::Fields(TopicList { topics }))
    }
}

/// Describe a topic: its settings, its senders and its invariants.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GetTopic {
    topic: String,
    /// Have the hub check every signature and link that it stores.
    #[serde(default)]
    verify: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TopicDetails {
    #[serde(flatten)]
    info: TopicInfo,
    invariants: Vec<InvariantRule>,
    /// With `verify`, the places where an invariant does not hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    violations: Option<Vec<Violation>>,
}

#[derive(Serialize, JsonSchema)]
struct InvariantRule {
    id: Invariant,
    rule: &'static str,
}

impl Operation for GetTopic {
    const ROUTE: Route = Route::GET
        .at("/v1/topics/{topic}")
        .needs(&[Permission::Read]);
    type Output = TopicDetails;

    async fn run(self, call: Call) -> Outcome<TopicDetails> {
        let topic = readable_topic(&call, &self.topic)?;
        let client = call.client().await?;

        let rule = |id: Invariant| InvariantRule {
            id,
            rule: id.rule(),
        };
        let mut details = TopicDetails {
            info: client.topics().describe(topic.clone()).await?,
            invariants: Invariant::ALL.map(rule).into(),
            violations: None,
        };
        if self.verify {
            details.violations = Some(client.topics().verify(topic).await?);
        }
        Ok(Reply::Fields(details))
    }
}

/// Read a topic's messages, oldest first, with their signatures checked.
///
/// With `Accept: text/event-stream` the response is a live stream. Each event's data is a message
/// and a client resumes by giving the last id as `Last-Event-ID`. An event named `gap` stands for
/// messages that have expired or that a restore has lost, and one named `failure` says why the
/// stream ends.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadMessages {
    topic: String,
    /// Start at this offset, and not at the oldest message that is kept.
    cursor: Option<u64>,
    /// Start so many messages before the end.
    tail: Option<u64>,
    /// Resume a stream after this event, as with the header `Last-Event-ID`.
    last_event_id: Option<String>,
    /// Only this thread's messages.
    thread: Option<String>,
    /// The most messages in a page: 100 by default, and at most 1000. A stream has no limit.
    limit: Option<u64>,
    /// If there is no message yet, wait for one. After the timeout, the page is empty.
    #[serde(default)]
    wait: bool,
    /// Give only the first 2000 bytes of each body.
    #[serde(default)]
    preview: bool,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TopicPage {
    #[serde(flatten)]
    list: MessageList,
    /// How many messages from the cursor on have expired.
    expired: u64,
}

impl Operation for ReadMessages {
    const ROUTE: Route = Route::GET
        .at("/v1/topics/{topic}/messages")
        .needs(&[Permission::Read])
        .also_gives(events::MEDIA_TYPE);
    type Output = TopicPage;

    async fn run(self, call: Call) -> Outcome<TopicPage> {
        if self.cursor.is_some() && self.tail.is_some() {
            let error = Code::Invalid.error("`cursor` and `tail` both say where to start");
            return Err(error.hint("Leave out one of them.").into());
        }
        let mut place = events::Place {
            topic: readable_topic(&call, &self.topic)?,
            thread: parsed(self.thread.clone())?,
            cursor: self.cursor,
            tail: self.tail,
        };
        if events::is_accepted(&call.headers) {
            let last_event_id = self.last_event_id.as_deref();
            return Ok(Reply::Other(
                events::stream(call, place, last_event_id).await?,
            ));
        }

        let client = call.client().await?;
        place.fix_start(&client).await?;
        if self.wait {
            wait_for_message(&call.waiting(&client), place.request()).await?;
        }

        let most_bytes = PAGE_BYTES + events::HUB_PAGE_BYTES;
        let _room = call.usage.memory.reserve_work(most_bytes).await?;
        let page = self.page(&client, place.request()).await?;
        call.caller.note_shown(&client, page.list.shown()).await;
        Ok(Reply::Fields(page))
    }
}

impl ReadMessages {
    async fn page(&self, client: &Client, request: Subscribe) -> Result<TopicPage> {
        let limit = self.limit.unwrap_or(PAGE_MESSAGES).clamp(1, LONGEST_PAGE);
        // One more than is shown tells whether any remain.
        let mut subscription = client.subscribe(request.limit(limit + 1)).await?;

        let mut list = MessageList {
            messages: Vec::new(),
            more: false,
        };
        let mut bytes = 0;
        while let Some(message) = subscription.try_next().await? {
            if list.messages.len() as u64 == limit || bytes >= PAGE_BYTES {
                list.more = true;
                break;
            }
            let view = MessageView::new(message, self.preview);
            bytes += view.message.payload.bytes().len() + metadata_len(&view.message.metadata);
            list.messages.push(view);
        }

        let expired = subscription.missed();
        Ok(TopicPage { list, expired })
    }
}

/// Returns when `request` has a message, or when the client's time has run out.
async fn wait_for_message(client: &Client, request: Subscribe) -> Result<()> {
    let mut messages = client.subscribe(request.limit(1).follow()).await?;
    match messages.try_next().await {
        Err(error) if error.code != Code::TimedOut => Err(error),
        _ => Ok(()),
    }
}

/// Find a topic's messages that hold every word, newest first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SearchTopic {
    topic: String,
    /// The words, with spaces between them.
    #[serde(default)]
    words: String,
    /// Only this sender's messages.
    from: Option<String>,
    /// Only this thread's messages.
    thread: Option<String>,
    /// For the next page: the id of the last message.
    before: Option<String>,
    /// Give only the first 2000 bytes of each body.
    #[serde(default)]
    preview: bool,
}

impl Operation for SearchTopic {
    const ROUTE: Route = Route::GET
        .at("/v1/topics/{topic}/search")
        .needs(&[Permission::Read]);
    type Output = MessageList;

    async fn run(self, call: Call) -> Outcome<MessageList> {
        let search = Search {
            words: self.words.split_whitespace().map(String::from).collect(),
            since: None,
            from: parsed(self.from)?,
            topic: Some(readable_topic(&call, &self.topic)?),
            thread: parsed(self.thread)?,
            before: parsed(self.before)?,
            limit: Some(PAGE_MESSAGES),
        };

        let client = call.client().await?;
        let found = MessageList::new(client.messages().search(search).await?, self.preview);
        call.caller.note_shown(&client, found.shown()).await;
        Ok(Reply::Fields(found))
    }
}

/// Get a ticket that reads one shared topic, for a client that can set no header, such as a
/// browser's EventSource.
///
/// Give it as `ticket` in the query of a GET, from any origin. It ends at the latest with its token.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CreateTicket {
    topic: String,
    /// How long it lasts, such as 10m. The default is a day.
    ttl: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Ticket {
    ticket: String,
    expires: Millis,
}

impl Operation for CreateTicket {
    const ROUTE: Route = Route::POST
        .at("/v1/topics/{topic}/tickets")
        .needs(&[Permission::Read]);
    type Output = Ticket;

    async fn run(self, call: Call) -> Outcome<Ticket> {
        let topic = readable_topic(&call, &self.topic)?;
        if topic.is_reserved() {
            let error = Code::Invalid.error(format!("{topic} is not a shared topic"));
            return Err(error.hint("Read it with the token itself.").into());
        }

        let ttl = input::duration(self.ttl.as_deref().unwrap_or("1d"))?;
        let (ticket, expires) = call.caller.ticket(&topic, millis(ttl))?;
        Ok(Reply::Fields(Ticket { ticket, expires }))
    }
}

fn readable_topic(call: &Call, name: &str) -> Result<Topic> {
    let topic = name.parse()?;
    call.scope().require_reading(&topic)?;
    Ok(topic)
}

const LONGEST_PAGE: u64 = 1000;
/// A page ends once its bodies and metadata have reached this size.
const PAGE_BYTES: usize = 2 << 20;
