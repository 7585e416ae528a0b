//! The task that owns a client's connection. It sends requests in order, hands out replies, and
//! after a break reconnects and sends again all that is unanswered.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use termlink_protocol::api::{AnyCall, AnyOp, Cancel};
use termlink_protocol::frame::{AnyRequest, CONNECTION_ID, Frame, Hello, Reply};
use termlink_protocol::limits::{self, HEARTBEAT, MISSED_HEARTBEATS, REQUEST_BYTES};
use termlink_protocol::{Code, Endpoint, Error, Result};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, interval_at, sleep};
use tokio_tungstenite::tungstenite::{self, Message};

use crate::lock;
use crate::transport::connection::{self, Connection, broken, socket_error};

/// What the client's handles and the task share.
#[derive(Debug)]
pub(crate) struct Driver {
    requests: Mutex<Requests>,
    /// Wakes the task when there is a request to send.
    queued: Notify,
    pub(crate) state: watch::Sender<State>,
}

impl Driver {
    pub(crate) fn new(connection: &Connection) -> Self {
        let state = State {
            endpoint: connection.endpoint.clone(),
            hello: connection.hello.clone(),
            generation: 0,
            down: None,
            ended: None,
        };
        Self {
            requests: Mutex::default(),
            queued: Notify::new(),
            state: watch::Sender::new(state),
        }
    }

    /// Queues a request behind all earlier ones.
    pub(crate) fn request(self: &Arc<Self>, op: AnyOp, payload: &[u8]) -> Result<Ticket> {
        let (reply, answer) = oneshot::channel();
        let id = self.push(op, payload, Some(reply))?;
        Ok(Ticket {
            driver: self.clone(),
            id,
            answer,
        })
    }

    /// Queues a request whose reply does not matter.
    pub(crate) fn send_and_forget(&self, request: impl AnyCall) {
        let _ = self.push(request.into_any_op(), &[], None);
    }

    /// Returns once the hub has turned this client away for good.
    pub(crate) async fn ended(&self) -> Error {
        let mut state = self.state.subscribe();
        loop {
            if let Some(reason) = state.borrow_and_update().ended.clone() {
                return reason;
            }
            let _ = state.changed().await;
        }
    }

    /// Serves one connection after another, until the hub turns this client away for good.
    /// `dial` opens each connection after the first.
    pub(crate) async fn run<F: Future<Output = Result<Connection>>>(
        self: Arc<Self>,
        mut connection: Connection,
        dial: impl Fn() -> F,
    ) {
        let mut delay = FIRST_RETRY;
        let reason = loop {
            let epoch = connection.hello.greeting.epoch.clone();
            let opened = Instant::now();
            let Err(lost) = self.serve(connection).await;

            // A connection that breaks at once must not reset the backoff.
            if opened.elapsed() > LONGEST_RETRY {
                delay = FIRST_RETRY;
            }
            connection = match self.reconnect(lost, &mut delay, &dial).await {
                Ok(connection) => connection,
                Err(reason) => break reason,
            };

            tracing::info!("connected to the hub again");
            if connection.hello.greeting.epoch != epoch {
                tracing::warn!("{RESTORED}");
            }
            self.state.send_modify(|state| {
                state.endpoint = connection.endpoint.clone();
                state.hello = connection.hello.clone();
                state.down = None;
                state.generation += 1;
            });
        };

        self.state.send_modify(|state| state.ended = Some(reason));
    }

    /// Retries, with backoff, for as long as the problem is one that can go away.
    async fn reconnect<F: Future<Output = Result<Connection>>>(
        &self,
        mut problem: Error,
        delay: &mut Duration,
        dial: &impl Fn() -> F,
    ) -> Result<Connection> {
        let mut last_logged = None;
        while matches!(
            problem.code,
            Code::HubUnreachable | Code::NetworkDenied | Code::WrongHub | Code::Io
        ) {
            if last_logged != Some(problem.code) {
                tracing::warn!("{problem}; reconnecting");
                last_logged = Some(problem.code);
            }
            self.state.send_modify(|state| state.down = Some(problem));

            // Jitter keeps a restarted hub from meeting all its clients at once.
            sleep(delay.mul_f64(rand::random_range(0.5..1.0))).await;
            *delay = LONGEST_RETRY.min(*delay * 2);

            problem = match dial().await {
                Ok(connection) if connection.hello.greeting.identity.is_some() => {
                    return Ok(connection);
                }
                Ok(_) => Code::NotEnrolled.error("the hub no longer knows this key"),
                Err(error) => error,
            };
        }
        Err(problem)
    }

    /// Uses a connection until it breaks.
    async fn serve(&self, connection: Connection) -> Result<Infallible> {
        let (sink, stream) = connection.socket.split();
        tokio::select! {
            biased;
            lost = self.read_replies(stream) => lost,
            lost = self.write_requests(sink) => lost,
            lost = detect_silence(&connection.heard) => lost,
        }
    }

    async fn read_replies(
        &self,
        mut stream: impl Stream<Item = tungstenite::Result<Message>> + Unpin,
    ) -> Result<Infallible> {
        loop {
            let frame = connection::receive(&mut stream).await?;
            let (reply, payload) = frame.open::<Reply>()?;

            // A reply to no request is the hub's reason for ending the connection.
            if reply.id == CONNECTION_ID {
                reply.outcome::<serde::de::IgnoredAny>()?;
                continue;
            }

            if let Some(request) = self.take(reply.id)
                && let Some(caller) = request.reply
            {
                let was_resent = request.sends > 1;
                let _ = caller.send(Answer {
                    reply,
                    payload,
                    was_resent,
                });
            }
        }
    }

    /// Sends every unanswered request from the oldest on, and then each new one.
    async fn write_requests(
        &self,
        mut sink: impl Sink<Message, Error = tungstenite::Error> + Unpin,
    ) -> Result<Infallible> {
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        let mut last_sent = 0;
        loop {
            while let Some((id, frame)) = self.next_to_send(last_sent) {
                last_sent = id;
                let message = connection::to_message(frame);
                sink.feed(message).await.map_err(socket_error)?;
            }
            sink.flush().await.map_err(socket_error)?;

            tokio::select! {
                () = self.queued.notified() => {}
                _ = heartbeat.tick() => {
                    sink.send(Message::Ping(Bytes::new())).await.map_err(broken)?;
                }
            }
        }
    }

    fn push(
        &self,
        op: AnyOp,
        payload: &[u8],
        reply: Option<oneshot::Sender<Answer>>,
    ) -> Result<u64> {
        let mut requests = lock(&self.requests);
        let id = requests.last_id + 1;
        let frame = Frame::new(&AnyRequest { id, op }, payload)?;
        limits::check("bytes in the request", frame.size(), REQUEST_BYTES)?;

        let request = OpenRequest {
            frame,
            sends: 0,
            reply,
        };
        requests.last_id = id;
        requests.open.insert(id, request);
        self.queued.notify_one();
        Ok(id)
    }

    /// The id and frame of the first request after `last_sent`, which now counts as sent.
    fn next_to_send(&self, last_sent: u64) -> Option<(u64, Frame)> {
        let mut requests = lock(&self.requests);
        let (&id, request) = requests.open.range_mut(last_sent + 1..).next()?;
        request.sends += 1;

        // A request that waits for a reply is kept, in case it must be sent again.
        if request.reply.is_some() {
            return Some((id, request.frame.clone()));
        }
        let request = requests.open.remove(&id)?;
        Some((id, request.frame))
    }

    fn take(&self, id: u64) -> Option<OpenRequest> {
        lock(&self.requests).open.remove(&id)
    }
}

/// How the connection is.
#[derive(Clone, Debug)]
pub(crate) struct State {
    /// The address of the latest connection.
    pub(crate) endpoint: Endpoint,
    /// What the hub said on it.
    pub(crate) hello: Hello,
    /// How many connections came before it.
    pub(crate) generation: u64,
    /// Why there is no connection now.
    pub(crate) down: Option<Error>,
    /// Why there will be none again.
    pub(crate) ended: Option<Error>,
}

/// A queued request. Dropping it withdraws the request, as far as that is still possible.
pub(crate) struct Ticket {
    driver: Arc<Driver>,
    id: u64,
    pub(crate) answer: oneshot::Receiver<Answer>,
}

impl Ticket {
    /// Stops the request from being sent, and says whether the hub may already have it.
    pub(crate) fn withdraw(&self) -> bool {
        let Some(request) = self.driver.take(self.id) else {
            return true;
        };

        let was_sent = request.sends > 0;
        if was_sent {
            self.driver.send_and_forget(Cancel { request: self.id });
        }
        was_sent
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.withdraw();
    }
}

/// What the hub sent back for a request.
#[derive(Debug)]
pub(crate) struct Answer {
    pub(crate) reply: Reply,
    pub(crate) payload: Bytes,
    /// Whether an earlier sending went unanswered.
    pub(crate) was_resent: bool,
}

#[derive(Debug, Default)]
struct Requests {
    last_id: u64,
    open: BTreeMap<u64, OpenRequest>,
}

#[derive(Debug)]
struct OpenRequest {
    frame: Frame,
    sends: u32,
    /// None for a request that is sent once and not waited for.
    reply: Option<oneshot::Sender<Answer>>,
}

/// Fails once nothing has arrived for several heartbeats in a row.
async fn detect_silence(heard: &AtomicBool) -> Result<Infallible> {
    let mut missed = 0;
    while missed < MISSED_HEARTBEATS {
        sleep(HEARTBEAT).await;
        if heard.swap(false, Ordering::Relaxed) {
            missed = 0;
        } else {
            missed += 1;
        }
    }
    Err(broken("the hub has gone silent"))
}

/// The warning for a hub whose epoch has changed.
pub(crate) const RESTORED: &str = "the hub has been restored from a backup: later messages are gone, and their offsets and ids will be used again";
const FIRST_RETRY: Duration = Duration::from_millis(50);
/// This is well under the time that a contact gives a peer to return.
const LONGEST_RETRY: Duration = Duration::from_secs(3);
