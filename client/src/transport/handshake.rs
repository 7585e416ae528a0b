//! The steps that open a connection: TLS, the upgrade in which both sides prove their keys, and the
//! greeting.

use std::fmt::Display;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use semver::Version;
use serde::Deserialize;
use serde_json::value::RawValue;
use termlink_protocol::frame::{
    CLIENT_ROUTE, Frame, Greeting, HISTORY_HEADER, KEY_HEADER, PROOF_HEADER, Reply, VERSION_HEADER,
};
use termlink_protocol::limits::REPLY_BYTES;
use termlink_protocol::statement::{self, EXPORTER_LABEL};
use termlink_protocol::{Code, Endpoint, Error, PublicKey, Result, VERSION};
use tokio_tungstenite::client_async_with_config;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::http::{HeaderMap, Response};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{self, ClientRequestBuilder};
use tokio_util::io::InspectReader;

use super::connection::{Caller, Io, Socket, unreachable};
use super::tls::{HUB_CONNECTOR, server_name};

/// A secret that only the two ends of one TLS session share. Each side signs it to prove its key.
type Exporter = [u8; 32];

pub(super) async fn start_tls(
    endpoint: &Endpoint,
    stream: Box<dyn Io>,
    heard: Arc<AtomicBool>,
) -> io::Result<(Box<dyn Io>, Exporter)> {
    let stream = InspectReader::new(stream, move |_| heard.store(true, Ordering::Relaxed));
    let tls = HUB_CONNECTOR.connect(server_name(endpoint), stream).await?;

    let (_stream, session) = tls.get_ref();
    let exporter = session
        .export_keying_material([0; 32], EXPORTER_LABEL, None)
        .map_err(io::Error::other)?;
    Ok((Box::new(tls), exporter))
}

/// Upgrades to a WebSocket. The request proves our key, and the response must prove the hub's.
pub(super) async fn upgrade(
    hub: &PublicKey,
    endpoint: &Endpoint,
    Caller { key, marks }: Caller<'_>,
    stream: Box<dyn Io>,
    exporter: &Exporter,
) -> Result<Socket, OpenFailure> {
    let url = format!("wss://{}{CLIENT_ROUTE}", endpoint.authority());
    let uri = url.parse().map_err(|error| unreachable(endpoint, error))?;
    let proof = key.sign(&statement::client_proof(hub, exporter));
    let marks = serde_json::to_string(marks).map_err(|error| unreachable(endpoint, error))?;
    let request = ClientRequestBuilder::new(uri)
        .with_header(HISTORY_HEADER, marks)
        .with_header(VERSION_HEADER, env!("CARGO_PKG_VERSION"))
        .with_header(KEY_HEADER, key.public().to_string())
        .with_header(PROOF_HEADER, proof.to_string());
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .max_frame_size(Some(REPLY_BYTES))
        .max_message_size(Some(REPLY_BYTES));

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

pub(super) fn refusal_reason(response: &Response<Option<Vec<u8>>>) -> String {
    let body = response.body().as_deref().unwrap_or_default();
    let document: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    match document["error"]["message"].as_str() {
        Some(message) => message.to_owned(),
        None => format!("it answered {}", response.status()),
    }
}

pub(super) fn read_greeting(frame: &Frame, endpoint: &Endpoint) -> Result<Greeting> {
    let (reply, _no_payload) = frame.open::<Reply>()?;
    let said: Box<RawValue> = match reply.outcome() {
        Err(error) if matches!(error.code, Code::HubUnreachable | Code::WrongHub) => {
            return Err(error.context(endpoint));
        }
        outcome => outcome?,
    };

    // An older hub's greeting may lack fields, so the versions are read by themselves first.
    #[derive(Deserialize)]
    struct Versions {
        protocol: u32,
        version: Option<Version>,
    }
    let malformed = |error| Code::Malformed.error(format!("the hub's greeting: {error}"));
    let hub: Versions = serde_json::from_str(said.get()).map_err(malformed)?;

    if hub.protocol != VERSION {
        let message = format!(
            "the hub speaks protocol {}, and this program {VERSION}",
            hub.protocol
        );
        return Err(Code::Conflict
            .error(message)
            .hint("Upgrade the older of the two."));
    }
    if hub.version.is_none_or(|version| version < OLDEST_HUB) {
        let message = format!("the hub at {endpoint} is older than termlink {OLDEST_HUB}");
        return Err(Code::HubTooOld.error(message));
    }
    serde_json::from_str(said.get()).map_err(malformed)
}

pub(super) struct OpenFailure {
    pub(super) error: Error,
    /// Whether the link had been made, and ended before the hub's greeting.
    pub(super) link_broke: bool,
}

impl OpenFailure {
    pub(super) fn of_break(place: &impl Display, cause: impl Display) -> Self {
        Self {
            error: unreachable(place, cause),
            link_broke: true,
        }
    }

    /// Invalid data comes from a server that is no hub, and would only come again.
    pub(super) fn of_io(place: &impl Display, cause: &io::Error) -> Self {
        if cause.kind() != io::ErrorKind::InvalidData {
            return Self::of_break(place, cause);
        }

        let cause = format!(
            "{cause} (write a reverse proxy's address as https://HOST:PORT, and a plain HTTP \
             port as http://HOST:PORT)"
        );
        unreachable(place, cause).into()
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

pub(super) const READ_BUFFER_BYTES: usize = 16 << 10;
/// The first version whose hub knows all that this client asks of it.
const OLDEST_HUB: Version = Version::new(0, 2, 0);
