//! Listening on a TCP port that a flag names.

use std::io::ErrorKind;
use std::net::SocketAddr;

use termlink_client::{Code, Endpoint, Result};
use tokio::net::TcpListener;

/// Parses the value of a flag that says where to listen.
pub fn address(text: &str) -> Result<Endpoint> {
    let hint = "Write HOST:PORT, such as 127.0.0.1:9100 or [::]:9100.";
    match text.parse::<Endpoint>() {
        Ok(endpoint) if !endpoint.is_reverse_proxy() => Ok(endpoint),
        Ok(_) => Err(Code::Invalid
            .error("a URL is no address to listen on")
            .hint(hint)),
        Err(error) => Err(error.hint(hint)),
    }
}

/// Listens at `address`, which came from `flag`, and returns the address that it got.
pub async fn bind(address: &Endpoint, flag: &str) -> Result<(TcpListener, SocketAddr)> {
    let cannot_listen = |error: std::io::Error| {
        let code = match error.kind() {
            ErrorKind::AddrInUse => Code::Conflict,
            _ => Code::Invalid,
        };
        code.error(format!("cannot listen on {address}: {error}"))
            .hint(format!(
                "Choose another with `{flag}`; port 0 picks a free one."
            ))
    };

    let listener = TcpListener::bind((address.host(), address.port()))
        .await
        .map_err(cannot_listen)?;
    let bound = listener.local_addr().map_err(cannot_listen)?;
    Ok((listener, bound))
}
