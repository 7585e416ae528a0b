//! The addresses at which a hub is reached: its own port, or a reverse proxy in front of it.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;

use crate::name::quoted;
use crate::{Code, Error, Result, serde_as_text};

/// An address of a hub.
///
/// The hub's own port is written as `host:port` or as a `wss://` URL. A reverse proxy is written as
/// `https://host[:port][/prefix]` or `http://…`, and a client tunnels through it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    host: String,
    port: u16,
    proxy: Option<ReverseProxy>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct ReverseProxy {
    uses_tls: bool,
    /// Empty, or a path that starts with a slash and does not end with one.
    prefix: String,
}

impl Endpoint {
    /// The endpoint's host name or IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The endpoint's TCP port.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// The host and the port, as `host:port`.
    pub fn authority(&self) -> String {
        format!("{}:{}", self.bracketed_host(), self.port)
    }

    /// The endpoint as a URL: `wss://host:port` for a hub's own port, or that of the reverse proxy.
    pub fn url(&self) -> String {
        match self.proxy {
            None => format!("wss://{self}"),
            Some(_) => self.to_string(),
        }
    }

    /// The `wss://` or `ws://` URL of one of the hub's routes.
    pub fn websocket_url(&self, route: &str) -> String {
        let url = self.url();
        match url.strip_prefix("http") {
            Some(rest) => format!("ws{rest}{route}"),
            None => format!("{url}{route}"),
        }
    }

    /// Whether this is the URL of a reverse proxy.
    pub fn is_reverse_proxy(&self) -> bool {
        self.proxy.is_some()
    }

    /// Whether the port speaks TLS, as all but an `http://` address do.
    pub fn uses_tls(&self) -> bool {
        self.proxy.as_ref().is_none_or(|proxy| proxy.uses_tls)
    }

    /// Whether the endpoint can be reached only from its own machine.
    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// The list as termlink 0.1.0 can read it, which knows no reverse proxies. It cannot read an
    /// empty list either, so if there are only proxies, their hosts and ports stand in for them.
    pub fn without_proxies(endpoints: &[Self]) -> Vec<Self> {
        let mut direct = endpoints.to_vec();
        if endpoints.iter().all(Self::is_reverse_proxy) {
            for endpoint in &mut direct {
                endpoint.proxy = None;
            }
        }
        direct.retain(|endpoint| !endpoint.is_reverse_proxy());
        direct
    }

    fn bracketed_host(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]", self.host)
        } else {
            self.host.clone()
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().trim_end_matches('/');
        let Some((scheme, rest)) = text.split_once("://") else {
            return Self::parse_authority(text);
        };

        match scheme.to_ascii_lowercase().as_str() {
            "wss" => Self::parse_authority(rest),
            scheme @ ("https" | "http") => Self::parse_reverse_proxy(scheme, rest),
            _ => None,
        }
    }

    /// Parses `host:port`.
    fn parse_authority(text: &str) -> Option<Self> {
        if let Ok(socket_address) = text.parse::<SocketAddr>() {
            return Some(socket_address.into());
        }

        let (host, port) = text.rsplit_once(':')?;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
        if !host.chars().all(is_allowed) || !(1..=HOST_NAME_BYTES).contains(&host.len()) {
            return None;
        }
        Some(Self {
            host: host.to_ascii_lowercase(),
            port: port.parse().ok()?,
            proxy: None,
        })
    }

    /// Parses `host[:port][/prefix]`.
    fn parse_reverse_proxy(scheme: &str, text: &str) -> Option<Self> {
        let (authority, prefix) = text.split_at(text.find('/').unwrap_or(text.len()));
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/._~%-".contains(c);
        if !prefix.chars().all(is_allowed) || prefix.len() > PREFIX_BYTES {
            return None;
        }

        let proxy = ReverseProxy {
            uses_tls: scheme == "https",
            prefix: prefix.to_owned(),
        };
        let mut endpoint = Self::parse_authority(authority)
            .or_else(|| Self::parse_authority(&format!("{authority}:{}", proxy.default_port())))?;
        endpoint.proxy = Some(proxy);
        Some(endpoint)
    }
}

impl ReverseProxy {
    fn default_port(&self) -> u16 {
        if self.uses_tls { 443 } else { 80 }
    }
}

impl From<SocketAddr> for Endpoint {
    fn from(address: SocketAddr) -> Self {
        Self {
            host: address.ip().to_string(),
            port: address.port(),
            proxy: None,
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(proxy) = &self.proxy else {
            return f.write_str(&self.authority());
        };

        let scheme = if proxy.uses_tls { "https" } else { "http" };
        let authority = if self.port == proxy.default_port() {
            self.bracketed_host()
        } else {
            self.authority()
        };
        write!(f, "{scheme}://{authority}{}", proxy.prefix)
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).ok_or_else(|| {
            // What stands before an `@` may be a password.
            let problem = if text.contains('@') {
                "an address cannot hold a user or a password".to_owned()
            } else {
                format!("{} is not an address", quoted(text))
            };
            Code::Invalid.error(problem).hint(
                "Write HOST:PORT, such as hub.example.org:9100 or [::1]:9100, or a reverse \
                 proxy's URL, such as https://example.org/termlink.",
            )
        })
    }
}

serde_as_text!(Endpoint);

/// The length of the longest DNS name.
const HOST_NAME_BYTES: usize = 253;
/// The longest path under which a reverse proxy may serve a hub. It goes into every invite.
const PREFIX_BYTES: usize = 200;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_address_names_its_routes() {
        for (text, url) in [
            ("Hub.example:9100", "wss://hub.example:9100/v1/tail"),
            ("wss://[::1]:1/", "wss://[::1]:1/v1/tail"),
            ("HTTPS://example.org", "wss://example.org/v1/tail"),
            ("https://[::1]/a/B/", "wss://[::1]/a/B/v1/tail"),
            ("https://example.org:80", "wss://example.org:80/v1/tail"),
            ("http://example.org:80/x", "ws://example.org/x/v1/tail"),
        ] {
            let endpoint: Endpoint = text.parse().unwrap();
            assert_eq!(endpoint.websocket_url("/v1/tail"), url);
            assert_eq!(endpoint.url().parse(), Ok(endpoint));
        }
    }

    #[test]
    fn what_is_no_address_is_refused() {
        for text in [
            "example.org",
            "example.org:1/prefix",
            "ftp://example.org:1",
            "https://",
            "https://example.org:99999",
            "https://example.org/a?b",
            "https://example.org/a,b",
            "https://user:hunter2@example.org",
        ] {
            let error = text.parse::<Endpoint>().unwrap_err();
            assert!(!error.message.contains("hunter2"));
        }
    }
}
