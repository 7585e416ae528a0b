//! Splits a URL into libpq's parameters, and fills the gaps from libpq's environment variables.
//!
//! No error here quotes the URL, because a typing mistake can put a password into any part of it.

use std::collections::BTreeMap;
use std::fmt::Display;

use percent_encoding::percent_decode_str;
use termlink_protocol::{Code, Error, Result};

/// Looks up an environment variable.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// The parameters of a connection, by libpq's keywords.
#[derive(Default)]
pub(super) struct Parameters {
    values: BTreeMap<&'static str, String>,
    /// The password is kept apart, because it need not be UTF-8.
    pub(super) password: Option<Vec<u8>>,
}

impl Parameters {
    /// Reads `postgres://[USER[:PASSWORD]@][HOST[:PORT],…][/NAME][?KEYWORD=VALUE&…]`.
    pub(super) fn parse(url: &str) -> Result<Self> {
        let rest = url
            .strip_prefix("postgres://")
            .or_else(|| url.strip_prefix("postgresql://"))
            .ok_or_else(|| invalid_url("it does not start with postgres://"))?;
        let (base, query) = split_off_query(rest);
        let (credentials, location) = base.split_once('@').unwrap_or(("", base));
        if location.contains('@') {
            return Err(invalid_url("it has a second @; in a password, write %40"));
        }

        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (addresses, name) = location.split_once('/').unwrap_or((location, ""));
        let (hosts, ports) = split_addresses(addresses)?;

        let mut parameters = Self::default();
        for (keyword, value) in [
            ("user", user),
            ("password", password),
            ("host", &hosts),
            ("port", &ports),
            ("dbname", name),
        ] {
            if !value.is_empty() {
                parameters.set(keyword, value)?;
            }
        }
        parameters.read_query(query)?;
        Ok(parameters)
    }

    /// Takes from the environment each parameter that the URL does not have, except the password.
    pub(super) fn fill_from(&mut self, environment: Environment<'_>) {
        for (keyword, variable) in KEYWORDS {
            if let Some(value) = variable.and_then(environment) {
                self.values.entry(keyword).or_insert(value);
            }
        }
    }

    /// A parameter's value. An empty one stands for the default, as in libpq.
    pub(super) fn get(&self, keyword: &str) -> Option<&str> {
        let value = self.values.get(keyword)?;
        Some(value.as_str()).filter(|value| !value.is_empty())
    }

    /// The items of a parameter that has one for each host.
    pub(super) fn list(&self, keyword: &str) -> Vec<&str> {
        match self.get(keyword) {
            Some(value) => value.split(',').collect(),
            None => Vec::new(),
        }
    }

    /// The query replaces what the rest of the URL has said.
    fn read_query(&mut self, query: &str) -> Result<()> {
        let pairs = query.split('&').filter(|pair| !pair.is_empty());
        for (position, pair) in (1..).zip(pairs) {
            if pair == "ssl=true" {
                self.set("sslmode", "require")?;
                continue;
            }

            let Some((keyword, value)) = split_parameter(pair) else {
                return Err(invalid_url(format!(
                    "its parameter number {position} is not known; in a password, write & as %26"
                )));
            };
            self.set(keyword, value)?;
        }
        Ok(())
    }

    fn set(&mut self, keyword: &'static str, encoded: &str) -> Result<()> {
        let decoded = percent_decode_str(encoded);
        if keyword == "password" {
            self.password = Some(decoded.collect());
            return Ok(());
        }

        let value = decoded
            .decode_utf8()
            .map_err(|_| invalid_url(format!("its {keyword} is not UTF-8")))?;
        // Errors show these values, and so would show a password that has slipped into one.
        if value.contains("password=") {
            return Err(invalid_url(format!(
                "its {keyword} holds a password; put ? before the first parameter, and & between them"
            )));
        }
        if keyword == "schema" {
            check_schema_name(&value)?;
        }

        self.values.insert(keyword, value.into_owned());
        Ok(())
    }
}

/// Splits at the `?` that starts the parameters. An `@` after it never ends the credentials.
fn split_off_query(text: &str) -> (&str, &str) {
    for (position, _) in text.match_indices('?') {
        let base = &text[..position];
        let query = &text[position + 1..];

        let is_in_password = base.contains(':')
            && !base.contains(['/', '@'])
            && query.contains('@')
            && split_parameter(query).is_none();
        if !is_in_password {
            return (base, query);
        }
    }
    (text, "")
}

/// Splits `KEYWORD=VALUE`, if the keyword is known.
fn split_parameter(pair: &str) -> Option<(&'static str, &str)> {
    let (name, value) = pair.split_once('=')?;
    let name = percent_decode_str(name).decode_utf8_lossy();
    let (keyword, _) = KEYWORDS.iter().find(|(keyword, _)| *keyword == name)?;
    Some((keyword, value))
}

/// Turns `a:1,[::1]:2` into the lists `a,::1` and `1,2`.
fn split_addresses(addresses: &str) -> Result<(String, String)> {
    let mut hosts = Vec::new();
    let mut ports = Vec::new();
    for address in addresses.split(',') {
        let (host, port) = split_address(address)
            .ok_or_else(|| invalid_url("an IPv6 host must be written as [ADDRESS]:PORT"))?;
        hosts.push(host);
        ports.push(port);
    }
    Ok((hosts.join(","), ports.join(",")))
}

fn split_address(address: &str) -> Option<(&str, &str)> {
    let Some(bracketed) = address.strip_prefix('[') else {
        return Some(address.split_once(':').unwrap_or((address, "")));
    };

    match bracketed.split_once(']')? {
        (host, "") => Some((host, "")),
        (host, rest) => Some((host, rest.strip_prefix(':')?)),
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

pub(super) fn invalid_url(reason: impl Display) -> Error {
    Code::Invalid
        .error(format!("cannot use the store's URL: {reason}"))
        .hint(
            "Write postgres://USER@HOST:PORT/DATABASE, and check the PG… variables; \
             docs/cluster.md has the parameters.",
        )
}

/// Each keyword that a URL may have, with the variable that stands in for it.
const KEYWORDS: [(&str, Option<&str>); 40] = [
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", None),
    ("passfile", Some("PGPASSFILE")),
    ("options", Some("PGOPTIONS")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_count", None),
    ("keepalives_retries", None),
    ("sslmode", Some("PGSSLMODE")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslsni", Some("PGSSLSNI")),
    ("schema", None),
    // The hub decides these by itself.
    ("application_name", None),
    ("fallback_application_name", None),
    ("client_encoding", None),
    ("target_session_attrs", None),
    ("tcp_user_timeout", None),
    ("sslcompression", None),
    ("ssl_min_protocol_version", None),
    ("krbsrvname", None),
    // These are known so that they can be refused by name.
    ("gssencmode", Some("PGGSSENCMODE")),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("service", None),
    ("sslcertmode", None),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslpassword", None),
    ("ssl_max_protocol_version", None),
];
