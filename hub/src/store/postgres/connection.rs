//! One session in the database, with the settings that the store depends on.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use termlink_protocol::{Code, Result};
use tokio_postgres::error::{DbError, Severity};
use tokio_postgres::{AsyncMessage, Client, SimpleQueryMessage};
use tokio_util::task::AbortOnDropHandle;

use super::Database;

/// A statement never times out, because PostgreSQL would keep a canceled commit without waiting
/// for the standby. Warnings must arrive, since nothing else reports such a commit. The other
/// timeouts keep a hub that is cut off from holding the lock, waiting for it, or holding back
/// notifications.
///
/// Every query is written to follow an index in its order. Statistics that lag behind the tables
/// would have the planner read and sort a whole range instead, so those plans are turned off.
const SETTINGS: &str = "
    SET statement_timeout = 0;
    SET client_min_messages = warning;
    SET lock_timeout = '8s';
    SET tcp_user_timeout = '10s';
    SET idle_in_transaction_session_timeout = '3s';
    SET tcp_keepalives_idle = 10;
    SET default_transaction_isolation = 'read committed';
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_sort = off;
    SET jit = off";

/// How often in a row each of two connections is asked which server process it has.
const SESSION_PROBES: usize = 4;

pub(super) struct Connection {
    pub(super) client: Client,
    /// The task that drives the socket. It ends when the connection does.
    pub(super) task: AbortOnDropHandle<()>,
    standby_wait_canceled: Arc<AtomicBool>,
}

impl Connection {
    /// Logs in. `on_notification` is given the text of each notification.
    pub(super) async fn open(
        database: &Database,
        on_notification: impl Fn(&str) + Send + 'static,
    ) -> Result<Self> {
        let (client, mut socket) = database.dial().await?;
        let standby_wait_canceled = Arc::new(AtomicBool::new(false));

        // The driver hands over a warning before it completes the statement that has caused it.
        let canceled = standby_wait_canceled.clone();
        let task = tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| socket.poll_message(context)).await {
                match message {
                    AsyncMessage::Notification(news) => on_notification(news.payload()),
                    AsyncMessage::Notice(notice) if is_canceled_standby_wait(&notice) => {
                        canceled.store(true, Ordering::SeqCst);
                    }
                    _ => {}
                }
            }
        });

        Ok(Self {
            client,
            task: AbortOnDropHandle::new(task),
            standby_wait_canceled,
        })
    }

    /// Applies the schema and the settings. Call this before any query of the tables.
    pub(super) async fn configure(&self, database: &Database) -> Result<()> {
        let sql = match &database.schema {
            Some(name) => format!(r#"SET search_path = "{name}"; {SETTINGS}"#),
            None => SETTINGS.to_owned(),
        };
        let configured = self.client.batch_execute(&sql).await;
        configured.map_err(|error| database.failed(&error))
    }

    /// Fails if a commit on this connection has succeeded without the synchronous standby.
    pub(super) fn require_replicated(&self) -> Result<()> {
        if !self.standby_wait_canceled.load(Ordering::SeqCst) {
            return Ok(());
        }
        Err(Code::HubUnreachable
            .error("a commit's wait for the synchronous standby was canceled")
            .hint("The standby may lack that commit. Bring it back before any failover."))
    }

    /// Refuses a pooler that lends a server process for only a transaction at a time.
    ///
    /// Such a pooler either gives both idle connections the same process, or moves them from one to
    /// another. The check sets nothing, so it leaves no trace for the pooler's other clients.
    pub(super) async fn require_own_session(
        &self,
        other: &Self,
        database: &Database,
    ) -> Result<()> {
        let failed = |error| database.failed(&error);
        let mut own = self.process_ids().await.map_err(failed)?;
        let mut others = other.process_ids().await.map_err(failed)?;
        own.dedup();
        others.dedup();

        if own.len() == 1 && others.len() == 1 && own != others {
            return Ok(());
        }
        Err(Code::Invalid
            .error(format!(
                "{database} is a pooler in transaction mode, such as PgBouncer, \
                 and a hub needs sessions of its own"
            ))
            .hint(
                "Connect to PostgreSQL directly, or set `pool_mode = session` for this database.",
            ))
    }

    async fn process_ids(&self) -> Result<Vec<Option<String>>, tokio_postgres::Error> {
        let mut ids = Vec::new();
        for _ in 0..SESSION_PROBES {
            // A prepared statement would fail behind the very pooler that this looks for.
            for message in self.client.simple_query("SELECT pg_backend_pid()").await? {
                if let SimpleQueryMessage::Row(row) = message {
                    ids.push(row.get(0).map(str::to_owned));
                }
            }
        }
        Ok(ids)
    }
}

/// The warning has no code of its own and its text is translated, so it is known by its source.
fn is_canceled_standby_wait(notice: &DbError) -> bool {
    notice.parsed_severity() == Some(Severity::Warning)
        && notice
            .file()
            .is_some_and(|file| file.ends_with("syncrep.c"))
}
