//! The task that owns a client's connection. It sends requests in order, hands out replies, and
//! after a break reconnects and sends again all that is unanswered.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use termlink_protocol::api::{Call, HistoryMark};
use termlink_protocol::frame::{CONNECTION_ID, Frame, Greeting, Reply};
use termlink_protocol::limits::{HEARTBEAT, MISSED_HEARTBEATS};
use termlink_protocol::{Code, Endpoint, Error, Millis, Result};
use tokio::sync::watch;
use tokio::time::{Instant, interval_at, sleep};
use tokio_tungstenite::tungstenite::{self, Message};

use super::backoff::{Backoff, LONGEST_RETRY};
use super::connection::{self, Connection, broken, socket_error};
use super::epoch::{AsOf, Check, Verdict};
use super::queue::{Queue, Sending};
use crate::now;

/// What the client's handles and the task share.
#[derive(Debug)]
pub(crate) struct Driver {
    pub(crate) queue: Arc<Queue>,
    pub(crate) state: watch::Sender<State>,
    /// The latest mark that the hub has given this client.
    pub(crate) mark: watch::Sender<Option<HistoryMark>>,
}

impl Driver {
    pub(crate) fn new(connection: &Connection) -> Self {
        let queue = Queue::default();
        queue.set_frame_limit(frame_limit(connection));

        Self {
            queue: Arc::new(queue),
            state: watch::Sender::new(State::new(connection, 0)),
            mark: watch::Sender::new(mark_in(&connection.greeting)),
        }
    }

    pub(crate) fn latest_mark(&self) -> Option<HistoryMark> {
        *self.mark.borrow()
    }

    /// The epoch of the latest connection.
    pub(crate) fn epoch(&self) -> Arc<str> {
        self.state.borrow().epoch.clone()
    }

    /// The present point in the hub's history, as far as this client knows.
    pub(crate) fn now(&self) -> AsOf {
        AsOf {
            epoch: Some(self.epoch()),
            time: self.latest_hub_time(now()),
        }
    }

    /// The most that the hub's clock can have shown when ours showed `time`.
    pub(crate) fn latest_hub_time(&self, time: Millis) -> Millis {
        time.saturating_add_signed(self.state.borrow().most_clock_skew)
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
        let mut backoff = Backoff::default();
        let reason = loop {
            let opened = Instant::now();
            let Err(lost) = self.serve(connection).await;

            // A connection that breaks at once must not reset the backoff.
            if opened.elapsed() > LONGEST_RETRY {
                backoff = Backoff::default();
            }
            connection = match self.reconnect(lost, &mut backoff, &dial).await {
                Ok(connection) => connection,
                Err(reason) => break reason,
            };

            tracing::info!("connected to the hub again");
            self.queue.set_frame_limit(frame_limit(&connection));
            self.mark.send_replace(mark_in(&connection.greeting));
            self.state
                .send_modify(|state| *state = State::new(&connection, state.generation + 1));
        };

        self.state.send_modify(|state| state.ended = Some(reason));
    }

    /// Retries, with backoff, for as long as the problem is one that can go away.
    async fn reconnect<F: Future<Output = Result<Connection>>>(
        &self,
        mut problem: Error,
        backoff: &mut Backoff,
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

            backoff.wait(None).await;
            problem = match dial().await {
                Ok(connection) if connection.greeting.identity.is_some() => {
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
            lost = self.write_requests(sink, &connection.greeting) => lost,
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

            // A reply to no request is a later mark, or the hub's reason for ending the connection.
            if reply.id == CONNECTION_ID {
                self.mark.send_replace(Some(reply.outcome()?));
                continue;
            }

            self.queue.answer(reply, payload, self.now());
        }
    }

    /// Sends every unanswered request from the oldest on, and then each new one.
    async fn write_requests(
        &self,
        sink: impl RequestSink,
        greeting: &Greeting,
    ) -> Result<Infallible> {
        let mut outlet = Outlet {
            sink,
            queue: &self.queue,
        };
        let mut heartbeat = interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        let mut last_sent = 0;
        loop {
            while let Some(request) = self.queue.next_to_send(last_sent) {
                last_sent = request.id;
                self.write_request(&mut outlet, greeting, request).await?;
            }
            outlet.sink.flush().await.map_err(socket_error)?;

            tokio::select! {
                () = self.queue.grown.notified() => {}
                _ = heartbeat.tick() => {
                    outlet.sink.send(Message::Ping(Bytes::new())).await.map_err(broken)?;
                }
            }
        }
    }

    /// A request of another epoch is checked first. Later ones wait, which keeps their order.
    async fn write_request(
        &self,
        outlet: &mut Outlet<'_, impl RequestSink>,
        greeting: &Greeting,
        request: Sending,
    ) -> Result<()> {
        let is_of_other_epoch =
            |as_of: &AsOf| as_of.epoch.as_deref() != Some(greeting.epoch.as_str());
        let Some(as_of) = request.as_of.filter(is_of_other_epoch) else {
            return outlet.feed(request.frame).await;
        };

        let mut check = Check {
            outlet,
            as_of: &as_of,
        };
        match check.check_request(request.frame).await? {
            Verdict::Send(frame) => outlet.feed(frame).await,
            Verdict::Refuse(error) => {
                let refusal = Reply::new(request.id, Err::<(), _>(error));
                self.queue.answer(refusal, Bytes::new(), self.now());
                Ok(())
            }
        }
    }
}

/// The half of a connection that requests are written to.
pub(super) struct Outlet<'a, S> {
    sink: S,
    queue: &'a Arc<Queue>,
}

impl<S: RequestSink> Outlet<'_, S> {
    /// Makes a request ahead of all that are queued. The outer error is a broken connection.
    pub(super) async fn ask<C: Call>(&mut self, request: C) -> Result<Result<(C::Reply, Bytes)>> {
        let mut ticket = self.queue.request(request.into(), &[], None)?;
        if let Some(sending) = self.queue.next_to_send(ticket.id - 1) {
            self.feed(sending.frame).await?;
        }
        self.sink.flush().await.map_err(socket_error)?;

        let answer = (&mut ticket.answer).await.map_err(broken)?;
        Ok(answer.reply.outcome().map(|reply| (reply, answer.payload)))
    }

    async fn feed(&mut self, frame: Frame) -> Result<()> {
        let message = connection::to_message(frame);
        self.sink.feed(message).await.map_err(socket_error)
    }
}

pub(super) trait RequestSink: Sink<Message, Error = tungstenite::Error> + Unpin {}

impl<T: Sink<Message, Error = tungstenite::Error> + Unpin> RequestSink for T {}

/// How the connection is.
#[derive(Clone, Debug)]
pub(crate) struct State {
    /// The address of the latest connection.
    pub(crate) endpoint: Endpoint,
    /// The forward proxy that it passes.
    pub(crate) proxy: Option<String>,
    /// What the hub said on it.
    pub(crate) greeting: Greeting,
    epoch: Arc<str>,
    pub(super) most_clock_skew: i64,
    /// How many connections came before it.
    pub(crate) generation: u64,
    /// Why there is no connection now.
    pub(crate) down: Option<Error>,
    /// Why there will be none again.
    pub(crate) ended: Option<Error>,
}

impl State {
    fn new(connection: &Connection, generation: u64) -> Self {
        Self {
            endpoint: connection.endpoint.clone(),
            proxy: connection.proxy.clone(),
            greeting: connection.greeting.clone(),
            epoch: connection.greeting.epoch.as_str().into(),
            most_clock_skew: connection.most_clock_skew,
            generation,
            down: None,
            ended: None,
        }
    }
}

fn mark_in(greeting: &Greeting) -> Option<HistoryMark> {
    greeting.history.map(|status| status.mark)
}

fn frame_limit(connection: &Connection) -> usize {
    connection.greeting.limits.frame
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
