//! Finds a server that takes writes. Each address has a time limit of its own.

use std::net::IpAddr;
use std::sync::atomic::Ordering;
use std::time::Duration;

use rand::seq::SliceRandom;
use termlink_protocol::Result;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_postgres::Config;
use tokio_postgres::config::{LoadBalanceHosts, SslMode};
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Database;
use super::server::Server;
use crate::store::postgres::failure::describe_error;

/// How long an address has to accept a TCP connection, unless `connect_timeout` is set.
const ACCEPT_TIMEOUT: Duration = Duration::from_secs(2);
/// How long an address has until the hub is logged in, unless `connect_timeout` is set.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(5);

type TlsStream = <MakeRustlsConnect as MakeTlsConnect<tokio_postgres::Socket>>::Stream;
/// The driver's two halves of a connection: one takes queries, and the other must be polled.
type Halves = (
    tokio_postgres::Client,
    tokio_postgres::Connection<tokio_postgres::Socket, TlsStream>,
);

impl Database {
    /// Logs in at the first server that takes writes. The error says why each one failed.
    pub(in crate::store::postgres) async fn dial(&self) -> Result<Halves> {
        let mut causes = Vec::new();
        for position in self.order_of_servers() {
            let server = &self.servers[position];
            match self.dial_server(server).await {
                Ok(halves) => {
                    self.preferred.store(position, Ordering::Relaxed);
                    return Ok(halves);
                }
                Err(cause) if self.servers.len() == 1 => causes.push(cause),
                Err(cause) => causes.push(format!("{server}: {cause}")),
            }
        }

        // The same causes in another order would be logged as a new failure.
        causes.sort();
        Err(self.failed(&std::io::Error::other(causes.join("; "))))
    }

    fn order_of_servers(&self) -> Vec<usize> {
        let mut positions: Vec<_> = (0..self.servers.len()).collect();
        positions.rotate_left(self.preferred.load(Ordering::Relaxed));

        if self.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
            positions[1..].shuffle(&mut rand::rng());
        }
        positions
    }

    async fn dial_server(&self, server: &Server) -> Result<Halves, String> {
        let mut config = self.config.clone();
        config.host(&server.host).port(server.port);
        if let Some(password) = &server.password {
            config.password(password);
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(ACCEPT_TIMEOUT);
        }

        if server.is_socket() {
            return self.log_in(config.ssl_mode(SslMode::Disable)).await;
        }
        config.ssl_mode(self.tls.mode);

        let mut causes = Vec::new();
        for address in self.addresses_of(server).await? {
            match self.log_in(config.clone().hostaddr(address)).await {
                Ok(halves) => return Ok(halves),
                Err(cause) => causes.push(cause),
            }
        }
        causes.dedup();
        Err(causes.join(", "))
    }

    async fn addresses_of(&self, server: &Server) -> Result<Vec<IpAddr>, String> {
        if let Some(address) = server.address {
            return Ok(vec![address]);
        }

        let found = lookup_host((server.host.as_str(), server.port));
        let addresses = self.in_time(found).await?;
        Ok(addresses.map(|address| address.ip()).collect())
    }

    async fn log_in(&self, config: &Config) -> Result<Halves, String> {
        self.in_time(config.connect(self.tls.connector.clone()))
            .await
    }

    /// The driver's own limit ends once TCP is connected, which a server that hangs still allows.
    async fn in_time<T, E: std::error::Error>(
        &self,
        step: impl Future<Output = Result<T, E>>,
    ) -> Result<T, String> {
        let limit = *self.config.get_connect_timeout().unwrap_or(&LOGIN_TIMEOUT);
        match timeout(limit, step).await {
            Ok(outcome) => outcome.map_err(|error| describe_error(&error)),
            Err(_) => Err(format!("no answer within {} s", limit.as_secs())),
        }
    }
}
