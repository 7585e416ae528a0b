//! One client's connection, and the span that names it in the log.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use termlink_protocol::limits::{HEARTBEAT, Limit, MISSED_HEARTBEATS};
use termlink_protocol::{Identity, Result};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tracing::Span;
use tracing::field::{Empty, display};

use crate::Hub;

/// What a route knows about the connection under it.
#[derive(Clone)]
pub(super) struct Connection {
    /// The TLS exporter value, which both ends know and no other session has. A plain HTTP
    /// connection has none.
    pub(super) exporter: Option<[u8; 32]>,
    pub(super) is_in_tunnel: bool,
    /// Set by every byte that arrives, so that a slow, large frame is not taken for silence.
    pub(super) heard: Arc<AtomicBool>,
    /// Canceled when the hub stops.
    pub(super) stopping: CancellationToken,
    /// Counts the connection as open, for the limit and so that a stopping hub waits for it.
    pub(super) open: Arc<TaskTrackerToken>,
    pub(super) span: Span,
}

impl Connection {
    /// How many connections the hub has besides this one.
    pub(super) fn others(&self) -> usize {
        self.open.task_tracker().len() - 1
    }

    /// Refuses a connection for which the hub has no room.
    pub(super) fn require_room(&self, hub: &Hub) -> Result<()> {
        let limit = hub.options.limits.connections;
        if self.others() < limit {
            return Ok(());
        }

        Err(Limit::Connections.error(limit, format!("it has its limit of {limit} connections")))
    }

    /// Names the member in all later log lines of this connection.
    pub(super) fn log_as(&self, member: &Identity) {
        self.span.record("member", display(&member.address));
    }

    /// Keeps the client from counting as silent. Await this while the hub itself does not read.
    pub(super) async fn excuse_silence(&self) {
        loop {
            self.heard.store(true, Ordering::Relaxed);
            sleep(HEARTBEAT).await;
        }
    }

    /// Returns once the client has sent nothing for several heartbeats.
    pub(super) async fn fell_silent(&self) {
        let mut missed = 0;
        while missed < MISSED_HEARTBEATS {
            sleep(HEARTBEAT).await;
            if self.heard.swap(false, Ordering::Relaxed) {
                missed = 0;
            } else {
                missed += 1;
            }
        }
    }
}

/// The span of a connection. It has the highest level, so that no log level leaves it out.
pub(super) fn connection_span(id: u64, peer: SocketAddr) -> Span {
    tracing::error_span!("connection", id, %peer, member = Empty)
}

/// How long a stranger has to prove who it is.
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long the last frames may take before the connection is dropped.
pub(super) const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);
