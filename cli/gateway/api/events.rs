//! A topic as a stream of server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::header;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde_json::json;
use termlink_client::api::{Gap, Locate, Start};
use termlink_client::{
    Client, Code, Error, Result, Subscribe, Subscription, ThreadId, Topic, is_transient,
};

use super::views::MessageView;
use crate::gateway::caller::Caller;
use crate::gateway::failure::Failure;
use crate::gateway::operation::Call;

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

pub(super) fn is_wanted(call: &Call) -> bool {
    let accepted = call.headers.get_all(header::ACCEPT).iter();
    accepted
        .filter_map(|value| value.to_str().ok())
        .any(|value| value.to_ascii_lowercase().contains(MEDIA_TYPE))
}

pub(super) async fn stream(call: Call, mut place: Place) -> Result<Response> {
    if let Some(cursor) = cursor_after_last_event(&call)? {
        place.cursor = Some(cursor);
        place.tail = None;
    }
    let starts_from_end = place.tail.is_some();

    let subscription = match subscribe(&call, &mut place).await {
        Ok(subscription) => subscription,
        // A browser tries again after a stream has ended, but never after an error status.
        Err(error) if is_transient(&error) => return Ok(respond(stream::iter([failure(error)]))),
        Err(error) => return Err(error),
    };

    // Without an id, a client that reconnects before the first message would start at a later end.
    let mut opening = Event::default().comment("live");
    if let Some(cursor) = place.cursor.filter(|_| starts_from_end) {
        opening = opening.id((i128::from(cursor) - 1).to_string());
    }

    let reader = Reader {
        caller: call.caller,
        subscription,
        reported_missed: 0,
    };
    let events = stream::unfold(Some(reader), async |reader| {
        let mut reader = reader?;
        match reader.next_events().await {
            Ok(events) => Some((events, Some(reader))),
            Err(error) => Some((vec![failure(error)], None)),
        }
    });
    Ok(respond(
        stream::iter([opening]).chain(events.flat_map(stream::iter)),
    ))
}

async fn subscribe(call: &Call, place: &mut Place) -> Result<Subscription> {
    let client = call.client().await?;
    // A subscription would refuse an unknown or closed topic only after the response has begun.
    client.describe(place.topic.clone()).await?;

    place.fix_start(&client).await?;
    client.subscribe(place.request().follow()).await
}

struct Reader {
    caller: Caller,
    subscription: Subscription,
    reported_missed: u64,
}

impl Reader {
    /// The next message, after word of any that have expired before it.
    async fn next_events(&mut self) -> Result<Vec<Event>> {
        let next = self.caller.while_allowed(self.subscription.try_next());
        let Some(message) = next.await?? else {
            return Err(Code::Other.error("the topic's stream has ended"));
        };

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

        let event = Event::default().id(message.offset.to_string());
        events.push(event.data(json!(MessageView::whole(message)).to_string()));
        Ok(events)
    }
}

/// The id before the first offset is -1.
fn cursor_after_last_event(call: &Call) -> Result<Option<u64>> {
    let Some(value) = call.headers.get("last-event-id") else {
        return Ok(None);
    };

    let last = value.to_str().ok().and_then(|id| id.parse::<i64>().ok());
    match last.and_then(|last| u64::try_from(i128::from(last) + 1).ok()) {
        Some(cursor) => Ok(Some(cursor)),
        None => Err(Code::Invalid
            .error("Last-Event-ID is not an offset")
            .hint("Give the id of the last event that you got.")),
    }
}

fn failure(error: Error) -> Event {
    let document = Failure::from(error).document();
    Event::default().event("failure").data(document)
}

fn respond(events: impl Stream<Item = Event> + Send + 'static) -> Response {
    let keep_alive = KeepAlive::new().interval(KEEP_ALIVE);
    let body = Sse::new(events.map(Ok::<_, Infallible>)).keep_alive(keep_alive);
    // Without this header, nginx holds events back until its buffer is full.
    ([("x-accel-buffering", "no")], body).into_response()
}

pub(super) const MEDIA_TYPE: &str = "text/event-stream";
/// How often an idle stream gets a comment, so that no proxy closes it.
const KEEP_ALIVE: Duration = Duration::from_secs(10);
