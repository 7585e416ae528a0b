//! What a hub's tasks share of the database: the pool, the signals, and whether it is away.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool};
use termlink_protocol::{Code, Error, Result};
use tokio::sync::watch;
use tokio_postgres::Row;
use tokio_postgres::types::ToSql;

use super::{Database, database, keeper};
use crate::store::Signals;

const CONNECTIONS: usize = 8;
/// The longest that any read or tidying may take.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Shared {
    pub(super) database: Database,
    pub(super) pool: Pool,
    pub(super) signals: Signals,
    /// Tells this hub's notifications from the others'.
    pub(super) name: String,
    /// Tells the database from any other that answers at its address.
    pub(super) id: OnceLock<String>,
    /// The highest commit that signals were raised for.
    pub(super) seen: AtomicI64,
    /// Why the database cannot be used now.
    pub(super) outage: watch::Sender<Option<Error>>,
}

/// What puts a hub out of touch with its database.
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
        Self::new(database::cause(&error))
    }
}

/// A connection from the pool.
pub(super) struct Reader(pub(super) Object);

impl Reader {
    pub(super) async fn rows(
        &self,
        sql: &str,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> Result<Vec<Row>, Failure> {
        Ok(self
            .0
            .query(&self.0.prepare_cached(sql).await?, parameters)
            .await?)
    }
}

impl Shared {
    pub(super) fn new(database: Database) -> Result<Self> {
        let settings = database.clone();
        let prepare = Hook::async_fn(move |client, _| {
            let database = settings.clone();
            Box::pin(async move { database.prepare(client).await.map_err(HookError::Backend) })
        });
        let manager = Manager::new(database.config.clone(), database.tls.clone());
        let pool = Pool::builder(manager)
            .max_size(CONNECTIONS)
            .post_create(prepare)
            .build();
        Ok(Self {
            pool: pool.map_err(|error| database.failed(&error))?,
            database,
            signals: Signals::default(),
            name: format!("{:016x}", rand::random::<u64>()),
            id: OnceLock::new(),
            seen: AtomicI64::new(0),
            outage: watch::Sender::new(None),
        })
    }

    pub(super) async fn with<T, F>(&self, work: impl FnOnce(Reader) -> F) -> Result<T>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let done = keeper::within(PATIENCE, async {
            loop {
                match self.pool.get().await {
                    Ok(connection) => return work(Reader(connection)).await,
                    // The server may have no room for another, so one of those that are open must do.
                    Err(_) if self.pool.status().size > 0 => {
                        tokio::time::sleep(Duration::from_millis(20)).await
                    }
                    Err(error) => return Err(Failure::new(database::cause(&error))),
                }
            }
        });
        match tokio::select! { biased; failure = self.failure() => Err(failure), done = done => done }
        {
            Ok(result) => Ok(result),
            Err(Failure(damage)) if damage.code == Code::Malformed => Err(Error {
                code: Code::Damaged,
                ..damage
            }),
            Err(failure) => {
                if self.outage.borrow().is_none() {
                    self.fail(failure);
                }
                Err(self.away())
            }
        }
    }

    /// Returns once there is an outage.
    pub(super) async fn failure(&self) -> Failure {
        let _ = self.outage.subscribe().wait_for(Option::is_some).await;
        Failure(
            self.outage
                .borrow()
                .clone()
                .unwrap_or_else(|| Failure::new("it was away").0),
        )
    }

    pub(super) fn fail(&self, Failure(error): Failure) {
        if self.outage.send_replace(Some(error.clone())).as_ref() != Some(&error) {
            tracing::warn!("the hub is unready until its database is back: {error}");
            self.signals.raise_all();
        }
    }

    /// What clients are told. The cause is for the operator alone.
    pub(super) fn away(&self) -> Error {
        Code::HubUnreachable
            .error("the hub cannot use its database")
            .hint("Try again later. The hub recovers by itself, and its log has the cause.")
    }

    pub(super) fn saw(&self, commit: i64) {
        self.seen.fetch_max(commit, Ordering::Relaxed);
    }

    pub(super) fn hear(&self, notice: &str) {
        let mut words = notice.split(' ');
        if let (Some(sender), Some(Ok(commit))) = (words.next(), words.next().map(str::parse))
            && sender != self.name
        {
            self.saw(commit);
            self.signals.raise(words);
        }
    }
}
