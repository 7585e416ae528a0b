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
    CLIENT_ROUTE, Frame, Greeting, KEY_HEADER, PROOF_HEADER, Reply, Request,
};
use termlink_protocol::statement::{self, EXPORTER_LABEL};
use termlink_protocol::{Code, Endpoint, Error, PublicKey, Result, SecretKey, VERSION};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_tungstenite::tungstenite::http::HeaderMap;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use tokio_util::io::InspectReader;

use crate::transport::tls::CONNECTOR;

/// The head start of each address over the next.
const STAGGER: Duration = Duration::from_millis(200);
/// The longest that opening a link takes, however patient the caller is.
const OPENING: Duration = Duration::from_secs(15);

pub(crate) trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

pub(crate) struct Link {
    pub(crate) socket: WebSocketStream<Box<dyn Io>>,
    pub(crate) endpoint: Endpoint,
    pub(crate) greeting: Greeting,
    /// Set by every byte that arrives, so that a slow, large frame is not taken for silence.
    pub(crate) heard: Arc<AtomicBool>,
}

impl Link {
    /// Connects to whichever of `endpoints` first proves to be `hub`.
    pub(crate) async fn open(
        hub: &PublicKey,
        endpoints: &[Endpoint],
        key: &SecretKey,
        deadline: Option<Instant>,
    ) -> Result<Self> {
        let latest = Instant::now() + OPENING;
        let deadline = deadline.map_or(latest, |deadline| deadline.min(latest));
        let mut attempts = FuturesUnordered::new();
        for (turn, endpoint) in (0..).zip(endpoints) {
            attempts.push(async move {
                let attempt = async {
                    if turn > 0 {
                        sleep(STAGGER * turn).await;
                    }
                    Self::open_at(hub, endpoint, key, endpoints.len() > 1).await
                };
                let silent = |_| unreachable(endpoint, "it did not answer in time");
                timeout_at(deadline, attempt).await.map_err(silent)?
            });
        }
        let mut failures = Vec::new();
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Err(error) if matches!(error.code, Code::HubUnreachable | Code::WrongHub) => {
                    failures.push(error)
                }
                answered => return answered,
            }
        }
        let wrong = failures.iter().any(|error| error.code == Code::WrongHub);
        let causes: Vec<_> = failures.into_iter().map(|error| error.message).collect();
        Err(if wrong {
            Code::WrongHub
        } else {
            Code::HubUnreachable
        }
        .error(causes.join("; ")))
    }

    /// Makes the one request that a key may make before it is enrolled.
    pub(crate) async fn ask<C: Call>(
        mut self,
        request: C,
        deadline: Option<Instant>,
    ) -> Result<C::Reply> {
        let exchange = async {
            let frame = Frame::new(
                &Request {
                    id: 1,
                    op: request.into(),
                },
                &[],
            )?;
            self.socket.send(message(frame)).await.map_err(cut_off)?;
            receive(&mut self.socket).await?.open::<Reply>()
        };
        let reply = timeout_at(
            deadline.unwrap_or_else(|| Instant::now() + OPENING),
            exchange,
        )
        .await;
        match reply {
            Ok(Ok((reply, _))) => reply.outcome(),
            _ => {
                Err(Code::OutcomeUnknown
                    .error(format!("the hub at {} did not answer", self.endpoint)))
            }
        }
    }

    async fn open_at(
        hub: &PublicKey,
        endpoint: &Endpoint,
        key: &SecretKey,
        has_others: bool,
    ) -> Result<Self> {
        let failed = |error: io::Error| unreachable(endpoint, error);
        let tcp = TcpStream::connect((endpoint.host(), endpoint.port()))
            .await
            .map_err(|error| match is_sandboxed(endpoint, &error) {
                true => Code::NetworkDenied.error(format!(
                    "a sandbox denies this process the network: {error}"
                )),
                false => failed(error),
            })?;
        tcp.set_nodelay(true).map_err(failed)?;
        if has_others {
            give_up_early(&tcp).map_err(failed)?;
        }
        let name = ServerName::try_from(endpoint.host().to_owned())
            .or_else(|_| tcp.peer_addr().map(|peer| peer.ip().into()))
            .map_err(failed)?;
        let heard = Arc::new(AtomicBool::new(true));
        let flag = heard.clone();
        let tcp = InspectReader::new(tcp, move |_| flag.store(true, Ordering::Relaxed));
        let tls = CONNECTOR.connect(name, tcp).await.map_err(failed)?;
        let exporter = tls
            .get_ref()
            .1
            .export_keying_material([0; 32], EXPORTER_LABEL, None);
        let exporter = exporter.map_err(|error| unreachable(endpoint, error))?;

        let uri = format!("{}{CLIENT_ROUTE}", endpoint.url()).parse();
        let request = ClientRequestBuilder::new(uri.map_err(|error| unreachable(endpoint, error))?)
            .with_header(KEY_HEADER, key.public().to_string())
            .with_header(
                PROOF_HEADER,
                key.sign(&statement::client_proof(hub, &exporter))
                    .to_string(),
            );
        let check_proof = |headers: &HeaderMap| {
            let proof = headers
                .get(PROOF_HEADER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            match proof {
                Some(proof) if hub.signed(&statement::hub_proof(hub, &exporter), &proof) => Ok(()),
                _ => Err(Code::WrongHub.error(format!(
                    "the server at {endpoint} does not hold the key of hub {}: it is another hub, \
                     or something in between ends the TLS connection",
                    hub.fingerprint()
                ))),
            }
        };
        let config = WebSocketConfig::default().read_buffer_size(16 << 10);
        let stream: Box<dyn Io> = Box::new(tls);
        let mut socket = match client_async_with_config(request, stream, Some(config)).await {
            Ok((socket, response)) => check_proof(response.headers()).map(|()| socket)?,
            Err(tungstenite::Error::Http(response)) => {
                check_proof(response.headers())?;
                let body: serde_json::Value =
                    serde_json::from_slice(response.body().as_deref().unwrap_or_default())
                        .unwrap_or_default();
                let reason = body["error"]["message"].as_str().map_or_else(
                    || format!("it answered {}", response.status()),
                    String::from,
                );
                return Err(unreachable(endpoint, reason));
            }
            Err(error) => return Err(unreachable(endpoint, error)),
        };

        let first = receive(&mut socket)
            .await
            .map_err(|error| unreachable(endpoint, error))?;
        let greeting: Greeting = first
            .open::<Reply>()?
            .0
            .outcome()
            .map_err(|error| match error.code {
                Code::HubUnreachable => error.context(endpoint),
                _ => error,
            })?;
        if greeting.protocol != VERSION {
            let message = format!(
                "the hub speaks protocol {}, and this program {VERSION}",
                greeting.protocol
            );
            return Err(Code::Conflict
                .error(message)
                .hint("Upgrade the older of the two."));
        }
        Ok(Self {
            socket,
            endpoint: endpoint.clone(),
            greeting,
            heard,
        })
    }
}

pub(crate) fn message(frame: Frame) -> Message {
    match frame {
        Frame::Text(text) => Message::text(text),
        Frame::Binary(bytes) => Message::Binary(bytes),
    }
}

pub(crate) async fn receive(
    stream: &mut (impl Stream<Item = tungstenite::Result<Message>> + Unpin),
) -> Result<Frame> {
    loop {
        return match stream.next().await.transpose().map_err(cut_off)? {
            Some(Message::Text(text)) => Ok(Frame::Text(text.as_str().to_owned())),
            Some(Message::Binary(bytes)) => Ok(Frame::Binary(bytes)),
            Some(Message::Close(_)) | None => Err(broken("the hub closed it")),
            Some(_) => continue,
        };
    }
}

pub(crate) fn cut_off(error: tungstenite::Error) -> Error {
    match error {
        tungstenite::Error::Io(error) => broken(error.kind()),
        other => broken(other),
    }
}

pub(crate) fn broken(cause: impl Display) -> Error {
    Code::HubUnreachable.error(format!("the connection to the hub broke: {cause}"))
}

/// Has the system end the connection 3 s after the hub's machine falls silent, so that another
/// address gets its turn. A hub that is only slow still answers the system's probes.
fn give_up_early(tcp: &TcpStream) -> io::Result<()> {
    let (socket, second) = (socket2::SockRef::from(tcp), Duration::from_secs(1));
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(3 * second))?;
    socket.set_tcp_keepalive(
        &socket2::TcpKeepalive::new()
            .with_time(second)
            .with_interval(second)
            .with_retries(2),
    )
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
