//! A member's requests on one connection. They are begun in order, and answered as they finish.
//!
//! Two loops share the connection's task. The reading loop begins each request, and passes the
//! rest of its work to the writing loop, which drives that work and sends the replies.

use std::collections::HashMap;

use axum::extract::ws::{Message, WebSocket};
use futures_util::future::{AbortHandle, Aborted, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use serde::Deserialize;
use termlink_protocol::api::{AnyOp, Op};
use termlink_protocol::frame::{AnyRequest, Frame};
use termlink_protocol::limits::{self, HEARTBEAT, OPEN_REQUESTS, REQUEST_BYTES};
use termlink_protocol::{Code, Error, Result};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, interval_at};
use tracing::{Instrument, Span};

use super::dispatch::{self, PendingReply};
use super::frames;
use crate::Hub;
use crate::service::Principal;

/// Serves requests until the client goes. An error is the last thing that the client is told.
pub(super) async fn serve(socket: &mut WebSocket, member: &Principal) -> Result<()> {
    let byte_budget = Semaphore::new(OPEN_REQUEST_BYTES);
    let (sink, stream) = socket.split();
    let (sender, receiver) = mpsc::channel(QUEUED_REQUESTS);

    tokio::select! {
        biased;
        Err(stop) = write_replies(&member.hub, sink, receiver) => match stop {
            Stop::ClientGone => Ok(()),
            Stop::StoreUnreachable(error) => Err(error),
        },
        ended = read_requests(member, stream, &byte_budget, sender) => ended,
    }
}

/// The `op` of a request, for its span. Call this only for a frame that parses as a request, so
/// that the name is one of the protocol's and never a client's own words.
pub(super) fn op_name(frame: &Frame) -> Option<String> {
    #[derive(Deserialize)]
    struct OnlyOp {
        op: String,
    }

    let (OnlyOp { op }, _) = frame.open().ok()?;
    Some(op)
}

/// What the reading loop passes to the writing loop.
enum Begun<'a> {
    Request {
        id: u64,
        span: Span,
        work: PendingReply<'a>,
    },
    Cancel {
        id: u64,
    },
}

async fn read_requests<'a>(
    member: &'a Principal,
    mut stream: impl Stream<Item = Result<Message, axum::Error>> + Unpin,
    byte_budget: &'a Semaphore,
    writer: mpsc::Sender<Begun<'a>>,
) -> Result<()> {
    while let Some(frame) = frames::receive(&mut stream).await? {
        let begun = begin(member, &frame, byte_budget).await?;
        if writer.send(begun).await.is_err() {
            break;
        }
    }
    Ok(())
}

async fn begin<'a>(
    member: &'a Principal,
    frame: &Frame,
    byte_budget: &'a Semaphore,
) -> Result<Begun<'a>> {
    let (AnyRequest { id, op }, attached) = match AnyRequest::open(frame) {
        Ok(opened) => opened,
        Err(error) => return refuse_unreadable(frame, error),
    };
    if let AnyOp::Core(Op::Cancel(cancel)) = &op {
        return Ok(Begun::Cancel { id: cancel.request });
    }

    // A member's request logs only at the debug level. At any other level this span is never
    // made and its fields are never computed, so a post pays one comparison for it.
    let span = tracing::debug_span!("request", id, op = op_name(frame));

    let permit = byte_budget.acquire_many(attached.len() as u32).await;
    let work = dispatch::begin(member, id, op, attached)
        .instrument(span.clone())
        .await;
    let work = work.inspect(|_| drop(permit)).boxed();
    Ok(Begun::Request { id, span, work })
}

/// Refuses a request that does not parse. If it lacks even an id, this ends the connection.
fn refuse_unreadable<'a>(frame: &Frame, error: Error) -> Result<Begun<'a>> {
    #[derive(Deserialize)]
    struct OnlyId {
        id: u64,
    }

    let (OnlyId { id }, _) = frame.open()?;
    Ok(Begun::Request {
        id,
        span: tracing::debug_span!("request", id),
        work: async { Err(error) }.boxed(),
    })
}

/// Why the writing loop has ended.
enum Stop {
    ClientGone,
    /// This ends the connection. The client then sends all that is unanswered again, in order, to
    /// whichever hub it reaches.
    StoreUnreachable(Error),
}

struct Finished {
    id: u64,
    span: Span,
    outcome: Result<Result<Frame>, Aborted>,
}

/// Drives the open requests, and sends their replies and the heartbeats. Requests make progress
/// only here, so a client that stops reading stops costing memory.
async fn write_replies(
    hub: &Hub,
    mut sink: impl Sink<Message> + Unpin,
    mut begun: mpsc::Receiver<Begun<'_>>,
) -> Result<(), Stop> {
    let mut open = FuturesUnordered::new();
    let mut abort_handles = HashMap::<u64, AbortHandle>::new();
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);

    loop {
        tokio::select! {
            _ = heartbeat.tick() => {
                let ping = Message::Ping(Default::default());
                sink.send(ping).await.map_err(client_gone)?;
            }
            Some(first) = open.next() => {
                // Replies that are ready together, as those of one disk sync are, share a write.
                let mut ready: Option<Finished> = Some(first);
                while let Some(finished) = ready {
                    abort_handles.remove(&finished.id);
                    feed_reply(hub, &mut sink, finished).await?;
                    ready = open.next().now_or_never().flatten();
                }
                sink.flush().await.map_err(client_gone)?;
            }
            next = begun.recv() => match next.ok_or(Stop::ClientGone)? {
                Begun::Cancel { id } => {
                    if let Some(handle) = abort_handles.get(&id) {
                        handle.abort();
                    }
                }
                Begun::Request { id, span, work } => {
                    if let Err(error) = limits::check("open requests", open.len(), OPEN_REQUESTS) {
                        refuse_excess(&mut sink, id, error).await?;
                        continue;
                    }
                    let (work, handle) = abortable(work.instrument(span.clone()));
                    abort_handles.insert(id, handle);
                    open.push(work.map(move |outcome| Finished { id, span, outcome }));
                }
            },
        }
    }
}

/// Buffers the reply to a finished request. A canceled request gets none.
async fn feed_reply(
    hub: &Hub,
    sink: &mut (impl Sink<Message> + Unpin),
    finished: Finished,
) -> Result<(), Stop> {
    let Ok(outcome) = finished.outcome else {
        return Ok(());
    };

    let frame = match outcome {
        Ok(frame) => frame,
        Err(error) if error.code == Code::HubUnreachable => {
            return Err(Stop::StoreUnreachable(error));
        }
        Err(error) => {
            finished
                .span
                .in_scope(|| hub.metrics.record_refusal(&error));
            frames::error_reply(finished.id, error)
        }
    };
    sink.feed(frames::to_message(frame))
        .await
        .map_err(client_gone)
}

/// Answers a request past the limit of open ones. If it is a post, it is queued already and may
/// yet be stored. So the client is told that the outcome is unknown, never that it was refused.
async fn refuse_excess(
    sink: &mut (impl Sink<Message> + Unpin),
    id: u64,
    mut error: Error,
) -> Result<(), Stop> {
    error.code = Code::OutcomeUnknown;
    let sent = frames::send(sink, frames::error_reply(id, error)).await;
    sent.ok_or(Stop::ClientGone)
}

fn client_gone<E>(_: E) -> Stop {
    Stop::ClientGone
}

/// The hub stops reading a connection while its unanswered requests are this large.
const OPEN_REQUEST_BYTES: usize = 4 * REQUEST_BYTES;
/// How many begun requests may wait for the writing loop before the hub stops reading.
const QUEUED_REQUESTS: usize = 64;
