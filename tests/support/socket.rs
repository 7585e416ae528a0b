//! A plain WebSocket client, which uses none of termlink's crates and trusts only a CA file.

use std::net::TcpStream;
use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;
use tokio_tungstenite::tungstenite::http::Uri;
use tokio_tungstenite::tungstenite::{self, HandshakeError, Message, WebSocket};

use super::{PATIENCE, text};

pub(crate) type Tls = StreamOwned<ClientConnection, TcpStream>;
pub(crate) type Socket = WebSocket<Tls>;

pub(crate) fn tls(url: &str, ca_file: &Path) -> Tls {
    let uri: Uri = url.parse().unwrap();
    let mut roots = RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(ca_file).unwrap())
        .unwrap();
    #[allow(deprecated, reason = "ring is the only provider here")]
    let config = ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth();

    let name = uri.host().unwrap().to_owned().try_into().unwrap();
    let mut session = ClientConnection::new(Arc::new(config), name).unwrap();
    let mut tcp = TcpStream::connect(("127.0.0.1", uri.port_u16().unwrap())).unwrap();
    tcp.set_read_timeout(Some(PATIENCE)).unwrap();
    session.complete_io(&mut tcp).unwrap();
    StreamOwned::new(session, tcp)
}

/// The socket, or the HTTP status with which it was refused.
pub(crate) fn upgrade(
    request: impl tungstenite::client::IntoClientRequest,
    tls: Tls,
) -> Result<Socket, u16> {
    match tungstenite::client(request, tls) {
        Ok((socket, _)) => Ok(socket),
        Err(HandshakeError::Failure(tungstenite::Error::Http(response))) => {
            Err(response.status().as_u16())
        }
        Err(error) => panic!("{error}"),
    }
}

/// Opens what `channel url` printed.
pub(crate) fn tail(printed: &Value) -> Result<Socket, u16> {
    let url = text(&printed["url"]);
    upgrade(&url, tls(&url, text(&printed["ca_file"]).as_ref()))
}

/// The JSON in the next text frame, or the reason for which the socket was closed.
pub(crate) fn next(socket: &mut Socket) -> Result<Value, String> {
    loop {
        match socket.read().unwrap() {
            Message::Text(json) => return Ok(serde_json::from_str(&json).unwrap()),
            Message::Close(frame) => {
                return Err(frame
                    .map(|frame| frame.reason.to_string())
                    .unwrap_or_default());
            }
            _ => {}
        }
    }
}
