//! Accepts connections, and takes each through TLS to its HTTP route.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::routing::get;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use termlink_protocol::frame::{CLIENT_ROUTE, TAIL_ROUTE};
use termlink_protocol::statement::EXPORTER_LABEL;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::{Instrument, Span};

use super::connection::{Connection, HANDSHAKE_TIMEOUT, connection_span};
use super::{monitoring, tail, websocket};
use crate::Hub;

#[derive(Clone)]
pub(crate) struct Server {
    tls: TlsAcceptor,
    routes: Router,
    max_connections: usize,
    stopping: CancellationToken,
    connections: TaskTracker,
}

impl Server {
    pub(crate) fn new(hub: &Arc<Hub>, tls: TlsAcceptor) -> Self {
        let routes = monitoring::routes()
            .route(CLIENT_ROUTE, get(websocket::upgrade))
            .route(TAIL_ROUTE, get(tail::upgrade))
            .with_state(hub.clone());

        Self {
            tls,
            routes,
            max_connections: hub.options.limits.connections,
            stopping: CancellationToken::new(),
            connections: TaskTracker::new(),
        }
    }

    /// Accepts connections until this future is dropped, which also closes the listener.
    pub(crate) async fn accept(&self, listener: TcpListener) {
        let mut last_id = 0;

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
            if self.connections.len() < self.max_connections + REFUSALS_AT_ONCE {
                last_id += 1;
                self.spawn_connection(tcp, connection_span(last_id, peer));
            }
        }
    }

    /// Ends all connections, and waits until they are closed.
    pub(crate) async fn close(self) {
        self.stopping.cancel();
        self.connections.close();
        self.connections.wait().await;
    }

    fn spawn_connection(&self, tcp: TcpStream, span: Span) {
        let open = self.connections.token();
        let http = self.clone().serve_http(tcp, open, span.clone());
        let http = timeout(HANDSHAKE_TIMEOUT, http).instrument(span);
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(http));
    }

    /// Returns at the upgrade; a WebSocket then lives on in a task of its own.
    async fn serve_http(self, tcp: TcpStream, open: TaskTrackerToken, span: Span) -> Option<()> {
        tcp.set_nodelay(true).ok()?;
        let heard = Arc::new(AtomicBool::new(true));
        let tcp = InspectReader::new(tcp, {
            let heard = heard.clone();
            move |_| heard.store(true, Ordering::Relaxed)
        });

        let tls = self.tls.accept(tcp).await.ok()?;
        let (_, session) = tls.get_ref();
        let exporter = session
            .export_keying_material([0; 32], EXPORTER_LABEL, None)
            .ok()?;
        let connection = Connection {
            exporter,
            heard,
            stopping: self.stopping,
            open,
            span,
        };

        let routes = TowerToHyperService::new(self.routes);
        let service = service_fn(move |mut request: hyper::Request<Incoming>| {
            request.extensions_mut().insert(connection.clone());
            routes.call(request)
        });
        let mut http = http1::Builder::new();
        http.max_buf_size(HTTP_HEAD_BYTES);
        http.serve_connection(TokioIo::new(tls), service)
            .with_upgrades()
            .await
            .ok()
    }
}

/// How many connections past the limit can be in the middle of being refused.
const REFUSALS_AT_ONCE: usize = 16;
const ACCEPT_RETRY: Duration = Duration::from_millis(250);
const HTTP_HEAD_BYTES: usize = 16 << 10;
