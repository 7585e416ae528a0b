//! The web server of the gateway and of the console.

use std::convert::Infallible;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Request, header};
use axum::serve::Listener;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;

use super::connection::{Connection, Socket};

/// Serves `routes`. Unlike `axum::serve`, it bounds what a stranger can hold open.
pub(crate) async fn serve(mut listener: TcpListener, routes: Router) -> Infallible {
    if let Err(error) = limit_send_buffers(&listener) {
        tracing::warn!("cannot limit the connections' buffers: {error}");
    }

    let places = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await;
        let (stream, _) = Listener::accept(&mut listener).await;

        let serving = serve_connection(Socket::new(stream), routes.clone());
        tokio::spawn(async move {
            serving.await;
            drop(place);
        });
    }
}

/// The system would take megabytes for each client that does not read, and they would count as
/// written. Connections inherit the listener's setting.
fn limit_send_buffers(listener: &TcpListener) -> io::Result<()> {
    let same_socket = listener.as_fd().try_clone_to_owned()?;
    TcpSocket::from_std_stream(same_socket.into()).set_send_buffer_size(SEND_BUFFER_BYTES)
}

async fn serve_connection(mut socket: Socket, routes: Router) {
    let connection = Connection::default();
    let routes = TowerToHyperService::new(routes);
    let service = service_fn(|mut request: Request<Incoming>| {
        request.extensions_mut().insert(connection.clone());
        routes.call(request)
    });

    let serving = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(READ_TIME)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(&mut socket), service);
    let outcome = connection.unless_aborted(serving).await;
    connection.close(socket, outcome).await;
}

/// Whether a request names this machine. A web page that has pointed its own name at loopback does
/// not. Any port will do, since the server may be reached through a tunnel.
pub(crate) fn names_loopback(headers: &HeaderMap) -> bool {
    let host = headers.get(header::HOST).map(|host| host.as_bytes());
    let Some(Ok(authority)) = host.map(Authority::try_from) else {
        return false;
    };

    let name = authority.host().trim_matches(['[', ']']);
    match name.parse::<std::net::IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => name.eq_ignore_ascii_case("localhost"),
    }
}

/// Whether a browser sends a request for a page of another site.
pub(crate) fn is_cross_origin(headers: &HeaderMap) -> bool {
    let Some(origin) = headers.get(header::ORIGIN) else {
        return false;
    };

    let origin = origin.to_str().unwrap_or_default();
    let origin_host = origin.split_once("://").map(|(_scheme, host)| host);
    let host = headers.get(header::HOST).and_then(|it| it.to_str().ok());
    origin_host.is_none() || origin_host != host
}

/// How long a request's head may take to arrive, and then its body.
pub(super) const READ_TIME: Duration = Duration::from_secs(30);
/// More connections wait until one has closed.
const CONNECTIONS: usize = 512;
/// The largest head of a request, and about the most of a response that is buffered.
const BUFFER_BYTES: usize = 64 << 10;
const SEND_BUFFER_BYTES: u32 = 128 << 10;
