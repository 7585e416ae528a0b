//! The servers that a URL lists.

use std::fmt::{self, Display};
use std::net::IpAddr;
use std::path::Path;

use termlink_protocol::Result;

use super::url::{Parameters, invalid_url};

const DEFAULT_PORT: u16 = 5432;
/// Where Linux distributions put PostgreSQL's socket. Other builds use `/tmp`.
const SOCKET_DIRECTORY: &str = "/var/run/postgresql";

#[derive(Clone)]
pub(super) struct Server {
    /// A name, an IP address, or the directory of a Unix socket.
    pub(super) host: String,
    /// The address to dial. Without one, `host` is looked up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
    pub(super) password: Option<Vec<u8>>,
}

impl Server {
    /// Pairs the items of `host`, `hostaddr` and `port`. There is always at least one server.
    pub(super) fn all_in(parameters: &Parameters) -> Result<Vec<Self>> {
        let hosts = parameters.list("host");
        let addresses = parameters.list("hostaddr");
        let mut ports = parameters.list("port");

        let count = hosts.len().max(addresses.len()).max(1);
        if let [port] = ports[..] {
            ports = vec![port; count];
        }
        for list in [&hosts, &addresses, &ports] {
            if !list.is_empty() && list.len() != count {
                return Err(invalid_url(
                    "its lists of host, hostaddr and port differ in length",
                ));
            }
        }

        let mut servers = Vec::new();
        for index in 0..count {
            let host = hosts.get(index).unwrap_or(&"");
            let address = addresses.get(index).unwrap_or(&"");
            let port = ports.get(index).unwrap_or(&"");
            servers.push(Self::new(host, address, port)?);
        }
        Ok(servers)
    }

    fn new(host: &str, address: &str, port: &str) -> Result<Self> {
        let port = match port {
            "" => DEFAULT_PORT,
            text => text
                .parse()
                .map_err(|_| invalid_url("its port is not a number up to 65535"))?,
        };
        let address: Option<IpAddr> = match address {
            "" => None,
            text => Some(
                text.parse()
                    .map_err(|_| invalid_url("its hostaddr is not an IP address"))?,
            ),
        };

        let is_named = !host.is_empty() && !host.starts_with('/');
        if is_named && !is_host_name(host) {
            return Err(invalid_url("its host is not a name or an IP address"));
        }
        let host = match address {
            Some(address) if !is_named => address.to_string(),
            None if host.is_empty() => default_socket_directory().to_owned(),
            _ => host.to_owned(),
        };

        Ok(Self {
            host,
            address,
            port,
            password: None,
        })
    }

    pub(super) fn is_socket(&self) -> bool {
        self.host.starts_with('/')
    }

    /// Whether both the name and the address that is dialed belong to this machine.
    pub(super) fn is_local(&self) -> bool {
        let has_local_name = self.is_socket()
            || self.host == "localhost"
            || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        has_local_name && self.address.is_none_or(|ip| ip.is_loopback())
    }

    /// The host as a password file names it.
    pub(super) fn name_in_password_file(&self) -> &str {
        if self.host == default_socket_directory() {
            return "localhost";
        }
        &self.host
    }
}

impl Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn is_host_name(text: &str) -> bool {
    text.chars()
        .all(|letter| letter.is_alphanumeric() || ".-_:%".contains(letter))
}

fn default_socket_directory() -> &'static str {
    if Path::new(SOCKET_DIRECTORY).is_dir() {
        return SOCKET_DIRECTORY;
    }
    "/tmp"
}
