//! Accepts connections, and takes each through TLS to its HTTP route.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::ws::WebSocketUpgrade;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use termlink_protocol::frame::{CLIENT_ROUTE, TAIL_ROUTE};
use termlink_protocol::statement::EXPORTER_LABEL;
use termlink_protocol::{Code, Error, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::Hub;
use crate::net::monitoring;
use crate::net::tail;
use crate::net::websocket;

/// How long a stranger has to prove who it is.
pub(crate) const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long a last frame may take before the connection is dropped.
pub(crate) const FAREWELL: Duration = Duration::from_millis(500);
/// How many connections past the limit can be in the middle of being refused.
const REFUSALS: usize = 16;
const HTTP_HEAD_BYTES: usize = 16 << 10;

/// What a route knows about the connection under it.
#[derive(Clone)]
pub(crate) struct Link {
    pub(crate) exporter: [u8; 32],
    /// Set by every byte that arrives, so that a slow, large frame is not taken for silence.
    pub(crate) heard: Arc<AtomicBool>,
    pub(crate) stopping: CancellationToken,
    open: TaskTrackerToken,
}

impl Link {
    /// How many connections the hub has besides this one.
    pub(crate) fn others(&self) -> usize {
        self.open.task_tracker().len() - 1
    }

    /// Refuses a connection for which the hub has no room.
    pub(crate) fn admit(&self, hub: &Hub) -> Result<()> {
        let limit = hub.options.limits.connections;
        if self.others() < limit {
            return Ok(());
        }
        Err(Code::OverLimit
            .error(format!("it has its limit of {limit} connections"))
            .hint("Try again later; its operator can raise `--max-connections`."))
    }
}

impl Hub {
    /// Serves until `stop` is ready, then ends all connections and closes the store.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, stop: impl Future<Output = ()>) {
        let routes = monitoring::routes()
            .route(CLIENT_ROUTE, get(websocket::upgrade))
            .route(TAIL_ROUTE, get(tail::upgrade))
            .with_state(self.clone());
        let (stopping, open) = (CancellationToken::new(), TaskTracker::new());
        let accept = async {
            loop {
                match listener.accept().await {
                    // Past those that are told why, the rest are just closed.
                    Ok(_) if open.len() >= self.options.limits.connections + REFUSALS => {}
                    Ok((tcp, _)) => {
                        let http =
                            self.clone()
                                .http(tcp, routes.clone(), stopping.clone(), open.token());
                        tokio::spawn(
                            stopping
                                .clone()
                                .run_until_cancelled_owned(timeout(HANDSHAKE, http)),
                        );
                    }
                    Err(error) => {
                        // Usually the end of the file descriptors, which passes.
                        tracing::warn!("cannot accept a connection: {error}");
                        sleep(Duration::from_millis(250)).await;
                    }
                }
            }
        };
        tokio::select! {
            () = stop => {}
            () = accept => {}
            () = self.tend_jobs() => {}
            () = self.keep_sweeping() => {}
            () = self.keep_beating() => {}
        }
        drop(listener);
        stopping.cancel();
        open.close();
        open.wait().await;
        // If this fails, the other hubs soon miss its heartbeat.
        let _ = self.leave().await;
        self.store.close().await;
    }

    /// Returns at the upgrade; a WebSocket then lives on in its own task.
    async fn http(
        self: Arc<Self>,
        tcp: TcpStream,
        routes: Router,
        stopping: CancellationToken,
        open: TaskTrackerToken,
    ) -> Option<()> {
        tcp.set_nodelay(true).ok()?;
        let heard = Arc::new(AtomicBool::new(true));
        let flag = heard.clone();
        let tcp = InspectReader::new(tcp, move |_| flag.store(true, Ordering::Relaxed));
        let tls = self.tls.acceptor.accept(tcp).await.ok()?;
        let exporter = tls
            .get_ref()
            .1
            .export_keying_material([0; 32], EXPORTER_LABEL, None)
            .ok()?;
        let link = Link {
            exporter,
            heard,
            stopping,
            open,
        };
        let routes = TowerToHyperService::new(routes);
        let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
            request.extensions_mut().insert(link.clone());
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

/// Limits incoming messages, and keeps an idle socket's buffers small.
pub(crate) fn bounded(upgrade: WebSocketUpgrade, message_bytes: usize) -> WebSocketUpgrade {
    upgrade
        .max_message_size(message_bytes)
        .max_frame_size(message_bytes)
        .read_buffer_size(4 << 10)
}

/// An error as the answer to an upgrade.
pub(crate) fn refusal(error: &Error) -> Response {
    let status = match error.code {
        Code::Invalid | Code::Malformed => StatusCode::BAD_REQUEST,
        Code::OverLimit | Code::HubUnreachable => StatusCode::SERVICE_UNAVAILABLE,
        Code::UnknownTopic => StatusCode::NOT_FOUND,
        Code::Forbidden | Code::BadSignature | Code::Revoked | Code::Retired => {
            StatusCode::FORBIDDEN
        }
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let body = serde_json::json!({ "ok": false, "error": error }).to_string();
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}
