//! A client's WebSocket.
//!
//! 1. In the upgrade, each side signs the TLS exporter value.
//! 2. The hub greets. A key that it does not know may only join or enrol, and is then closed.
//! 3. A member's requests are begun in order, and answered as they finish.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::Extension;
use axum::extract::State;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::future::{AbortHandle, Aborted, BoxFuture, abortable};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, Sink, SinkExt, Stream, StreamExt};
use serde::Deserialize;
use termlink_protocol::api::{Cancel, Op};
use termlink_protocol::frame::{
    CONNECTION_ID, Frame, Greeting, KEY_HEADER, PROOF_HEADER, Reply, Request,
};
use termlink_protocol::limits::{
    self, HEARTBEAT, MISSED_HEARTBEATS, OPEN_REQUESTS, REQUEST_BYTES, STRANGER_REQUEST_BYTES,
};
use termlink_protocol::{Code, Error, Identity, PublicKey, Result, Signature, VERSION, statement};
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, interval_at, sleep, timeout};

use crate::Hub;
use crate::net::server::{FAREWELL, HANDSHAKE, Link, bounded, refusal};
use crate::service::{self, Caller};

/// The hub stops reading a connection while its unanswered requests are this large.
const OPEN_REQUEST_BYTES: usize = 4 * REQUEST_BYTES;

pub(crate) async fn upgrade(
    State(hub): State<Arc<Hub>>,
    Extension(link): Extension<Link>,
    headers: HeaderMap,
    upgrade: WebSocketUpgrade,
) -> Response {
    let proof = hub
        .secret
        .sign(&statement::hub_proof(&hub.key, &link.exporter));
    let proof = [(PROOF_HEADER, proof.to_string())];
    let key = match link
        .admit(&hub)
        .and_then(|()| proven_key(&hub, &link, &headers))
    {
        Ok(key) => key,
        Err(error) => {
            hub.metrics.refused(&error);
            return (proof, refusal(&error)).into_response();
        }
    };
    let identity = hub.ready().await.and(hub.authenticate(key).await);
    let limit = if matches!(identity, Ok(Some(_))) {
        hub.options.limits.frame
    } else {
        STRANGER_REQUEST_BYTES
    };
    let upgraded = bounded(upgrade, limit).on_upgrade(move |mut socket| async move {
        let ended = link.stopping.run_until_cancelled(converse(
            hub.clone(),
            &link,
            &mut socket,
            key,
            identity,
        ));
        let last = ended.await.and_then(Result::err);
        let _ = timeout(FAREWELL, async {
            if let Some(error) = last {
                hub.metrics.refused(&error);
                send(&mut socket, refuse(CONNECTION_ID, error)).await?;
            }
            socket.close().await.ok()?;
            // Closing with input unread would reset the connection and lose those last frames.
            while let Some(Ok(_)) = socket.next().await {}
            Some(())
        })
        .await;
    });
    (proof, upgraded).into_response()
}

fn proven_key(hub: &Hub, link: &Link, headers: &HeaderMap) -> Result<PublicKey> {
    let header = |name| {
        headers
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
    };
    let key: PublicKey = header(KEY_HEADER).parse()?;
    let proof: Signature = header(PROOF_HEADER).parse()?;
    if !key.signed(&statement::client_proof(&hub.key, &link.exporter), &proof) {
        return Err(Code::BadSignature.error("the proof is not for this hub and TLS session"));
    }
    Ok(key)
}

/// Runs until the connection is over. An error is the last thing that the client is told.
async fn converse(
    hub: Arc<Hub>,
    link: &Link,
    socket: &mut WebSocket,
    key: PublicKey,
    identity: Result<Option<Identity>>,
) -> Result<()> {
    let identity = identity?;
    let greeting = Greeting {
        protocol: VERSION,
        epoch: hub.epoch.clone(),
        time: crate::now(),
        identity: identity.clone(),
    };
    send(
        socket,
        Frame::new(&Reply::new(CONNECTION_ID, Ok(greeting)), &[])?,
    )
    .await;
    let Some(me) = identity else {
        return timeout(HANDSHAKE, admit(&hub, socket, key))
            .await
            .unwrap_or(Ok(()));
    };
    let caller = Caller::new(hub, me);
    let budget = Semaphore::new(OPEN_REQUEST_BYTES);
    let (sink, stream) = socket.split();
    let (begun, to_finish) = mpsc::channel(64);
    tokio::select! {
        biased;
        reason = caller.hub.dismissal(&caller.me) => Err(reason),
        () = silence(link) => Ok(()),
        outage = finish_requests(&caller.hub, sink, to_finish) => outage.map_or(Ok(()), Err),
        ended = begin_requests(stream, &caller, &budget, begun) => ended,
    }
}

/// Serves a stranger's one request.
async fn admit(hub: &Hub, socket: &mut WebSocket, key: PublicKey) -> Result<()> {
    let Some(frame) = receive(socket).await? else {
        return Ok(());
    };
    let (Request { id, op }, _) = frame.open()?;
    let outcome = service::admit(hub, key, op)
        .await
        .inspect_err(|error| hub.metrics.refused(error));
    send(socket, Frame::new(&Reply::new(id, outcome), &[])?).await;
    Ok(())
}

enum Begun<'a> {
    Request(u64, BoxFuture<'a, Result<Frame>>),
    Cancel(u64),
}

async fn begin_requests<'a>(
    mut stream: impl Stream<Item = Result<Message, axum::Error>> + Unpin,
    caller: &'a Caller,
    budget: &'a Semaphore,
    begun: mpsc::Sender<Begun<'a>>,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Id {
        id: u64,
    }
    while let Some(frame) = receive(&mut stream).await? {
        let next = match frame.open() {
            Ok((
                Request {
                    op: Op::Cancel(Cancel { request }),
                    ..
                },
                _,
            )) => Begun::Cancel(request),
            Ok((Request { id, op }, attached)) => {
                let permit = budget.acquire_many(attached.len() as u32).await;
                let work = service::begin(caller, id, op, attached).await;
                Begun::Request(id, work.inspect(|_| drop(permit)).boxed())
            }
            // A request that has an id can be refused alone; anything else ends the connection.
            Err(error) => Begun::Request(frame.open::<Id>()?.0.id, async { Err(error) }.boxed()),
        };
        if begun.send(next).await.is_err() {
            break;
        }
    }
    Ok(())
}

/// Requests make progress only here, so a client that stops reading stops costing memory.
///
/// If the store is out of reach, that ends the connection: the client then sends all that is
/// unanswered again, in order, to whichever hub it reaches.
async fn finish_requests(
    hub: &Hub,
    mut sink: impl Sink<Message> + Unpin,
    mut begun: mpsc::Receiver<Begun<'_>>,
) -> Option<Error> {
    let mut open = FuturesUnordered::new();
    let mut handles = HashMap::<u64, AbortHandle>::new();
    let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
    loop {
        tokio::select! {
            _ = heartbeat.tick() => sink.send(Message::Ping(Default::default())).await.ok()?,
            Some(first) = open.next() => {
                // Replies that are ready together, as those of one sync are, share a write.
                let mut ready = Some(first);
                while let Some((id, finished)) = ready {
                    handles.remove(&id);
                    match finished {
                        Ok(Err(outage @ Error { code: Code::HubUnreachable, .. })) => return Some(outage),
                        Ok(reply) => {
                            let reply = Result::inspect_err(reply, |error| hub.metrics.refused(error));
                            let frame = reply.unwrap_or_else(|error| refuse(id, error));
                            sink.feed(message(frame)).await.ok()?;
                        }
                        Err(Aborted) => {}
                    }
                    ready = open.next().now_or_never().flatten();
                }
                sink.flush().await.ok()?;
            }
            next = begun.recv() => match next? {
                Begun::Cancel(id) => handles.get(&id).into_iter().for_each(AbortHandle::abort),
                Begun::Request(id, work) => {
                    // A post is queued already, so only its outcome can be told, never a refusal.
                    if let Err(error) = limits::check("open requests", open.len(), OPEN_REQUESTS) {
                        let unknown = Error { code: Code::OutcomeUnknown, ..error };
                        send(&mut sink, refuse(id, unknown)).await?;
                        continue;
                    }
                    let (work, handle) = abortable(work);
                    handles.insert(id, handle);
                    open.push(work.map(move |finished| (id, finished)));
                }
            },
        }
    }
}

async fn silence(link: &Link) {
    let mut missed = 0;
    while missed < MISSED_HEARTBEATS {
        sleep(HEARTBEAT).await;
        missed = if link.heard.swap(false, Ordering::Relaxed) {
            0
        } else {
            missed + 1
        };
    }
}

/// The next frame; none once the client has gone.
async fn receive(
    stream: &mut (impl Stream<Item = Result<Message, axum::Error>> + Unpin),
) -> Result<Option<Frame>> {
    loop {
        return match stream.next().await {
            Some(Ok(Message::Text(text))) => Ok(Some(Frame::Text(text.as_str().to_owned()))),
            Some(Ok(Message::Binary(bytes))) => Ok(Some(Frame::Binary(bytes))),
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
            Some(Ok(Message::Close(_))) | None => Ok(None),
            Some(Err(error)) if error.to_string().contains("too long") => Err(Code::OverLimit
                .error(format!("the frame is past this hub's limit: {error}"))
                .hint("Send less at a time, or ask the hub's operator to raise `--max-frame`.")),
            Some(Err(error)) => Err(Code::Malformed.error(format!("unreadable frame: {error}"))),
        };
    }
}

async fn send(sink: &mut (impl Sink<Message> + Unpin), frame: Frame) -> Option<()> {
    sink.send(message(frame)).await.ok()
}

fn message(frame: Frame) -> Message {
    match frame {
        Frame::Text(text) => Message::Text(text.into()),
        Frame::Binary(bytes) => Message::Binary(bytes),
    }
}

fn refuse(id: u64, error: Error) -> Frame {
    Frame::new(&Reply::new(id, Err::<(), _>(error)), &[]).expect("an error is plain data")
}
