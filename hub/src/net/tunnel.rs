//! The route by which a client passes a proxy that ends TLS.
//!
//! The binary frames of this WebSocket carry a whole TLS connection, which the server then treats
//! as if it had arrived on the hub's own port.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::{Request, State};
use axum::response::Response;
use bytes::BytesMut;
use termlink_protocol::frame::Frame;
use termlink_protocol::limits::{HEARTBEAT, MISSED_HEARTBEATS, TUNNEL_FRAME_BYTES};
use termlink_protocol::{Code, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, ReadHalf, WriteHalf};
use tokio::time::{sleep, timeout};

use super::connection::{CLOSE_TIMEOUT, Connection};
use super::http::error_response;
use super::server::Server;
use super::socket::{CloseCode, Ended, Reader, Socket, Upgrade, Writer};
use crate::Hub;

pub(super) async fn upgrade(
    State(hub): State<Arc<Hub>>,
    Extension(server): Extension<Server>,
    Extension(connection): Extension<Connection>,
    request: Request,
) -> Response {
    match admit(&connection, request) {
        Ok(upgrade) => upgrade.accept(TUNNEL_FRAME_BYTES, None, move |socket| {
            run(socket, server, connection)
        }),
        Err(error) => {
            hub.metrics.record_refusal(&error);
            error_response(&error)
        }
    }
}

fn admit(connection: &Connection, request: Request) -> Result<Upgrade> {
    // Nested tunnels would take memory without counting as connections.
    if connection.is_in_tunnel {
        return Err(Code::Invalid.error("a tunnel cannot be opened inside a tunnel"));
    }
    Upgrade::check(request)
}

/// Carries bytes both ways. The inner connection has the time limits, and the tunnel ends with it.
async fn run(mut socket: Socket, server: Server, outer: Connection) {
    let (inner_end, outer_end) = tokio::io::duplex(BUFFER_BYTES);
    let inner = Connection {
        is_in_tunnel: true,
        ..outer.clone()
    };
    server.spawn_tls(inner_end, inner);

    let (from_hub, to_hub) = tokio::io::split(outer_end);
    let stopped = async {
        outer.stopping.cancelled().await;
        // The inner connection first says goodbye.
        sleep(CLOSE_TIMEOUT).await;
    };
    tokio::select! {
        Err(_) = carry_to_hub(&mut socket.reader, to_hub) => {}
        _ = carry_to_client(from_hub, &mut socket.writer) => {}
        () = stopped => {}
    }
    let _ = timeout(CLOSE_TIMEOUT, socket.close(CloseCode::Normal, "")).await;
}

async fn carry_to_hub(
    reader: &mut Reader,
    mut to_hub: WriteHalf<DuplexStream>,
) -> Result<Infallible, Ended> {
    loop {
        let Frame::Binary(bytes) = reader.receive().await? else {
            return Err(Ended::ClientGone);
        };
        // If the inner connection has ended, its last bytes must still reach the client.
        let _ = to_hub.write_all(&bytes).await;
    }
}

/// Returns when the inner connection has ended, or the client has stopped reading.
async fn carry_to_client(mut from_hub: ReadHalf<DuplexStream>, writer: &mut Writer) -> Option<()> {
    loop {
        let mut bytes = BytesMut::with_capacity(BUFFER_BYTES);
        let sent = tokio::select! {
            read = from_hub.read_buf(&mut bytes) => {
                if read.ok()? == 0 {
                    return Some(());
                }
                timeout(SEND_TIMEOUT, writer.send(Frame::Binary(bytes.freeze()))).await
            }
            due = writer.keep_alive_due() => timeout(SEND_TIMEOUT, writer.keep_alive(due)).await,
        };
        sent.ok()?.ok()?;
    }
}

/// What a tunnel holds for each direction.
const BUFFER_BYTES: usize = 16 << 10;
/// A client that reads nothing for this long is as good as silent.
const SEND_TIMEOUT: Duration = HEARTBEAT.saturating_mul(MISSED_HEARTBEATS + 1);
