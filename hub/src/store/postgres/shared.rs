//! What the tasks of one hub share: the pool of connections, the signals, and the current outage.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};

use termlink_protocol::{Error, Result};
use tokio::sync::watch;
use tokio_postgres::Row;

use super::Database;
use super::cleanup::RaisedFloors;
use super::failure::{Failure, query_failed, unavailable};
use super::pool::{Parameters, Pool, QueryError};
use crate::store::Signals;

pub(super) struct Shared {
    pub(super) database: Database,
    pub(super) pool: Pool,
    pub(super) signals: Signals,
    pub(super) raised_floors: RaisedFloors,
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
            pool: Pool::new(&database)?,
            database,
            signals: Signals::default(),
            raised_floors: RaisedFloors::default(),
            hub_name: format!("{:016x}", rand::random::<u64>()),
            database_id: OnceLock::new(),
            latest_commit: AtomicI64::new(0),
            outage: watch::Sender::new(None),
        })
    }

    /// Runs `sql` on a connection from the pool. It must be safe to run twice.
    ///
    /// An outage ends the query. An error in the query fails nothing else.
    pub(super) async fn query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>> {
        let mut outcome = self.query_once(sql, parameters).await;
        if let Err(QueryError::Disconnected(_)) = outcome {
            // Whatever has ended this connection has probably ended the idle ones too.
            self.pool.close_idle_connections();
            outcome = self.query_once(sql, parameters).await;
        }

        match outcome {
            Ok(rows) => Ok(rows),
            Err(QueryError::Failed(cause)) => Err(query_failed(&cause)),
            Err(QueryError::Disconnected(cause)) => {
                tracing::warn!("a query has lost its connection to the database twice: {cause}");
                Err(unavailable())
            }
            Err(QueryError::Outage(failure)) => {
                if !self.has_outage() {
                    self.report_outage(failure);
                }
                Err(unavailable())
            }
        }
    }

    async fn query_once(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, QueryError> {
        tokio::select! {
            biased;
            failure = self.wait_for_outage() => Err(QueryError::Outage(failure)),
            outcome = self.pool.query(sql, parameters) => outcome,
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
        self.note_unknown_changes();
    }

    /// Notes that a commit of any hub has changed `keys`.
    pub(super) fn note_changes<'a>(&self, keys: impl Iterator<Item = &'a str> + Clone) {
        self.raised_floors.note(keys.clone());
        self.signals.raise(keys);
    }

    /// Notes that any key may have changed.
    pub(super) fn note_unknown_changes(&self) {
        self.raised_floors.forget();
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
            self.note_changes(words);
        }
    }
}
