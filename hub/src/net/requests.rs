//! A member's requests on one connection. They are begun in order, and answered as they finish.
//!
//! Three loops share the connection's task. One reads and begins each request, one drives the rest
//! of their work, and one writes the replies. Each request carries its part of the
//! [memory budget](crate::service::limits::memory) from loop to loop, which bounds the queues between them.

use std::collections::HashMap;
use std::convert::Infallible;

use futures_util::future::{AbortHandle, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use termlink_protocol::api::Op;
use termlink_protocol::frame::{CONNECTION_ID, Frame, Request};
use termlink_protocol::limits::{Limit, OPEN_REQUESTS};
use termlink_protocol::{Code, Error, Result};
use tokio::sync::mpsc;
use tracing::{Instrument, Span};

use super::connection::Connection;
use super::dispatch::{self, Work};
use super::frames;
use super::socket::{Ended, Reader, Socket, Writer};
use crate::Hub;
use crate::service::Principal;
use crate::service::limits::memory::{REQUEST_OVERHEAD_BYTES, Reservation};

/// Serves requests until the connection ends. `told_serial` is that of the greeting's mark, if the
/// client takes marks.
pub(super) async fn serve(
    socket: &mut Socket,
    connection: &Connection,
    member: &Principal,
    told_serial: Option<u64>,
) -> Result<Infallible, Ended> {
    // A queue makes room for 32 entries at once. The entries are boxed, so that an idle connection
    // stays small.
    let (begun_sender, begun) = mpsc::channel(QUEUED_REQUESTS);
    let (reply_sender, replies) = mpsc::unbounded_channel();

    tokio::select! {
        biased;
        ended = drive_requests(member, begun, &reply_sender) => ended,
        ended = write_replies(&mut socket.writer, replies, &member.hub, told_serial) => ended,
        ended = read_requests(&mut socket.reader, connection, member, &begun_sender) => ended,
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

/// What the reading loop passes on.
enum Begun<'a> {
    Request(Box<OpenRequest<'a>>),
    Cancel { id: u64 },
}

struct OpenRequest<'a> {
    id: u64,
    span: Span,
    work: Work<'a>,
    room: Reservation,
}

/// A reply, with the memory that it holds until it has been sent.
struct Answer {
    frame: Frame,
    request_room: Reservation,
    reply_room: Option<Reservation>,
}

async fn read_requests<'a>(
    reader: &mut Reader,
    connection: &Connection,
    member: &'a Principal,
    begun: &mpsc::Sender<Begun<'a>>,
) -> Result<Infallible, Ended> {
    loop {
        let (header, most_bytes) = reader.next_message().await?;
        let excuse = connection.excuse_silence();
        let mut room = member.memory.reserve_frame(most_bytes, excuse).await;

        let frame = reader.read_message(header).await?;
        room.resize(frame.size() + REQUEST_OVERHEAD_BYTES);

        let next = begin(member, frame, room).await?;
        begun.send(next).await.map_err(|_| Ended::ClientGone)?;
    }
}

async fn begin(member: &Principal, frame: Frame, mut room: Reservation) -> Result<Begun<'_>> {
    let (Request { id, op }, attached) = match Request::open(&frame) {
        Ok(opened) => opened,
        Err(error) => return refuse_unreadable(&frame, error, room),
    };
    if let Op::Cancel(cancel) = &op {
        return Ok(Begun::Cancel { id: cancel.request });
    }

    // A member's request logs only at the debug level. At any other level this span is never
    // made and its fields are never computed, so a post pays one comparison for it.
    let span = tracing::debug_span!("request", id, op = op_name(&frame));

    let work = dispatch::begin(member, id, op, room.follow(attached))
        .instrument(span.clone())
        .await;
    Ok(Begun::Request(Box::new(OpenRequest {
        id,
        span,
        work,
        room,
    })))
}

/// Refuses a request that does not parse. If it lacks even an id, this ends the connection.
fn refuse_unreadable<'a>(frame: &Frame, error: Error, room: Reservation) -> Result<Begun<'a>> {
    #[derive(Deserialize)]
    struct OnlyId {
        id: u64,
    }

    let (OnlyId { id }, _) = frame.open()?;
    Ok(Begun::Request(Box::new(OpenRequest {
        id,
        span: tracing::debug_span!("request", id),
        work: Work::new(async { Err(error) }.boxed()).small(),
        room,
    })))
}

/// Drives the open requests. This goes on while a reply waits for the client, so that no work
/// stands still with a lock or a database connection in hand.
async fn drive_requests(
    member: &Principal,
    mut begun: mpsc::Receiver<Begun<'_>>,
    replies: &mpsc::UnboundedSender<Box<Answer>>,
) -> Result<Infallible, Ended> {
    let mut open = FuturesUnordered::new();
    let mut abort_handles = HashMap::<u64, AbortHandle>::new();

    loop {
        let answer = tokio::select! {
            biased;
            Some((id, outcome)) = open.next() => {
                abort_handles.remove(&id);
                // A canceled request gets no reply.
                let Ok(answer) = outcome else { continue };
                answer?
            }
            next = begun.recv() => match next.ok_or(Ended::ClientGone)? {
                Begun::Cancel { id } => {
                    if let Some(handle) = abort_handles.get(&id) {
                        handle.abort();
                    }
                    continue;
                }
                Begun::Request(request) => {
                    let Err(error) = Limit::OpenRequests.check("open requests", open.len(), OPEN_REQUESTS) else {
                        let id = request.id;
                        let (work, handle) = abortable(answer(member, request));
                        abort_handles.insert(id, handle);
                        open.push(work.map(move |outcome| (id, outcome)));
                        continue;
                    };
                    refuse_excess(*request, error)
                }
            },
        };
        replies
            .send(Box::new(answer))
            .map_err(|_| Ended::ClientGone)?;
    }
}

/// Does a request's work within the budget.
///
/// It fails only if the store is unreachable, which ends the connection. The client then sends all
/// that is unanswered again, in order, to whichever hub it reaches.
async fn answer(member: &Principal, mut request: Box<OpenRequest<'_>>) -> Result<Answer> {
    let span = request.span.clone();
    let outcome = run(member, &mut request).instrument(span).await;

    let (frame, reply_room) = match outcome {
        Ok(reply) => reply,
        Err(error) if error.code == Code::HubUnreachable => return Err(error),
        Err(error) => {
            let metrics = &member.hub.metrics;
            request.span.in_scope(|| metrics.record_refusal(&error));
            (frames::error_reply(request.id, error), None)
        }
    };

    let mut answer = Answer {
        frame,
        request_room: request.room,
        reply_room,
    };
    answer.fit_room();
    Ok(answer)
}

async fn run(
    member: &Principal,
    request: &mut OpenRequest<'_>,
) -> Result<(Frame, Option<Reservation>)> {
    let work = request.work.reply.as_mut();
    let Some(bytes) = request.work.bytes else {
        return Ok((work.await?, None));
    };

    let memory = &member.memory;
    let on_wait = || memory.park(&mut request.room);
    let (frame, room) = memory.run(bytes, work, on_wait).await?;
    Ok((frame, Some(room)))
}

impl Answer {
    /// Gives back all but what the reply takes.
    fn fit_room(&mut self) {
        let size = self.frame.size();
        match &mut self.reply_room {
            Some(room) => {
                room.resize(size + REQUEST_OVERHEAD_BYTES);
                self.request_room.resize(0);
            }
            None => self.request_room.resize(size + REQUEST_OVERHEAD_BYTES),
        }
    }
}

/// Answers a request past the limit of open ones. If it is a post, it is queued already and may
/// yet be stored. So the client is told that the outcome is unknown, never that it was refused.
fn refuse_excess(request: OpenRequest<'_>, mut error: Error) -> Answer {
    error.code = Code::OutcomeUnknown;
    Answer {
        frame: frames::error_reply(request.id, error),
        request_room: request.room,
        reply_room: None,
    }
}

async fn write_replies(
    writer: &mut Writer,
    mut replies: mpsc::UnboundedReceiver<Box<Answer>>,
    hub: &Hub,
    mut told_serial: Option<u64>,
) -> Result<Infallible, Ended> {
    loop {
        // Replies that are ready together, as those of one disk sync are, share a write.
        let mut ready = Vec::new();
        tokio::select! {
            1.. = replies.recv_many(&mut ready, REPLIES_PER_WRITE) => {}
            due = writer.keep_alive_due() => writer.keep_alive(due).await?,
        }

        // The mark goes first, so that it covers all that the client has learnt.
        if let Some(told) = &mut told_serial
            && !ready.is_empty()
            && let Ok(mark) = hub.history_mark().await
            && mark.serial > *told
        {
            *told = mark.serial;
            writer.feed(frames::reply(CONNECTION_ID, mark)?).await?;
        }

        let mut rooms = Vec::with_capacity(ready.len());
        for answer in ready {
            rooms.push((answer.request_room, answer.reply_room));
            writer.feed(answer.frame).await?;
        }
        writer.flush().await?;
    }
}

/// How many begun requests may wait to be driven before the hub stops reading.
const QUEUED_REQUESTS: usize = 64;
const REPLIES_PER_WRITE: usize = 256;
