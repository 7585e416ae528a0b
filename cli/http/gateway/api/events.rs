//! A topic as a stream of server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::{HeaderMap, header};
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::json;
use termlink_client::api::{Gap, Locate, Start};
use termlink_client::internal::Shown;
use termlink_client::protocol::limits::{BATCH_BYTES, PAGE_BYTES};
use termlink_client::{Client, Code, Message, Result, Subscribe, Subscription, ThreadId, Topic};

use super::event_ids::{EventId, History};
use super::views::MessageView;
use crate::http::gateway::caller::Caller;
use crate::http::gateway::failure::Failure;
use crate::http::gateway::memory::{Room, Share};
use crate::http::gateway::operation::Call;

/// Where in a topic a reader starts.
pub(super) struct Place {
    pub(super) topic: Topic,
    pub(super) thread: Option<ThreadId>,
    pub(super) cursor: Option<u64>,
    pub(super) tail: Option<u64>,
}

impl Place {
    /// Turns `tail` into a cursor, so that the place stays where it is as the topic grows.
    pub(super) async fn fix_start(&mut self, client: &Client) -> Result<()> {
        if let Some(count) = self.tail.take() {
            let request = Locate {
                topic: self.topic.clone(),
                start: Start::Last(count),
                thread: self.thread.clone(),
            };
            self.cursor = Some(client.call(request).await?);
        }
        Ok(())
    }

    pub(super) fn request(&self) -> Subscribe {
        let mut request = Subscribe::to(self.topic.clone());
        if let Some(offset) = self.cursor {
            request = request.from(offset);
        }
        if let Some(thread) = &self.thread {
            request = request.thread(thread.clone());
        }
        request
    }
}

pub(in crate::http::gateway) fn is_accepted(headers: &HeaderMap) -> bool {
    let accepted = headers.get_all(header::ACCEPT).iter();
    accepted
        .filter_map(|value| value.to_str().ok())
        .any(|value| value.to_ascii_lowercase().contains(MEDIA_TYPE))
}

/// `last_event_id` is from the query. The header counts first, since a browser keeps that up to date.
pub(super) async fn stream(
    call: Call,
    place: Place,
    last_event_id: Option<&str>,
) -> Result<Response, Failure> {
    let header = call.headers.get("last-event-id");
    let header = header.map(|value| value.to_str().unwrap_or_default());
    let last = header.or(last_event_id).map(str::parse).transpose()?;

    let (reader, opening) = match Reader::open(&call, place, last).await {
        Ok(opened) => opened,
        Err(error) => return retry_later(error.into()),
    };
    let events = stream::unfold(Some(reader), async |reader| {
        let mut reader = reader?;
        match reader.next_events().await {
            Ok(events) => Some((events, Some(reader))),
            Err(error) => Some((vec![failure_event(&error.into())], None)),
        }
    });
    Ok(respond(
        stream::iter([opening]).chain(events.flat_map(stream::iter)),
    ))
}

/// Gives a failure that may pass as a stream of one event. A browser tries again after a stream has
/// ended, but never after an error status.
pub(in crate::http::gateway) fn retry_later(failure: Failure) -> Result<Response, Failure> {
    if !failure.may_pass() {
        return Err(failure);
    }

    // Viewers that were turned away together should not come back together.
    let delay = RETRY_TIME.mul_f32(1.0 + rand::random::<f32>());
    Ok(respond(stream::iter(
        [failure_event(&failure).retry(delay)],
    )))
}

struct Reader {
    caller: Caller,
    memory: Share,
    client: Client,
    /// Its cursor follows the events that have been given out.
    place: Place,
    history: History,
    subscription: Subscription,
    reported_missed: u64,
    /// For the last event and the rest of its page, until the connection takes another event.
    room: Room,
}

impl Reader {
    /// Returns the reader, and the stream's first event.
    async fn open(call: &Call, mut place: Place, last: Option<EventId>) -> Result<(Self, Event)> {
        let client = call.client().await?;
        // This also refuses an unknown or closed topic before the response has begun.
        let history = History::of(&client, &place.topic).await?;

        let mut opening = Event::default().comment("live");
        if let Some(last) = last {
            opening = resume(&client, &history, &mut place, last)
                .await?
                .unwrap_or(opening);
        } else if place.tail.is_some() {
            place.fix_start(&client).await?;
            // Without an id, a client that reconnects before the first message would start at a later end.
            let id = history.id_before(place.cursor.unwrap_or(0));
            opening = opening.id(id.to_string());
        }

        let reader = Self {
            caller: call.caller.clone(),
            memory: call.usage.memory.clone(),
            subscription: follow(&client, &place).await?,
            client,
            place,
            history,
            reported_missed: 0,
            room: Room::default(),
        };
        Ok((reader, opening))
    }

    /// The next message, after word of any that are missing before it.
    async fn next_events(&mut self) -> Result<Vec<Event>> {
        self.room = Room::default();
        let next = self.caller.while_allowed(self.subscription.try_next());
        let next = next.await?;
        if self.history.has_ended(&self.client) {
            return self.follow_new_history().await;
        }

        match next? {
            Some(message) => {
                let shown = Shown::in_passing(&message);
                self.caller.note_shown(&self.client, vec![shown]).await;
                self.events_for(message)
            }
            None => Err(Code::Other.error("the topic's stream has ended")),
        }
    }

    /// Goes on as a client would that resumes after the restore.
    async fn follow_new_history(&mut self) -> Result<Vec<Event>> {
        let last = self.place.cursor.map(|it| self.history.id_before(it));
        self.history = History::of(&self.client, &self.place.topic).await?;

        let mut events = Vec::new();
        if let Some(last) = last {
            events.extend(resume(&self.client, &self.history, &mut self.place, last).await?);
        }
        self.subscription = follow(&self.client, &self.place).await?;
        self.reported_missed = 0;
        Ok(events)
    }

    fn events_for(&mut self, message: Message) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let missed = self.subscription.missed() - self.reported_missed;
        if missed > 0 {
            self.reported_missed += missed;
            let gap = Gap {
                topic: message.topic.clone(),
                from: message.offset - missed,
                until: message.offset,
            };
            events.push(Event::default().event("gap").data(json!(gap).to_string()));
        }

        let cursor = message.offset + 1;
        let data = json!(MessageView::whole(message)).to_string();
        self.room = self.memory.reserve_response(data.len() + HUB_PAGE_BYTES)?;
        self.place.cursor = Some(cursor);

        let id = self.history.id_before(cursor).to_string();
        events.push(Event::default().id(id).data(data));
        Ok(events)
    }
}

/// Moves `place` to just after `last`. If the topic has lost that event, `place` goes back to the
/// first offset that was lost, and the result is the event that says so.
async fn resume(
    client: &Client,
    history: &History,
    place: &mut Place,
    last: EventId,
) -> Result<Option<Event>> {
    #[derive(Serialize)]
    struct Rewind {
        #[serde(flatten)]
        lost: Gap,
        rewound: bool,
    }

    let cursor = history.cursor_after(client, &place.topic, &last).await?;
    place.cursor = Some(cursor);
    place.tail = None;
    if cursor == last.cursor {
        return Ok(None);
    }

    let lost = Gap {
        topic: place.topic.clone(),
        from: cursor,
        until: last.cursor,
    };
    let data = json!(Rewind {
        lost,
        rewound: true
    })
    .to_string();
    let id = history.id_before(cursor).to_string();
    Ok(Some(Event::default().event("gap").id(id).data(data)))
}

async fn follow(client: &Client, place: &Place) -> Result<Subscription> {
    // With a limit, a subscription does not read ahead, and so holds one page at most.
    let request = place.request().limit(i64::MAX as u64).follow();
    client.subscribe(request).await
}

fn failure_event(failure: &Failure) -> Event {
    Event::default().event("failure").data(failure.document())
}

fn respond(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let keep_alive = KeepAlive::new().interval(KEEP_ALIVE);
    let body = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(keep_alive);
    // Without this header, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], body).into_response()
}

pub(super) const MEDIA_TYPE: &str = "text/event-stream";
/// The largest page of messages that a hub sends.
pub(super) const HUB_PAGE_BYTES: usize = PAGE_BYTES + BATCH_BYTES;
/// How often an idle stream gets a comment, so that no proxy closes it.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
/// The least time after which a browser tries a refused stream again.
const RETRY_TIME: Duration = Duration::from_secs(1);
