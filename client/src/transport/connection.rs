//! One connection to a hub, at whichever of its addresses answers first. Once open, it does not
//! reconnect.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, Stream, StreamExt};
use termlink_protocol::api::{Call, HistoryMark};
use termlink_protocol::frame::{Frame, Greeting, Reply, Request};
use termlink_protocol::limits::{Limit, REPLY_BYTES};
use termlink_protocol::{Code, Endpoint, Error, PublicKey, Result, SecretKey};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep, timeout_at};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::{self, Message};

use super::backoff::Backoff;
use super::handshake::{OpenFailure, read_greeting, start_tls, upgrade};
use super::route::{Fallback, Route};
use crate::now;

/// An open WebSocket to a hub that has proved its key.
pub(crate) struct Connection {
    pub(crate) socket: Socket,
    pub(crate) endpoint: Endpoint,
    /// The forward proxy that the connection passes, without its credentials.
    pub(crate) proxy: Option<String>,
    pub(crate) greeting: Greeting,
    /// The hub's clock is at most this many milliseconds ahead of ours.
    pub(crate) most_clock_skew: i64,
    /// Set by every byte that arrives, so that a slow, large frame is not taken for silence.
    pub(crate) heard: Arc<AtomicBool>,
}

impl Connection {
    /// Connects to whichever of `endpoints` first proves to be `hub`.
    ///
    /// A link that breaks on the way shows that a hub is there, so it is then tried until
    /// `deadline`. Any other failure, such as a refused port, is returned at once.
    pub(crate) async fn open(
        hub: &PublicKey,
        endpoints: &[Endpoint],
        caller: Caller<'_>,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let first_break = match Self::race(hub, endpoints, caller, deadline).await {
            Ok(connection) => return Ok(connection),
            Err(failure) if failure.link_broke => failure.error,
            Err(failure) => return Err(failure.error),
        };

        let mut backoff = Backoff::default();
        while backoff.wait(deadline).await {
            match Self::race(hub, endpoints, caller, deadline).await {
                Ok(connection) => return Ok(connection),
                Err(failure) if failure.link_broke => {}
                Err(failure) if failure.error.code == Code::HubUnreachable => {}
                Err(failure) => return Err(failure.error),
            }
        }
        Err(first_break)
    }

    /// Like [`open`](Self::open), for a caller that retries by itself.
    pub(crate) async fn open_once(
        hub: &PublicKey,
        endpoints: &[Endpoint],
        caller: Caller<'_>,
    ) -> Result<Self> {
        let outcome = Self::race(hub, endpoints, caller, None).await;
        outcome.map_err(|failure| failure.error)
    }

    /// Tries each address once.
    async fn race(
        hub: &PublicKey,
        endpoints: &[Endpoint],
        caller: Caller<'_>,
        deadline: Option<Instant>,
    ) -> Result<Self, OpenFailure> {
        let latest = Instant::now() + OPEN_TIMEOUT;
        let deadline = deadline.map_or(latest, |deadline| deadline.min(latest));

        let fallback = match endpoints {
            [_] => Fallback::None,
            _ => Fallback::OtherAddresses,
        };
        let mut attempts = FuturesUnordered::new();
        for (position, endpoint) in (0..).zip(endpoints) {
            let attempt = async move {
                if position > 0 {
                    sleep(STAGGER * position).await;
                }
                Self::open_at(hub, endpoint, caller, fallback).await
            };
            attempts.push(async move {
                match timeout_at(deadline, attempt).await {
                    Ok(outcome) => outcome,
                    Err(_) => Err(Route::to(endpoint)?
                        .unreachable("it did not answer in time")
                        .into()),
                }
            });
        }

        let mut error = Code::HubUnreachable.error("");
        let mut causes = Vec::new();
        let mut link_broke = false;
        while let Some(attempt) = attempts.next().await {
            let failure = match attempt {
                Ok(connection) => return Ok(connection),
                Err(failure) => failure,
            };

            match failure.error.code {
                Code::HubUnreachable => {}
                Code::WrongHub => error = failure.error.clone(),
                // Any other outcome would be the same at every address.
                _ => return Err(failure),
            }
            causes.push(failure.error.message);
            link_broke |= failure.link_broke;
        }

        error.message = causes.join("; ");
        Err(OpenFailure { error, link_broke })
    }

    /// Makes one request and hangs up, as a key must that is not enrolled.
    pub(crate) async fn call_once<C: Call>(
        mut self,
        request: C,
        deadline: Option<Instant>,
    ) -> Result<C::Reply> {
        let request = Request {
            id: 1,
            op: request.into(),
        };
        let exchange = async {
            let message = to_message(Frame::new(&request, &[])?);
            self.socket.send(message).await.map_err(socket_error)?;
            loop {
                let (reply, _no_payload) = receive(&mut self.socket).await?.open::<Reply>()?;
                if reply.id == request.id {
                    return Ok::<_, Error>(reply.outcome());
                }
                // The hub may first give a mark, or its reason for ending the connection.
                if let Err(reason) = reply.outcome::<HistoryMark>() {
                    return Ok(Err(reason));
                }
            }
        };

        let deadline = deadline.unwrap_or_else(|| Instant::now() + OPEN_TIMEOUT);
        let Ok(Ok(outcome)) = timeout_at(deadline, exchange).await else {
            let message = format!("the hub at {} did not answer", self.endpoint);
            return Err(Code::OutcomeUnknown.error(message));
        };
        outcome
    }

    async fn open_at(
        hub: &PublicKey,
        endpoint: &Endpoint,
        caller: Caller<'_>,
        fallback: Fallback,
    ) -> Result<Self, OpenFailure> {
        let route = Route::to(endpoint)?;
        let stream = route.connect(fallback).await?;

        let heard = Arc::new(AtomicBool::new(true));
        let (stream, exporter) = start_tls(endpoint, stream, heard.clone())
            .await
            .map_err(|error| OpenFailure::of_io(endpoint, &error))?;

        let asked_at = now();
        let mut socket = upgrade(hub, endpoint, caller, stream, &exporter).await?;
        let frame = receive(&mut socket)
            .await
            .map_err(|error| OpenFailure::of_break(endpoint, error))?;
        let greeting = read_greeting(&frame, endpoint)?;

        Ok(Self {
            // The clocks' whole milliseconds can hide one more.
            most_clock_skew: greeting.time as i64 - asked_at as i64 + 1,
            socket,
            endpoint: endpoint.clone(),
            proxy: route.proxy(),
            greeting,
            heard,
        })
    }
}

/// Who opens a connection, and how far it knows the hub's history to have come.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub(crate) key: &'a SecretKey,
    pub(crate) marks: &'a [HistoryMark],
}

pub(super) type Socket = WebSocketStream<Box<dyn Io>>;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) fn to_message(frame: Frame) -> Message {
    match frame {
        Frame::Text(text) => Message::text(text),
        Frame::Binary(bytes) => Message::Binary(bytes),
    }
}

/// The next frame. Pings and pongs are skipped.
pub(crate) async fn receive(
    stream: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
) -> Result<Frame> {
    while let Some(message) = stream.next().await {
        match message.map_err(socket_error)? {
            Message::Text(text) => return Ok(Frame::Text(text.as_str().to_owned())),
            Message::Binary(bytes) => return Ok(Frame::Binary(bytes)),
            Message::Close(_) => break,
            _ => {}
        }
    }
    Err(broken("the hub closed it"))
}

pub(crate) fn socket_error(error: tungstenite::Error) -> Error {
    match error {
        tungstenite::Error::Io(error) => broken(error.kind()),
        // The same request would get the same reply on a new connection, so this error is final.
        tungstenite::Error::Capacity(cause) => Limit::Reply.error(
            REPLY_BYTES,
            format!("the hub's reply is too large: {cause}"),
        ),
        other => broken(other),
    }
}

pub(crate) fn broken(cause: impl Display) -> Error {
    Code::HubUnreachable.error(format!("the connection to the hub broke: {cause}"))
}

pub(super) fn unreachable(place: &impl Display, cause: impl Display) -> Error {
    Code::HubUnreachable.error(format!("cannot reach the hub at {place}: {cause}"))
}

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(200);
/// The longest that opening a connection takes, however patient the caller is.
const OPEN_TIMEOUT: Duration = Duration::from_secs(15);
