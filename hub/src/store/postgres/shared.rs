//! What the tasks of one hub share: the pool of connections, the signals, and the current outage.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool};
use termlink_protocol::{Code, Error, Result};
use tokio::sync::watch;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::database::describe_error;
use super::{Database, unavailable};
use crate::store::Signals;

const POOL_SIZE: usize = 8;
/// The longest that a read or a cleanup may take.
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
/// The pause before asking the pool again, after the server has refused another connection.
const POOL_RETRY_DELAY: Duration = Duration::from_millis(20);

pub(super) struct Shared {
    pub(super) database: Database,
    pub(super) pool: Pool,
    pub(super) signals: Signals,
    /// A random name that tells this hub's notifications from those of other hubs.
    pub(super) hub_name: String,
    /// The id that the database had at first. It tells it from any other at the same address.
    pub(super) database_id: OnceLock<String>,
    /// The number of the latest commit for which signals were raised.
    latest_commit: AtomicI64,
    /// Why the database cannot be used now, if it cannot.
    outage: watch::Sender<Option<Error>>,
}

impl Shared {
    pub(super) fn new(database: Database) -> Result<Self> {
        Ok(Self {
            pool: new_pool(&database)?,
            database,
            signals: Signals::default(),
            hub_name: format!("{:016x}", rand::random::<u64>()),
            database_id: OnceLock::new(),
            latest_commit: AtomicI64::new(0),
            outage: watch::Sender::new(None),
        })
    }

    /// Runs `work` on a connection from the pool. An outage ends it, and its failure starts one.
    pub(super) async fn with_connection<T, F>(
        &self,
        work: impl FnOnce(PooledConnection) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let run = with_timeout(QUERY_TIMEOUT, async {
            let connection = self.pooled_connection().await?;
            work(connection).await
        });
        let outcome = tokio::select! {
            biased;
            failure = self.wait_for_outage() => Err(failure),
            outcome = run => outcome,
        };

        match outcome {
            Ok(result) => Ok(result),
            // A row that cannot be decoded is damage to the data, not an outage.
            Err(Failure(error)) if error.code == Code::Malformed => Err(Error {
                code: Code::Damaged,
                ..error
            }),
            Err(failure) => {
                if !self.has_outage() {
                    self.report_outage(failure);
                }
                Err(unavailable())
            }
        }
    }

    async fn pooled_connection(&self) -> Result<PooledConnection, Failure> {
        loop {
            match self.pool.get().await {
                Ok(connection) => return Ok(PooledConnection(connection)),
                // The server may have no room for another connection, so wait for an open one.
                Err(_) if self.pool.status().size > 0 => tokio::time::sleep(POOL_RETRY_DELAY).await,
                Err(error) => return Err(Failure::new(describe_error(&error))),
            }
        }
    }

    pub(super) fn has_outage(&self) -> bool {
        self.outage.borrow().is_some()
    }

    /// Returns once there is an outage.
    pub(super) async fn wait_for_outage(&self) -> Failure {
        let _ = self.outage.subscribe().wait_for(Option::is_some).await;

        match self.outage.borrow().clone() {
            Some(error) => Failure(error),
            // The outage has already ended.
            None => Failure::new("it was away"),
        }
    }

    /// Starts an outage, or gives the current one a new cause.
    pub(super) fn report_outage(&self, Failure(error): Failure) {
        let previous = self.outage.send_replace(Some(error.clone()));
        if previous.as_ref() != Some(&error) {
            tracing::warn!("the hub is unready until its database is back: {error}");
            self.signals.raise_all();
        }
    }

    /// Ends the outage. All watchers wake, since other hubs may have committed anything meanwhile.
    pub(super) fn end_outage(&self) {
        tracing::info!("the database is back");
        self.outage.send_replace(None);
        self.signals.raise_all();
    }

    pub(super) fn latest_commit(&self) -> i64 {
        self.latest_commit.load(Ordering::Relaxed)
    }

    /// Notes that commit `number` has happened, and returns whether that is news.
    pub(super) fn note_commit(&self, number: i64) -> bool {
        let previous = self.latest_commit.fetch_max(number, Ordering::Relaxed);
        previous < number
    }

    /// Raises the signals for another hub's commit. The text is `HUB_NAME COMMIT_NUMBER KEY...`.
    pub(super) fn handle_notification(&self, text: &str) {
        let mut words = text.split(' ');
        if let Some(sender) = words.next()
            && sender != self.hub_name
            && let Some(Ok(number)) = words.next().map(str::parse)
        {
            self.note_commit(number);
            self.signals.raise(words);
        }
    }
}

fn new_pool(database: &Database) -> Result<Pool> {
    let for_hook = database.clone();
    let configure = Hook::async_fn(move |client, _| {
        let database = for_hook.clone();
        Box::pin(async move { database.configure(client).await.map_err(HookError::Backend) })
    });

    let manager = Manager::new(database.config.clone(), database.tls.clone());
    Pool::builder(manager)
        .max_size(POOL_SIZE)
        .post_create(configure)
        .build()
        .map_err(|error| database.failed(&error))
}

/// A connection from the pool.
pub(super) struct PooledConnection(pub(super) Object);

impl PooledConnection {
    /// Runs `sql`, which is prepared only once for each connection.
    pub(super) async fn query(
        &self,
        sql: &str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Failure> {
        let statement = self.0.prepare_cached(sql).await?;
        Ok(self.0.query(&statement, parameters).await?)
    }
}

/// An error from the database, which starts an outage. Clients never see its text.
pub(super) struct Failure(pub(super) Error);

impl Failure {
    pub(super) fn new(cause: impl Into<String>) -> Self {
        Self(Code::HubUnreachable.error(cause))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::new(describe_error(&error))
    }
}

pub(super) async fn with_timeout<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    match tokio::time::timeout(limit, work).await {
        Ok(outcome) => outcome,
        Err(_) => Err(Failure::new(
            "it does not answer; if it has a synchronous standby, check that too",
        )),
    }
}
