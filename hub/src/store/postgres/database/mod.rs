//! Which database to use and how to reach it, from a URL and the environment, as in libpq.

mod dial;
mod password_file;
mod server;
#[cfg(test)]
mod tests;
mod tls;
mod url;
mod verifier;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use termlink_protocol::{Code, Error, Result};
use tokio_postgres::Config;
use tokio_postgres::config::{SslMode, TargetSessionAttrs};

use self::server::Server;
use self::tls::Tls;
use self::url::{Environment, Parameters, invalid_url};
use super::failure::describe_error;

/// How long the server's machine may leave sent data unacknowledged.
const TCP_TIMEOUT: Duration = Duration::from_secs(3);

/// A PostgreSQL database, as a URL names it. It never prints its password.
#[derive(Clone)]
pub struct Database {
    servers: Vec<Server>,
    /// The position of the server that took the last connection. It is tried first.
    preferred: Arc<AtomicUsize>,
    /// The driver's settings that are the same for all servers.
    config: Config,
    tls: Tls,
    /// The schema, which is made if it is missing. `None` stands for the user's default schema.
    pub(super) schema: Option<String>,
}

impl Database {
    /// Reads `postgres://USER@HOST:PORT,HOST:PORT/NAME?…`, with libpq's usual parameters and
    /// `schema`. `password` is used if the URL has none.
    ///
    /// TLS is required and checked, unless all hosts are local or `sslmode` is `disable`.
    pub fn new(url: &str, password: Option<&str>) -> Result<Self> {
        Self::read(url, password, &|_| None)
    }

    /// Like [`new`](Self::new), but takes what the URL leaves out from where libpq does: variables
    /// such as `PGUSER` and `PGSSLMODE`, `~/.pgpass` and `~/.postgresql`.
    pub fn with_environment(url: &str, password: Option<&str>) -> Result<Self> {
        Self::read(url, password, &|name| std::env::var(name).ok())
    }

    fn read(url: &str, password: Option<&str>, environment: Environment<'_>) -> Result<Self> {
        let mut parameters = Parameters::parse(url)?;
        let url_names_a_root = parameters
            .get("sslrootcert")
            .is_some_and(|file| file != "system");
        parameters.fill_from(environment);
        refuse_unsupported(&parameters)?;

        let home = environment("HOME").map(PathBuf::from);
        let config = driver_config(&parameters)?;
        let mut servers = Server::all_in(&parameters)?;

        let mut tls = Tls::new(&parameters, &servers, home.as_deref())?;
        // A root in the URL is meant for this database. A variable may be meant for others.
        if url_names_a_root && tls.mode == SslMode::Prefer {
            tls.mode = SslMode::Require;
        }

        let fallback = password.map(str::to_owned).or(environment("PGPASSWORD"));
        let password = parameters.password.clone().or(fallback.map(Vec::from));
        for server in &mut servers {
            server.password = match &password {
                Some(password) if !password.is_empty() => Some(password.clone()),
                _ => password_from_file(&parameters, server, home.as_deref()),
            };
        }

        Ok(Self {
            servers,
            preferred: Arc::default(),
            config,
            tls,
            schema: parameters.get("schema").map(str::to_owned),
        })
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
        let servers: Vec<_> = self.servers.iter().map(Server::to_string).collect();
        let name = self.config.get_dbname().unwrap_or_default();
        write!(f, "{}/{name}", servers.join(","))?;

        if let Some(schema) = &self.schema {
            write!(f, "?schema={schema}")?;
        }
        Ok(())
    }
}

/// To ignore one of these would give less protection than the operator has asked for.
fn refuse_unsupported(parameters: &Parameters) -> Result<()> {
    for keyword in [
        "gssencmode",
        "require_auth",
        "requirepeer",
        "service",
        "sslcertmode",
        "sslcrl",
        "sslcrldir",
        "sslpassword",
        "ssl_max_protocol_version",
    ] {
        match (keyword, parameters.get(keyword)) {
            (_, None)
            | ("gssencmode", Some("disable" | "prefer"))
            | ("sslcertmode", Some("allow"))
            | ("ssl_max_protocol_version", Some("TLSv1.3")) => {}
            _ => return Err(invalid_url(format!("termlink does not support {keyword}"))),
        }
    }
    Ok(())
}

/// Has the driver check and convert the parameters that it knows.
fn driver_config(parameters: &Parameters) -> Result<Config> {
    let mut pairs = Vec::new();
    for keyword in [
        "user",
        "dbname",
        "options",
        "channel_binding",
        "connect_timeout",
        "load_balance_hosts",
        "keepalives",
        "keepalives_idle",
        "keepalives_interval",
        "keepalives_count",
        "keepalives_retries",
        "sslnegotiation",
    ] {
        if let Some(value) = parameters.get(keyword) {
            let name = match keyword {
                "keepalives_count" => "keepalives_retries",
                _ => keyword,
            };
            let escaped = value.replace('\\', r"\\").replace('\'', r"\'");
            pairs.push(format!("{name}='{escaped}'"));
        }
    }

    let mut config: Config = pairs
        .join(" ")
        .parse()
        .map_err(|error| invalid_url(describe_error(&error)))?;
    config
        .target_session_attrs(TargetSessionAttrs::ReadWrite)
        .application_name("termlink")
        .tcp_user_timeout(TCP_TIMEOUT);
    Ok(config)
}

fn password_from_file(
    parameters: &Parameters,
    server: &Server,
    home: Option<&Path>,
) -> Option<Vec<u8>> {
    let path = match parameters.get("passfile") {
        Some(path) => PathBuf::from(path),
        None => home?.join(".pgpass"),
    };
    let user = match parameters.get("user") {
        Some(user) => user.to_owned(),
        None => whoami::username().ok()?,
    };
    let database = parameters.get("dbname").unwrap_or(&user);

    password_file::look_up(&path, server, database, &user).map(Vec::from)
}
