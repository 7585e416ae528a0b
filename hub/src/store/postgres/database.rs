//! Where a database is, and how to connect to it so that a commit means what it should.

use std::fmt::{self, Display};
use std::time::Duration;

use percent_encoding::percent_decode_str;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use termlink_protocol::{Code, Error, Result};
use tokio_postgres::config::{Host, SslMode, TargetSessionAttrs};
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

/// For each address that is tried.
const CONNECTING: Duration = Duration::from_secs(2);
/// How long the other side's machine may be silent.
const SILENCE: Duration = Duration::from_secs(3);

/// A PostgreSQL database, as a URL names it. It never prints its password.
#[derive(Clone)]
pub struct Database {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
    /// The schema to make if need be; none for the user's default.
    pub(super) schema: Option<String>,
}

impl Database {
    /// Reads `postgres://USER@HOST:PORT,HOST:PORT/NAME?…`, with libpq's usual parameters and
    /// `schema`. `password` counts if the URL has none.
    ///
    /// TLS is required and checked in full, unless all hosts are local or `sslmode` is `disable`.
    pub fn new(url: &str, password: Option<&str>) -> Result<Self> {
        if !["postgres://", "postgresql://"]
            .iter()
            .any(|scheme| url.starts_with(scheme))
        {
            return Err(invalid("it does not start with postgres://"));
        }
        if url
            .split('?')
            .next()
            .is_some_and(|base| base.matches('@').count() > 1)
        {
            return Err(invalid("it has a second @; in a password, write %40"));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut mode, mut roots, mut schema, mut others) = (None, None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
            match name {
                "sslmode" => mode = value,
                "sslrootcert" => roots = value.filter(|file| file != "system"),
                "schema" => schema = value,
                _ => others.push(pair),
            }
        }
        let mut config: Config = format!("{base}?{}", others.join("&"))
            .parse()
            .map_err(|error| invalid(cause(&error)))?;
        if let Some(password) = password.filter(|_| config.get_password().is_none()) {
            config.password(password);
        }
        let is_local = |host: &Host| match host {
            Host::Tcp(name) => {
                name == "localhost"
                    || name
                        .parse()
                        .is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
            }
            Host::Unix(_) => true,
        };
        let encrypted = match mode.as_deref() {
            Some("disable") => false,
            Some("require" | "verify-ca" | "verify-full") => true,
            None | Some("allow" | "prefer") => {
                roots.is_some() || !config.get_hosts().iter().all(is_local)
            }
            Some(_) => return Err(invalid("its sslmode is not known")),
        };
        let plain = |name: &String| {
            name.bytes()
                .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
        };
        if schema
            .as_ref()
            .is_some_and(|name| !plain(name) || !(1..=63).contains(&name.len()))
        {
            return Err(invalid("its schema must be up to 63 of a-z, 0-9 and _"));
        }
        let connecting = config.get_connect_timeout().copied().unwrap_or(CONNECTING);
        config
            .ssl_mode(if encrypted {
                SslMode::Require
            } else {
                SslMode::Disable
            })
            .target_session_attrs(TargetSessionAttrs::ReadWrite)
            .application_name("termlink")
            .connect_timeout(connecting)
            .tcp_user_timeout(SILENCE);
        Ok(Self {
            config,
            tls: tls(encrypted, roots.as_deref())?,
            schema,
        })
    }

    /// Sets up a new connection.
    pub(super) async fn prepare(&self, client: &Client) -> Result<(), tokio_postgres::Error> {
        let path = self
            .schema
            .as_ref()
            .map(|name| format!(r#"SET search_path = "{name}";"#))
            .unwrap_or_default();
        // A commit is never cancelled: PostgreSQL would keep it without the standby. A hub that is
        // cut off must not keep the lock, nor wait for it, nor hold back notifications.
        let settings = "SET statement_timeout = 0; SET lock_timeout = '8s'; SET tcp_user_timeout = '10s';
            SET idle_in_transaction_session_timeout = '3s'; SET tcp_keepalives_idle = 10; SET client_min_messages = error;
            SET default_transaction_isolation = 'read committed'";
        client.batch_execute(&format!("{path}{settings}")).await
    }

    /// A connection outside the pool, which passes each notification's text to `heard`.
    pub(super) async fn connect(&self, heard: impl Fn(&str) + Send + 'static) -> Result<Session> {
        let (client, mut connection) = self
            .config
            .connect(self.tls.clone())
            .await
            .map_err(|error| self.failed(&error))?;
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|context| connection.poll_message(context)).await
            {
                if let tokio_postgres::AsyncMessage::Notification(notification) = message {
                    heard(notification.payload());
                }
            }
        });
        let session = Session {
            client,
            task: tokio_util::task::AbortOnDropHandle::new(task),
        };
        self.prepare(&session.client)
            .await
            .map_err(|error| self.failed(&error))
            .map(|()| session)
    }

    pub(super) fn failed(&self, error: &dyn std::error::Error) -> Error {
        Code::HubUnreachable
            .error(format!("cannot use the database at {self}: {}", cause(error)))
            .hint("Check that PostgreSQL runs, and the URL, password and certificate (`sslrootcert=FILE`, or `sslmode=disable`).")
    }
}

pub(super) struct Session {
    pub(super) client: Client,
    /// Ends when the connection does.
    pub(super) task: tokio_util::task::AbortOnDropHandle<()>,
}

impl Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |host: &Host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(path) => path.display().to_string(),
        };
        let ports = self.config.get_ports().iter().cycle();
        let hosts: Vec<_> = self
            .config
            .get_hosts()
            .iter()
            .zip(ports.chain(std::iter::repeat(&5432)))
            .map(|(host, port)| format!("{}:{port}", name(host)))
            .collect();
        write!(
            f,
            "{}/{}",
            hosts.join(","),
            self.config.get_dbname().unwrap_or_default()
        )?;
        self.schema
            .iter()
            .try_for_each(|schema| write!(f, "?schema={schema}"))
    }
}

/// An error with all its sources, on one line.
pub(super) fn cause(error: &dyn std::error::Error) -> String {
    let mut causes: Vec<_> = std::iter::successors(Some(error), |error| (*error).source())
        .map(ToString::to_string)
        .collect();
    causes.dedup_by(|inner, outer| outer.ends_with(inner.as_str()));
    causes
        .join(": ")
        .lines()
        .next()
        .unwrap_or_default()
        .to_owned()
}

fn tls(encrypted: bool, roots: Option<&str>) -> Result<MakeRustlsConnect> {
    let mut trusted = RootCertStore::empty();
    let certificates = match roots {
        _ if !encrypted => Vec::new(),
        Some(file) => CertificateDer::pem_file_iter(file)
            .and_then(Iterator::collect)
            .map_err(|error| invalid(format!("sslrootcert: {error}")))?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    trusted.add_parsable_certificates(certificates);
    let builder = ClientConfig::builder_with_provider(crate::util::crypto_provider())
        .with_safe_default_protocol_versions();
    Ok(MakeRustlsConnect::new(
        builder
            .map_err(invalid)?
            .with_root_certificates(trusted)
            .with_no_client_auth(),
    ))
}

fn invalid(reason: impl Display) -> Error {
    Code::Invalid
        .error(format!("cannot use the store's URL: {reason}"))
        .hint("Write postgres://USER@HOST:PORT/DATABASE; docs/cluster.md has the parameters.")
}
