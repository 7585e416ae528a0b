//! The way to one address of a hub: TCP, through a forward proxy if the environment names one, and
//! through a tunnel if the address is that of a reverse proxy.

use std::fmt::{self, Display};
use std::io;
use std::time::Duration;

use termlink_protocol::{Code, Endpoint, Error, Result};
use tokio::net::TcpStream;

use super::connection::{Io, unreachable};
use super::handshake::OpenFailure;
use super::proxy::ForwardProxy;
use super::tunnel;

pub(super) struct Route<'a> {
    pub(super) endpoint: &'a Endpoint,
    proxy: Option<ForwardProxy>,
}

impl<'a> Route<'a> {
    pub(super) fn to(endpoint: &'a Endpoint) -> Result<Self> {
        let proxy = ForwardProxy::for_endpoint(endpoint, |name| std::env::var(name).ok())?;
        Ok(Self { endpoint, proxy })
    }

    /// The forward proxy on this route, without its credentials.
    pub(super) fn proxy(&self) -> Option<String> {
        self.proxy.as_ref().map(ForwardProxy::to_string)
    }

    /// Opens a stream at whose other end the hub awaits a TLS handshake.
    pub(super) async fn connect(&self, fallback: Fallback) -> Result<Box<dyn Io>, OpenFailure> {
        let mut tcp = self.connect_tcp(fallback).await?;
        if let Some(proxy) = &self.proxy {
            let connected = proxy.connect(&mut tcp, self.endpoint).await;
            connected.map_err(|error| self.unreachable(error))?;
        }

        if self.endpoint.is_reverse_proxy() {
            // Boxed, so that a direct connection does not carry this large future.
            return Box::pin(tunnel::open(self, tcp)).await;
        }
        Ok(Box::new(tcp))
    }

    pub(super) fn unreachable(&self, cause: impl Display) -> Error {
        unreachable(self, cause)
    }

    async fn connect_tcp(&self, fallback: Fallback) -> Result<TcpStream> {
        let first_hop = match &self.proxy {
            Some(proxy) => &proxy.address,
            None => self.endpoint,
        };
        let failed = |error: io::Error| self.unreachable(error);

        let tcp = match TcpStream::connect((first_hop.host(), first_hop.port())).await {
            Ok(tcp) => tcp,
            Err(error) if is_sandboxed(first_hop, &error) => {
                let message = format!("a sandbox denies this process the network: {error}");
                return Err(Code::NetworkDenied.error(message));
            }
            Err(error) => return Err(failed(error)),
        };

        tcp.set_nodelay(true).map_err(failed)?;
        if fallback == Fallback::OtherAddresses {
            set_short_keepalive(&tcp).map_err(failed)?;
        }
        Ok(tcp)
    }
}

/// Whether the hub has other addresses to turn to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fallback {
    None,
    OtherAddresses,
}

impl Display for Route<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.proxy {
            Some(proxy) => write!(f, "{} through the proxy {proxy}", self.endpoint),
            None => self.endpoint.fmt(f),
        }
    }
}

/// Has the system end the connection 3 s after the hub's machine falls silent, so that another
/// address gets its turn. A hub that is only slow still answers the system's probes.
/// Connects to any server under the same rules for proxies as the link to a hub.
pub async fn connect_tcp(endpoint: &Endpoint) -> io::Result<TcpStream> {
    let Route { proxy, .. } = Route::to(endpoint).map_err(io::Error::other)?;
    let first_hop = proxy.as_ref().map_or(endpoint, |proxy| &proxy.address);
    let mut tcp = TcpStream::connect((first_hop.host(), first_hop.port())).await?;
    if let Some(proxy) = &proxy {
        proxy.connect(&mut tcp, endpoint).await?;
    }
    Ok(tcp)
}

fn set_short_keepalive(tcp: &TcpStream) -> io::Result<()> {
    let socket = socket2::SockRef::from(tcp);
    #[cfg(target_os = "linux")]
    socket.set_tcp_user_timeout(Some(Duration::from_secs(3)))?;

    let keepalive = socket2::TcpKeepalive::new()
        .with_time(Duration::from_secs(1))
        .with_interval(Duration::from_secs(1))
        .with_retries(2);
    socket.set_tcp_keepalive(&keepalive)
}

/// A sandbox either forbids the call, or gives the process an empty network of its own.
fn is_sandboxed(endpoint: &Endpoint, error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
        || (error.kind() == io::ErrorKind::NetworkUnreachable && endpoint.is_loopback())
        || std::env::var_os("CODEX_SANDBOX_NETWORK_DISABLED").is_some()
}
