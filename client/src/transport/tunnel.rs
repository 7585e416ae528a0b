//! A byte stream to the hub inside the binary frames of an ordinary WebSocket.
//!
//! The client's own TLS session runs in that stream. So a proxy that ends the outer TLS can drop the
//! link, but can neither read it nor act as either end.

use std::future::ready;
use std::io;

use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, TryStreamExt};
use termlink_protocol::frame::TUNNEL_ROUTE;
use termlink_protocol::limits::TUNNEL_FRAME_BYTES;
use tokio::net::TcpStream;
use tokio_tungstenite::client_async_with_config;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::http::Response;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, Message};
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

use super::connection::{Io, Socket};
use super::handshake::{OpenFailure, READ_BUFFER_BYTES, refusal_reason};
use super::route::Route;
use super::tls::{PROXY_CONNECTOR, server_name};

pub(super) async fn open(route: &Route<'_>, tcp: TcpStream) -> Result<Box<dyn Io>, OpenFailure> {
    let endpoint = route.endpoint;
    let stream: Box<dyn Io> = if endpoint.uses_tls() {
        let tls = PROXY_CONNECTOR.connect(server_name(endpoint), tcp).await;
        Box::new(tls.map_err(|error| OpenFailure::of_io(route, &error))?)
    } else {
        Box::new(tcp)
    };

    let url = endpoint.websocket_url(TUNNEL_ROUTE);
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_frame_size(Some(TUNNEL_FRAME_BYTES))
        .max_message_size(Some(TUNNEL_FRAME_BYTES));
    match client_async_with_config(url, stream, Some(config)).await {
        Ok((socket, _response)) => Ok(into_byte_stream(socket)),
        Err(tungstenite::Error::Http(response)) => {
            Err(route.unreachable(explain(&response)).into())
        }
        Err(tungstenite::Error::Io(error)) => Err(OpenFailure::of_io(route, &error)),
        Err(tungstenite::Error::Protocol(error @ ProtocolError::HandshakeIncomplete)) => {
            Err(OpenFailure::of_break(route, error))
        }
        Err(error) => Err(route.unreachable(error).into()),
    }
}

fn explain(refusal: &Response<Option<Vec<u8>>>) -> String {
    let advice = if refusal.status().is_server_error() {
        "the hub behind the proxy may be down".to_owned()
    } else {
        format!(
            "the proxy must pass WebSocket upgrades of {TUNNEL_ROUTE} to the hub's plain HTTP port"
        )
    };
    format!("{}; {advice}", refusal_reason(refusal))
}

fn into_byte_stream(socket: Socket) -> Box<dyn Io> {
    let (sink, stream) = socket.split();

    let incoming = stream
        .map_err(io_error)
        .try_filter_map(|message| ready(Ok(message.is_binary().then(|| message.into_data()))));
    // TLS writes one record at a time, and the largest record fits in a frame.
    let outgoing = sink
        .sink_map_err(io_error)
        .with(|bytes: Bytes| ready(io::Result::Ok(Message::Binary(bytes))));

    let reader = StreamReader::new(incoming);
    let writer = SinkWriter::new(CopyToBytes::new(outgoing));
    Box::new(tokio::io::join(reader, writer))
}

fn io_error(error: tungstenite::Error) -> io::Error {
    match error {
        tungstenite::Error::Io(error) => error,
        other => io::Error::new(io::ErrorKind::ConnectionAborted, other),
    }
}
