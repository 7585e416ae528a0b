//! One connection to a hub: TCP, TLS, the upgrade in which both sides prove their keys, and the
//! greeting. It does not reconnect.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures_util::stream::FuturesUnordered;
use futures_util::{SinkExt, Stream, StreamExt};
use rustls::pki_types::ServerName;
use termlink_protocol::api::Call;
use termlink_protocol::frame::{
    CLIENT_ROUTE, Frame, Hello, KEY_HEADER, PROOF_HEADER, Reply, Request,
};
use termlink_protocol::statement::{self, EXPORTER_LABEL};
use termlink_protocol::{Code, Endpoint, Error, PublicKey, Result, SecretKey, VERSION};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::http::{HeaderMap, Response};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use tokio_util::io::InspectReader;

use super::backoff::Backoff;
use super::tls::CONNECTOR;
use crate::now;

/// An open WebSocket to a hub that has proved its key.
pub(crate) struct Connection {
    pub(crate) socket: Socket,
    pub(crate) endpoint: Endpoint,
    pub(crate) hello: Hello,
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
        key: &SecretKey,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let first_break = match Self::race(hub, endpoints, key, deadline).await {
            Ok(connection) => return Ok(connection),
            Err(failure) if failure.link_broke => failure.error,
            Err(failure) => return Err(failure.error),
        };

        let mut backoff = Backoff::default();
        while backoff.wait(deadline).await {
            match Self::race(hub, endpoints, key, deadline).await {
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
        key: &SecretKey,
    ) -> Result<Self> {
        let outcome = Self::race(hub, endpoints, key, None).await;
        outcome.map_err(|failure| failure.error)
    }

    /// Tries each address once.
    async fn race(
        hub: &PublicKey,
        endpoints: &[Endpoint],
        key: &SecretKey,
        deadline: Option<Instant>,
    ) -> Result<Self, OpenFailure> {
        let latest = Instant::now() + OPEN_TIMEOUT;
        let deadline = deadline.map_or(latest, |deadline| deadline.min(latest));

        let mut attempts = FuturesUnordered::new();
        for (position, endpoint) in (0..).zip(endpoints) {
            let attempt = async move {
                if position > 0 {
                    sleep(STAGGER * position).await;
                }
                Self::open_at(hub, endpoint, key, endpoints.len() > 1).await
            };
            attempts.push(async move {
                match timeout_at(deadline, attempt).await {
                    Ok(outcome) => outcome,
                    Err(_) => Err(unreachable(endpoint, "it did not answer in time").into()),
                }
            });
        }

        let mut code = Code::HubUnreachable;
        let mut causes = Vec::new();
        let mut link_broke = false;
        while let Some(attempt) = attempts.next().await {
            let failure = match attempt {
                Ok(connection) => return Ok(connection),
                Err(failure) => failure,
            };

            match failure.error.code {
                Code::HubUnreachable => {}
                Code::WrongHub => code = Code::WrongHub,
                // Any other outcome would be the same at every address.
                _ => return Err(failure),
            }
            causes.push(failure.error.message);
            link_broke |= failure.link_broke;
        }

        let error = code.error(causes.join("; "));
        Err(OpenFailure { error, link_broke })
    }

    /// Makes the one request that a key may make before it is enrolled.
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
            receive(&mut self.socket).await?.open::<Reply>()
        };

        let deadline = deadline.unwrap_or_else(|| Instant::now() + OPEN_TIMEOUT);
        let Ok(Ok((reply, _no_payload))) = timeout_at(deadline, exchange).await else {
            let message = format!("the hub at {} did not answer", self.endpoint);
            return Err(Code::OutcomeUnknown.error(message));
        };
        reply.outcome()
    }

    async fn open_at(
        hub: &PublicKey,
        endpoint: &Endpoint,
        key: &SecretKey,
        has_alternatives: bool,
    ) -> Result<Self, OpenFailure> {
        let tcp = connect_tcp(endpoint, has_alternatives).await?;

        let heard = Arc::new(AtomicBool::new(true));
        let (stream, exporter) = start_tls(endpoint, tcp, heard.clone())
            .await
            .map_err(|error| OpenFailure::of_io(endpoint, &error))?;

        let asked_at = now();
        let mut socket = upgrade(hub, endpoint, key, stream, &exporter).await?;
        let frame = receive(&mut socket)
            .await
            .map_err(|error| OpenFailure::of_break(endpoint, error))?;
        let hello = read_greeting(&frame, endpoint)?;

        Ok(Self {
            // The clocks' whole milliseconds can hide one more.
            most_clock_skew: hello.greeting.time as i64 - asked_at as i64 + 1,
            socket,
            endpoint: endpoint.clone(),
            hello,
            heard,
        })
    }
}

struct OpenFailure {
    error: Error,
    /// Whether the link had been made, and ended before the hub's greeting.
    link_broke: bool,
}

impl OpenFailure {
    fn of_break(endpoint: &Endpoint, cause: impl Display) -> Self {
        Self {
            error: unreachable(endpoint, cause),
            link_broke: true,
        }
    }

    /// Invalid data comes from a server that is no hub, and would only come again.
    fn of_io(endpoint: &Endpoint, cause: &io::Error) -> Self {
        Self {
            error: unreachable(endpoint, cause),
            link_broke: cause.kind() != io::ErrorKind::InvalidData,
        }
    }
}

impl From<Error> for OpenFailure {
    fn from(error: Error) -> Self {
        Self {
            error,
            link_broke: false,
        }
    }
}

type Socket = WebSocketStream<Box<dyn Io>>;

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A secret that only the two ends of one TLS session share. Each side signs it to prove its key.
type Exporter = [u8; 32];

async fn connect_tcp(endpoint: &Endpoint, has_alternatives: bool) -> Result<TcpStream> {
    let failed = |error: io::Error| unreachable(endpoint, error);
    let tcp = match TcpStream::connect((endpoint.host(), endpoint.port())).await {
        Ok(tcp) => tcp,
        Err(error) if is_sandboxed(endpoint, &error) => {
            let message = format!("a sandbox denies this process the network: {error}");
            return Err(Code::NetworkDenied.error(message));
        }
        Err(error) => return Err(failed(error)),
    };

    tcp.set_nodelay(true).map_err(failed)?;
    if has_alternatives {
        set_short_keepalive(&tcp).map_err(failed)?;
    }
    Ok(tcp)
}

async fn start_tls(
    endpoint: &Endpoint,
    tcp: TcpStream,
    heard: Arc<AtomicBool>,
) -> io::Result<(Box<dyn Io>, Exporter)> {
    let name = match ServerName::try_from(endpoint.host().to_owned()) {
        Ok(name) => name,
        Err(_) => tcp.peer_addr()?.ip().into(),
    };
    let tcp = InspectReader::new(tcp, move |_| heard.store(true, Ordering::Relaxed));
    let tls = CONNECTOR.connect(name, tcp).await?;

    let (_tcp, session) = tls.get_ref();
    let exporter = session
        .export_keying_material([0; 32], EXPORTER_LABEL, None)
        .map_err(io::Error::other)?;
    Ok((Box::new(tls), exporter))
}

/// Upgrades to a WebSocket. The request proves our key, and the response must prove the hub's.
async fn upgrade(
    hub: &PublicKey,
    endpoint: &Endpoint,
    key: &SecretKey,
    stream: Box<dyn Io>,
    exporter: &Exporter,
) -> Result<Socket, OpenFailure> {
    let url = format!("{}{CLIENT_ROUTE}", endpoint.url());
    let uri = url.parse().map_err(|error| unreachable(endpoint, error))?;
    let proof = key.sign(&statement::client_proof(hub, exporter));
    let request = ClientRequestBuilder::new(uri)
        .with_header(KEY_HEADER, key.public().to_string())
        .with_header(PROOF_HEADER, proof.to_string());
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_frame_size(Some(LARGEST_REPLY_BYTES))
        .max_message_size(Some(LARGEST_REPLY_BYTES));

    match client_async_with_config(request, stream, Some(config)).await {
        Ok((socket, response)) => {
            check_hub_proof(hub, endpoint, exporter, response.headers())?;
            Ok(socket)
        }
        Err(tungstenite::Error::Http(response)) => {
            check_hub_proof(hub, endpoint, exporter, response.headers())?;
            Err(unreachable(endpoint, refusal_reason(&response)).into())
        }
        Err(tungstenite::Error::Io(error)) => Err(OpenFailure::of_io(endpoint, &error)),
        Err(tungstenite::Error::Protocol(error @ ProtocolError::HandshakeIncomplete)) => {
            Err(OpenFailure::of_break(endpoint, error))
        }
        Err(error) => Err(unreachable(endpoint, error).into()),
    }
}

fn check_hub_proof(
    hub: &PublicKey,
    endpoint: &Endpoint,
    exporter: &Exporter,
    headers: &HeaderMap,
) -> Result<()> {
    let header = headers.get(PROOF_HEADER);
    let proof = header.and_then(|value| value.to_str().ok()?.parse().ok());
    if proof.is_some_and(|proof| hub.signed(&statement::hub_proof(hub, exporter), &proof)) {
        return Ok(());
    }

    Err(Code::WrongHub.error(format!(
        "the server at {endpoint} does not hold the key of hub {}: it is another hub, \
         or something in between ends the TLS connection",
        hub.fingerprint()
    )))
}

fn refusal_reason(response: &Response<Option<Vec<u8>>>) -> String {
    let body = response.body().as_deref().unwrap_or_default();
    let document: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    match document["error"]["message"].as_str() {
        Some(message) => message.to_owned(),
        None => format!("it answered {}", response.status()),
    }
}

fn read_greeting(frame: &Frame, endpoint: &Endpoint) -> Result<Hello> {
    let (reply, _no_payload) = frame.open::<Reply>()?;
    let hello: Hello = match reply.outcome() {
        Err(error) if error.code == Code::HubUnreachable => return Err(error.context(endpoint)),
        outcome => outcome?,
    };

    if hello.greeting.protocol != VERSION {
        let message = format!(
            "the hub speaks protocol {}, and this program {VERSION}",
            hello.greeting.protocol
        );
        return Err(Code::Conflict
            .error(message)
            .hint("Upgrade the older of the two."));
    }
    Ok(hello)
}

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
        tungstenite::Error::Capacity(cause) => Code::OverLimit
            .error(format!("the hub's reply is too large: {cause}"))
            .hint(
                "Ask the hub's operator to upgrade termlink there; it then sends lists in pages.",
            ),
        other => broken(other),
    }
}

pub(crate) fn broken(cause: impl Display) -> Error {
    Code::HubUnreachable.error(format!("the connection to the hub broke: {cause}"))
}

/// Has the system end the connection 3 s after the hub's machine falls silent, so that another
/// address gets its turn. A hub that is only slow still answers the system's probes.
fn set_short_keepalive(tcp: &TcpStream) -> io::Result<()> {
    let socket = socket2::SockRef::from(tcp);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(Duration::from_secs(3)))?;

    let keepalive = socket2::TcpKeepalive::new()
        .with_time(Duration::from_secs(1))
        .with_interval(Duration::from_secs(1))
        .with_retries(2);
    socket.set_tcp_keepalive(&keepalive)
}

/// A sandbox either forbids the call, or gives the process an empty network of its own.
fn is_sandboxed(endpoint: &Endpoint, error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
        || (error.kind() == io::ErrorKind::NetworkUnreachable && endpoint.is_loopback())
        || std::env::var_os("CODEX_SANDBOX_NETWORK_DISABLED").is_some()
}

fn unreachable(endpoint: &Endpoint, cause: impl Display) -> Error {
    Code::HubUnreachable.error(format!("cannot reach the hub at {endpoint}: {cause}"))
}

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(200);
/// The longest that opening a connection takes, however patient the caller is.
const OPEN_TIMEOUT: Duration = Duration::from_secs(15);
const READ_BUFFER_BYTES: usize = 16 << 10;
/// An older hub does not bound its replies, so this is well above what today's hub sends.
const LARGEST_REPLY_BYTES: usize = 64 << 20;
