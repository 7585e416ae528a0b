//! Reads a database's URL, and opens connections with the settings that the store depends on.

use std::fmt::{self, Display};
use std::future::poll_fn;
use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use termlink_protocol::{Code, Error, Result};
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

/// How long each address is tried, unless the URL says otherwise.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long the server's machine may leave sent data unacknowledged.
const TCP_TIMEOUT: Duration = Duration::from_secs(3);
const DEFAULT_PORT: u16 = 5432;

/// A statement never times out, because PostgreSQL would keep a canceled commit without waiting
/// for the standby. The other timeouts keep a hub that is cut off from holding the lock, waiting
/// for it, or holding back notifications.
const CONNECTION_SETTINGS: &str = "
    SET statement_timeout = 0;
    SET lock_timeout = '8s';
    SET tcp_user_timeout = '10s';
    SET idle_in_transaction_session_timeout = '3s';
    SET tcp_keepalives_idle = 10;
    SET client_min_messages = error;
    SET default_transaction_isolation = 'read committed'";

/// A PostgreSQL database, as a URL names it. It never prints its password.
#[derive(Clone)]
pub struct Database {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// The schema, which is made if it is missing. `None` stands for the user's default schema.
    pub(super) schema: Option<String>,
}

impl Database {
    /// Reads `postgres://USER@HOST:PORT,HOST:PORT/NAME?…`, with libpq's usual parameters and
    /// `schema`. `password` is used if the URL has none.
    ///
    /// TLS is required and checked in full, unless all hosts are local or `sslmode` is `disable`.
    pub fn new(url: &str, password: Option<&str>) -> Result<Self> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid_url("it does not start with postgres://"));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        if base.matches('@').count() > 1 {
            return Err(invalid_url("it has a second @; in a password, write %40"));
        }

        let parameters = Parameters::parse(query);
        let mut config: Config = format!("{base}?{}", parameters.for_driver.join("&"))
            .parse()
            .map_err(|error| invalid_url(describe_error(&error)))?;
        if config.get_password().is_none()
            && let Some(password) = password
        {
            config.password(password);
        }

        let encrypted = parameters.requires_tls(config.get_hosts())?;
        if let Some(schema) = &parameters.schema {
            check_schema_name(schema)?;
        }

        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        config
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .application_name("termlink")
            .tcp_user_timeout(TCP_TIMEOUT);

        let mut roots = RootCertStore::empty();
        if encrypted {
            config.ssl_mode(SslMode::Require);
            roots.add_parsable_certificates(parameters.root_certificates()?);
        } else {
            config.ssl_mode(SslMode::Disable);
        }

        Ok(Self {
            config,
            tls: tls_connector(roots)?,
            schema: parameters.schema,
        })
    }

    /// Opens a connection outside the pool. `on_notification` is given each notification's text.
    pub(super) async fn connect(
        &self,
        on_notification: impl Fn(&str) + Send + 'static,
    ) -> Result<Connection> {
        let failed = |error| self.failed(&error);
        let (client, mut socket) = self
            .config
            .connect(self.tls.clone())
            .await
            .map_err(failed)?;

        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                if let AsyncMessage::Notification(notification) = message {
                    on_notification(notification.payload());
                }
            }
        });
        let connection = Connection {
            client,
            task: AbortOnDropHandle::new(task),
        };

        self.configure(&connection.client).await.map_err(failed)?;
        Ok(connection)
    }

    /// Applies the schema and the settings to a new connection.
    pub(super) async fn configure(&self, client: &Client) -> Result<(), tokio_postgres::Error> {
        let sql = match &self.schema {
            Some(name) => format!(r#"SET search_path = "{name}"; {CONNECTION_SETTINGS}"#),
            None => CONNECTION_SETTINGS.to_owned(),
        };
        client.batch_execute(&sql).await
    }

    /// The error that tells an operator why this database cannot be used.
    pub(super) fn failed(&self, error: &dyn std::error::Error) -> Error {
        let cause = describe_error(error);
        Code::HubUnreachable
            .error(format!("cannot use the database at {self}: {cause}"))
            .hint(
                "Check that PostgreSQL runs, and the URL, password and certificate \
             (`sslrootcert=FILE`, or `sslmode=disable`).",
            )
    }
}

impl Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A URL has a port for each host, one port for all of them, or none.
        let mut ports = self.config.get_ports().iter().copied().cycle();
        let mut addresses = Vec::new();
        for host in self.config.get_hosts() {
            let port = ports.next().unwrap_or(DEFAULT_PORT);
            addresses.push(match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(path) => format!("{}:{port}", path.display()),
            });
        }

        let name = self.config.get_dbname().unwrap_or_default();
        write!(f, "{}/{name}", addresses.join(","))?;
        if let Some(schema) = &self.schema {
            write!(f, "?schema={schema}")?;
        }
        Ok(())
    }
}

/// A connection outside the pool.
pub(super) struct Connection {
    pub(super) client: Client,
    /// The task that drives the socket. It ends when the connection does.
    pub(super) task: AbortOnDropHandle<()>,
}

/// The query of a URL, split into the parameters that are handled here and those of the driver.
#[derive(Default)]
struct Parameters<'a> {
    ssl_mode: Option<String>,
    /// The file of trusted certificates. `None` stands for the system's.
    root_file: Option<String>,
    schema: Option<String>,
    for_driver: Vec<&'a str>,
}

impl<'a> Parameters<'a> {
    fn parse(query: &'a str) -> Self {
        let mut parameters = Self::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();

            match name {
                "sslmode" => parameters.ssl_mode = Some(value),
                "sslrootcert" if value == "system" => parameters.root_file = None,
                "sslrootcert" => parameters.root_file = Some(value),
                "schema" => parameters.schema = Some(value),
                _ => parameters.for_driver.push(pair),
            }
        }
        parameters
    }

    fn requires_tls(&self, hosts: &[Host]) -> Result<bool> {
        match self.ssl_mode.as_deref() {
            Some("disable") => Ok(false),
            Some("require" | "verify-ca" | "verify-full") => Ok(true),
            None | Some("allow" | "prefer") => {
                Ok(self.root_file.is_some() || !hosts.iter().all(is_local))
            }
            Some(_) => Err(invalid_url("its sslmode is not known")),
        }
    }

    fn root_certificates(&self) -> Result<Vec<CertificateDer<'static>>> {
        let Some(file) = &self.root_file else {
            return Ok(rustls_native_certs::load_native_certs().certs);
        };
        CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| invalid_url(format!("sslrootcert: {error}")))
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
        }
        Host::Unix(_) => true,
    }
}

/// The name is put into SQL as it is, so only harmless characters are allowed.
fn check_schema_name(name: &str) -> Result<()> {
    let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
    if name.is_empty() || name.len() > 63 || !name.bytes().all(is_allowed) {
        return Err(invalid_url("its schema must be up to 63 of a-z, 0-9 and _"));
    }
    Ok(())
}

fn tls_connector(roots: RootCertStore) -> Result<MakeRustlsConnect> {
    let config = ClientConfig::builder_with_provider(crate::util::crypto_provider())
        .with_safe_default_protocol_versions()
        .map_err(invalid_url)?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(MakeRustlsConnect::new(config))
}

/// Describes an error with all its sources, on one line.
pub(super) fn describe_error(error: &dyn std::error::Error) -> String {
    let mut causes = vec![error.to_string()];
    let mut source = error.source();
    while let Some(cause) = source {
        causes.push(cause.to_string());
        source = cause.source();
    }
    // Some errors already end with the text of their source.
    causes.dedup_by(|inner, outer| outer.ends_with(inner.as_str()));

    let text = causes.join(": ");
    text.lines().next().unwrap_or_default().to_owned()
}

fn invalid_url(reason: impl Display) -> Error {
    Code::Invalid
        .error(format!("cannot use the store's URL: {reason}"))
        .hint("Write postgres://USER@HOST:PORT/DATABASE; docs/cluster.md has the parameters.")
}
