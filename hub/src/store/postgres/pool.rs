//! The connections for everything but commits: reads, attachments and cleanup.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, RecycleError, RecycleResult};
use termlink_protocol::{Error, Result};
use tokio::time::{sleep, timeout};
use tokio_postgres::error::Severity;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, Statement};

use super::Database;
use super::connection::Connection;
use super::failure::{Failure, describe_error, with_timeout};
use crate::util::lock;

pub(super) const POOL_SIZE: usize = 8;
/// The longest that one query may take.
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
/// The longest that a server may take over a new connection's settings.
const SETUP_TIMEOUT: Duration = Duration::from_secs(10);
/// The pause before asking the pool again, after the server has refused another connection.
const RETRY_DELAY: Duration = Duration::from_millis(20);

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

pub(super) struct Pool(managed::Pool<Manager>);

/// Why a query has failed.
pub(super) enum QueryError {
    /// Only this query has failed.
    Failed(String),
    /// Its connection has ended, and another one may work.
    Disconnected(String),
    /// The database cannot be used at all.
    Outage(Failure),
}

impl Pool {
    pub(super) fn new(database: &Database) -> Result<Self> {
        let manager = Manager {
            database: database.clone(),
            writer_session: Mutex::default(),
        };
        let pool = managed::Pool::builder(manager).max_size(POOL_SIZE).build();
        pool.map(Self).map_err(|error| database.failed(&error))
    }

    /// From now on, connects only to the server that has the session of `writer`.
    ///
    /// Any other server, or this one after a restart, can show commits that the standby lacks.
    pub(super) async fn follow(&self, writer: &Client) -> Result<(), Failure> {
        let row = writer.query_one(OWN_SESSION, &[]).await?;
        *lock(&self.0.manager().writer_session) = row.get(0);
        self.close_idle_connections();
        Ok(())
    }

    pub(super) fn close_idle_connections(&self) {
        self.0.retain(|_, _| false);
    }

    /// Runs `sql` as a transaction of its own.
    pub(super) async fn query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, QueryError> {
        let mut pooled = self.connection().await.map_err(QueryError::Outage)?;

        pooled.is_reusable = false;
        let Ok(outcome) = timeout(QUERY_TIMEOUT, pooled.query(sql, parameters)).await else {
            return Err(QueryError::Failed("it has timed out".to_owned()));
        };
        if let Err(error) = pooled.connection.require_replicated() {
            return Err(QueryError::Outage(error.into()));
        }

        match outcome {
            Err(error) if has_ended_the_session(&error) => {
                Err(QueryError::Disconnected(describe_error(&error)))
            }
            outcome => {
                pooled.is_reusable = true;
                outcome.map_err(|error| QueryError::Failed(describe_error(&error)))
            }
        }
    }

    async fn connection(&self) -> Result<Object<Manager>, Failure> {
        loop {
            match self.0.get().await {
                Ok(connection) => return Ok(connection),
                // The server may have no room for another connection, so wait for an open one.
                Err(_) if self.0.status().size > 0 => sleep(RETRY_DELAY).await,
                Err(error) => return Err(Failure::new(describe_error(&error))),
            }
        }
    }
}

/// Only an error of the severity `ERROR` leaves the session as it was.
fn has_ended_the_session(error: &tokio_postgres::Error) -> bool {
    let severity = error
        .as_db_error()
        .and_then(|error| error.parsed_severity());
    severity != Some(Severity::Error)
}

struct PooledConnection {
    connection: Connection,
    statements: HashMap<&'static str, Statement>,
    /// This is false while a query runs, so that no one waits behind a query that was given up.
    is_reusable: bool,
}

impl PooledConnection {
    /// Runs `sql`, which is prepared only once for each connection.
    async fn query(
        &mut self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let client = &self.connection.client;
        if !self.statements.contains_key(sql) {
            self.statements.insert(sql, client.prepare(sql).await?);
        }
        client.query(&self.statements[sql], parameters).await
    }
}

struct Manager {
    database: Database,
    /// The process id and the starting time of the writer's session.
    writer_session: Mutex<String>,
}

impl Manager {
    async fn set_up(&self, connection: &Connection) -> Result<(), Failure> {
        connection.configure(&self.database).await?;

        let session = lock(&self.writer_session).clone();
        let found = connection.client.query(FIND_SESSION, &[&session]).await?;
        if found.is_empty() {
            return Err(Failure::new("the connection for commits has ended"));
        }
        Ok(())
    }
}

impl managed::Manager for Manager {
    type Type = PooledConnection;
    type Error = Error;

    async fn create(&self) -> Result<PooledConnection> {
        let connection = Connection::open(&self.database, |_| {}).await?;
        with_timeout(SETUP_TIMEOUT, self.set_up(&connection))
            .await
            .map_err(|Failure(error)| error)?;

        Ok(PooledConnection {
            connection,
            statements: HashMap::new(),
            is_reusable: true,
        })
    }

    async fn recycle(&self, pooled: &mut PooledConnection, _: &Metrics) -> RecycleResult<Error> {
        if !pooled.is_reusable || pooled.connection.client.is_closed() {
            return Err(RecycleError::message("the connection is closed or busy"));
        }
        Ok(())
    }
}

const OWN_SESSION: &str = "
    SELECT concat(pid, ' ', extract(epoch FROM backend_start))
    FROM pg_stat_get_activity(pg_backend_pid())";

const FIND_SESSION: &str = "
    SELECT pid FROM pg_stat_get_activity(NULL)
    WHERE concat(pid, ' ', extract(epoch FROM backend_start)) = $1";
