//! Accepts connections, and takes each to its HTTP route.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::http::Uri;
use axum::routing::get;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use termlink_protocol::frame::{CLIENT_ROUTE, TAIL_ROUTE, TUNNEL_ROUTE};
use termlink_protocol::statement::EXPORTER_LABEL;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, Span};

use super::connection::{Connection, HANDSHAKE_TIMEOUT, connection_span};
use super::monitoring::{self, HEALTH_ROUTE, READINESS_ROUTE};
use super::{tail, tunnel, websocket};
use crate::Hub;

#[derive(Clone)]
pub(crate) struct Server {
    tls: TlsAcceptor,
    routes: Router,
    max_connections: usize,
    stopping: CancellationToken,
    connections: TaskTracker,
    next_id: Arc<AtomicU64>,
}

impl Server {
    pub(crate) fn new(hub: &Arc<Hub>, tls: TlsAcceptor) -> Self {
        let routes = monitoring::routes()
            .route(CLIENT_ROUTE, get(websocket::upgrade))
            .route(TAIL_ROUTE, get(tail::upgrade))
            .route(TUNNEL_ROUTE, get(tunnel::upgrade))
            .with_state(hub.clone());

        Self {
            tls,
            routes,
            max_connections: hub.options.limits.connections,
            stopping: CancellationToken::new(),
            connections: TaskTracker::new(),
            next_id: Arc::new(AtomicU64::new(1)),
        }
    }

    /// Accepts connections until this future is dropped, which also closes the listener.
    pub(crate) async fn accept(&self, listener: TcpListener, port: Port) {
        loop {
            let (tcp, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    // Usually the file descriptors have run out, which passes.
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(ACCEPT_RETRY).await;
                    continue;
                }
            };

            // A few connections past the limit are told why they are refused. The rest are closed.
            let has_room = self.connections.len() < self.max_connections + REFUSALS_AT_ONCE;
            if !has_room || tcp.set_nodelay(true).is_err() {
                continue;
            }

            let id = self.next_id.fetch_add(1, Ordering::Relaxed);
            let connection = Connection {
                exporter: None,
                is_in_tunnel: false,
                heard: Arc::new(AtomicBool::new(true)),
                stopping: self.stopping.clone(),
                open: Arc::new(self.connections.token()),
                span: connection_span(id, peer),
            };
            match port {
                Port::Tls => self.spawn_tls(tcp, connection),
                Port::PlainHttp => self.spawn_plain(tcp, connection),
            }
        }
    }

    /// Ends all connections, and waits until they are closed.
    pub(crate) async fn close(self) {
        self.stopping.cancel();
        self.connections.close();
        self.connections.wait().await;
    }

    /// Serves a stream that begins with a TLS handshake.
    pub(super) fn spawn_tls(&self, stream: impl Io, mut connection: Connection) {
        let server = self.clone();
        self.spawn(connection.span.clone(), async move {
            let heard = connection.heard.clone();
            let stream = InspectReader::new(stream, move |_| heard.store(true, Ordering::Relaxed));
            let tls = server.tls.accept(stream).await.ok()?;

            let (_, session) = tls.get_ref();
            let exporter = session.export_keying_material([0; 32], EXPORTER_LABEL, None);
            connection.exporter = Some(exporter.ok()?);
            server.serve_http(tls, connection).await
        });
    }

    fn spawn_plain(&self, stream: impl Io, connection: Connection) {
        let span = connection.span.clone();
        self.spawn(span, self.clone().serve_http(stream, connection));
    }

    fn spawn(&self, span: Span, http: impl Future<Output = Option<()>> + Send + 'static) {
        let http = timeout(HANDSHAKE_TIMEOUT, http).instrument(span);
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(http));
    }

    /// Returns at the upgrade; a WebSocket then lives on in a task of its own.
    async fn serve_http(self, stream: impl Io, connection: Connection) -> Option<()> {
        let routes = TowerToHyperService::new(self.routes.clone());
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            if let Some(uri) = without_prefix(request.uri()) {
                *request.uri_mut() = uri;
            }
            request.extensions_mut().insert(connection.clone());
            request.extensions_mut().insert(self.clone());
            routes.call(request)
        });

        let mut http = http1::Builder::new();
        http.max_buf_size(HTTP_HEAD_BYTES);
        http.serve_connection(TokioIo::new(stream), service)
            .with_upgrades()
            .await
            .ok()
    }
}

/// What a listener's connections begin with.
#[derive(Clone, Copy)]
pub(crate) enum Port {
    Tls,
    /// The port for a reverse proxy, which has ended TLS itself.
    PlainHttp,
}

pub(super) trait Io: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Io for T {}

/// The URI without the path prefix that a reverse proxy has left on it, if it has one.
fn without_prefix(uri: &Uri) -> Option<Uri> {
    let path = uri.path();
    let route = PROXIED_ROUTES.iter().find(|route| path.ends_with(*route))?;
    let prefix_length = path.len() - route.len();
    uri.path_and_query()?.as_str()[prefix_length..].parse().ok()
}

const PROXIED_ROUTES: [&str; 4] = [TUNNEL_ROUTE, TAIL_ROUTE, HEALTH_ROUTE, READINESS_ROUTE];
/// How many connections past the limit can be in the middle of being refused.
const REFUSALS_AT_ONCE: usize = 16;
const ACCEPT_RETRY: Duration = Duration::from_millis(250);
const HTTP_HEAD_BYTES: usize = 16 << 10;
