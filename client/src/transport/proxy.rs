//! Forward proxies, chosen by the environment variables that curl reads.
//!
//! A variable's value may hold a password, so no error repeats it.

use std::{fmt, io};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use termlink_protocol::{Code, Endpoint, Error, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_socks::tcp::Socks5Stream;
use tokio_tungstenite::tungstenite::http::{StatusCode, Uri};

pub(super) struct ForwardProxy {
    pub(super) address: Endpoint,
    /// The variable that names it.
    variable: &'static str,
    is_socks: bool,
    credentials: Intercept,
}

impl ForwardProxy {
    /// The proxy through which to reach `endpoint`, if any. `environment` looks up a variable.
    pub(super) fn for_endpoint(
        endpoint: &Endpoint,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>> {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| {
                let value = environment(name)?.trim().to_owned();
                (!value.is_empty()).then_some((name, value))
            })
        };

        let names: &[_] = if endpoint.uses_tls() {
            &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"]
        } else {
            // A web server sets HTTP_PROXY from a request's header, so curl ignores that one.
            &["http_proxy", "all_proxy", "ALL_PROXY"]
        };
        let Some((variable, url)) = first_set(names) else {
            return Ok(None);
        };
        if let Some((_, exceptions)) = first_set(&["no_proxy", "NO_PROXY"])
            && is_excepted(endpoint, &exceptions)
        {
            return Ok(None);
        }

        let proxy = Self::parse(variable, url);
        // To a proxy on another machine, a loopback address would mean that machine.
        let is_on_this_machine = proxy
            .as_ref()
            .is_ok_and(|proxy| proxy.address.is_loopback());
        if endpoint.is_loopback() && !is_on_this_machine {
            return Ok(None);
        }
        proxy.map(Some)
    }

    /// Asks the proxy at the other end of `tcp` to connect it to `endpoint`.
    pub(super) async fn connect(&self, tcp: &mut TcpStream, endpoint: &Endpoint) -> io::Result<()> {
        if self.is_socks {
            self.connect_by_socks(tcp, endpoint).await
        } else {
            self.connect_by_http(tcp, endpoint).await
        }
    }

    fn parse(variable: &'static str, url: String) -> Result<Self> {
        let matcher = Matcher::builder().all(url).build();
        let Some(credentials) = matcher.intercept(&Uri::from_static("https://hub")) else {
            return Err(unusable(variable));
        };

        let uri = credentials.uri();
        let is_socks = match uri.scheme_str() {
            Some("http") => false,
            Some("socks5" | "socks5h") => true,
            _ => return Err(unusable(variable)),
        };
        let host = uri.host().unwrap_or_default();
        let has_port = uri.authority().is_some_and(|authority| authority != host);
        let port = match uri.port_u16() {
            Some(port) => port,
            None if has_port => return Err(unusable(variable)),
            None => DEFAULT_PORT,
        };
        let address = format!("{host}:{port}").parse();

        Ok(Self {
            address: address.map_err(|_| unusable(variable))?,
            variable,
            is_socks,
            credentials,
        })
    }

    async fn connect_by_socks(&self, tcp: &mut TcpStream, endpoint: &Endpoint) -> io::Result<()> {
        let target = (endpoint.host(), endpoint.port());
        let connected = match self.credentials.raw_auth() {
            Some((user, password)) => {
                Socks5Stream::connect_with_password_and_socket(tcp, target, user, password).await
            }
            None => Socks5Stream::connect_with_socket(tcp, target).await,
        };
        connected.map(drop).map_err(io::Error::other)
    }

    async fn connect_by_http(&self, tcp: &mut TcpStream, endpoint: &Endpoint) -> io::Result<()> {
        let target = endpoint.authority();
        let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n").into_bytes();
        if let Some(credentials) = self.credentials.basic_auth() {
            request.extend(b"Proxy-Authorization: ");
            request.extend(credentials.as_bytes());
            request.extend(b"\r\n");
        }
        request.extend(b"\r\n");
        tcp.write_all(&request).await?;

        let status = read_status(tcp).await?;
        let advice = match status {
            _ if status.is_success() => return Ok(()),
            StatusCode::PROXY_AUTHENTICATION_REQUIRED | StatusCode::UNAUTHORIZED => {
                format!("check the USER:PASSWORD@ in {}", self.variable)
            }
            _ => "if the server can be reached without the proxy, add its host to NO_PROXY"
                .to_owned(),
        };
        Err(io::Error::other(format!(
            "the proxy answered {status}; {advice}"
        )))
    }
}

impl fmt::Display for ForwardProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (from {})", self.address, self.variable)
    }
}

/// Whether a NO_PROXY list of names, domains, addresses and networks covers `endpoint`.
fn is_excepted(endpoint: &Endpoint, exceptions: &str) -> bool {
    let Ok(target) = format!("https://{}", endpoint.authority()).parse() else {
        return false;
    };
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(exceptions.to_ascii_lowercase())
        .build();
    exceptions == "*" || matcher.intercept(&target).is_none()
}

/// Reads the head of a response. Nothing follows a success until the client has spoken again.
async fn read_status(tcp: &mut TcpStream) -> io::Result<StatusCode> {
    let mut head = Vec::with_capacity(RESPONSE_HEAD_BYTES);
    while head.len() < RESPONSE_HEAD_BYTES && tcp.read_buf(&mut head).await? > 0 {
        let mut headers = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut headers);
        match response.parse(&head) {
            Ok(httparse::Status::Partial) => {}
            Ok(httparse::Status::Complete(_)) => {
                let code = response.code.unwrap_or_default();
                return StatusCode::from_u16(code).map_err(io::Error::other);
            }
            Err(_) => break,
        }
    }
    Err(io::Error::other("the proxy gave no HTTP response"))
}

fn unusable(variable: &str) -> Error {
    Code::Invalid
        .error(format!(
            "{variable} does not name a proxy that termlink can use"
        ))
        .hint(
            "Write http://[USER:PASSWORD@]HOST:PORT or socks5://…, with special characters in the \
             password percent-encoded. Or add the hub's host to NO_PROXY.",
        )
}

/// The port that curl assumes.
const DEFAULT_PORT: u16 = 1080;
const RESPONSE_HEAD_BYTES: usize = 16 << 10;

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(endpoint: &str, environment: &str) -> Result<Option<String>> {
        let look_up = |name: &str| {
            let mut settings = environment
                .split(';')
                .filter_map(|pair| pair.split_once('='));
            let (_, value) = settings.find(|(variable, _)| *variable == name)?;
            Some(value.to_owned())
        };
        let proxy = ForwardProxy::for_endpoint(&endpoint.parse()?, look_up)?;
        Ok(proxy.map(|proxy| proxy.address.to_string()))
    }

    #[test]
    fn the_variables_rank_as_in_curl() {
        for (endpoint, environment, proxy) in [
            ("hub:1", "HTTPS_PROXY=http://u:p%40@a:1/", Some("a:1")),
            ("hub:1", "HTTPS_PROXY=a:1;https_proxy=b:2", Some("b:2")),
            (
                "hub:1",
                "HTTPS_PROXY=;ALL_PROXY=socks5h://a",
                Some("a:1080"),
            ),
            ("hub:1", "HTTPS_PROXY=http://[::2]:3", Some("[::2]:3")),
            ("hub:1", "http_proxy=a:1", None),
            ("http://hub", "http_proxy=a:1;HTTPS_PROXY=b:2", Some("a:1")),
            ("http://hub", "HTTP_PROXY=a:1", None),
            ("127.0.0.1:1", "HTTPS_PROXY=a:1", None),
            (
                "127.0.0.1:1",
                "HTTPS_PROXY=localhost:2",
                Some("localhost:2"),
            ),
        ] {
            let chosen = choose(endpoint, environment).unwrap();
            assert_eq!(chosen.as_deref(), proxy, "{endpoint} with {environment}");
        }
    }

    #[test]
    fn no_proxy_takes_names_domains_and_networks() {
        for (endpoint, exceptions, is_direct) in [
            ("hub.example.org:1", "other, Example.ORG", true),
            ("example.org:1", ".example.org", true),
            ("badexample.org:1", "example.org", false),
            ("10.1.2.3:1", "10.0.0.0/8", true),
            ("11.1.2.3:1", "10.0.0.0/8", false),
            ("[fd00::1]:1", "fd00::1", true),
            ("10.1.2.3:1", "*", true),
        ] {
            let chosen = choose(endpoint, &format!("HTTPS_PROXY=a:1;NO_PROXY={exceptions}"));
            assert_eq!(
                chosen.unwrap().is_none(),
                is_direct,
                "{endpoint} and {exceptions}"
            );
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_never_skipped_or_repeated() {
        for url in [
            "https://u:hunter2@a:1",
            "http://u:hunter2/x@a:1",
            "ftp://hunter2",
            "a b",
        ] {
            let error = choose("hub:1", &format!("HTTPS_PROXY={url}")).unwrap_err();
            assert!(!error.message.contains("hunter2"));
        }
    }
}
