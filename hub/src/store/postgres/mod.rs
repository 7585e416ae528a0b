//! The store that several hubs share: tables in PostgreSQL.
//!
//! Commits go to the `supervisor` task, which hands them to the `writer` in groups and reconnects
//! after a failure. Everything else uses the connections in `pool`.

mod backfill;
mod cleanup;
mod connection;
mod database;
mod failure;
mod import;
mod lookups;
mod pool;
mod rows;
mod schema;
mod shared;
mod supervisor;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use termlink_protocol::limits::{BATCH_MESSAGES, PAGE_BYTES};
use termlink_protocol::{Millis, Record, Result, Topic};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::task::TaskTracker;

use self::connection::Connection;
pub use self::database::Database;
use self::failure::{Failure, unavailable};
pub(crate) use self::import::Import;
use self::lookups::Lookups;
use self::pool::POOL_SIZE;
pub(crate) use self::rows::Rows;
use self::rows::{key_and_value, to_bigint};
use self::shared::Shared;
use self::supervisor::{Connections, QueuedCommit};
use super::{Commit, Outcome, Reclaim, Scan, Store, Watch};
use crate::util::lock;

/// A store in PostgreSQL, which any number of hubs may use at once.
pub struct Postgres {
    shared: Arc<Shared>,
    /// The supervisor's queue. This is `None` once the store is closed.
    commits: Mutex<Option<mpsc::UnboundedSender<QueuedCommit>>>,
    lookups: Lookups,
    /// The turns at the pool. One connection is left over, so that look-ups never wait for one.
    turns: Arc<Semaphore>,
    supervisor: TaskTracker,
}

impl Postgres {
    /// Connects, and makes or updates the tables. It refuses a newer schema, a server whose commits
    /// are not durable, and a pooler in transaction mode.
    pub async fn open(database: Database) -> Result<Self> {
        let shared = Arc::new(Shared::new(database)?);
        let connections = Connections::open(&shared)
            .await
            .map_err(|Failure(error)| error)?;

        let (commits, commit_queue) = mpsc::unbounded_channel();
        let supervisor = TaskTracker::new();
        supervisor.spawn(supervisor::run(shared.clone(), connections, commit_queue));

        Ok(Self {
            lookups: Lookups::start(shared.clone()),
            shared,
            commits: Mutex::new(Some(commits)),
            turns: Arc::new(Semaphore::new(POOL_SIZE - 1)),
            supervisor,
        })
    }

    /// Runs `work` in a task of its own, so that a client which stalls its request cannot hold a
    /// connection. Work whose caller has gone before its turn is dropped.
    async fn spawn<T, F>(&self, work: impl FnOnce(Arc<Shared>) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let work = work(self.shared.clone());
        let turns = self.turns.clone();
        let (mut reply, answer) = oneshot::channel();

        tokio::spawn(async move {
            let _turn = tokio::select! {
                turn = turns.acquire() => turn,
                () = reply.closed() => return,
            };
            let _ = reply.send(work.await);
        });
        answer.await.unwrap_or_else(|_| Err(unavailable()))
    }
}

#[async_trait]
impl Store for Postgres {
    fn commit(&self, commit: Commit) -> BoxFuture<'static, Result<Outcome>> {
        let (reply, answer) = oneshot::channel();
        if let Some(queue) = &*lock(&self.commits) {
            let _ = queue.send(QueuedCommit { commit, reply });
        }
        Box::pin(async move { answer.await.unwrap_or_else(|_| Err(unavailable())) })
    }

    async fn read(&self, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>> {
        let topic = topic.clone();
        self.spawn(|shared| async move { read_page(&shared, &topic, offsets).await })
            .await
    }

    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()> {
        let topic = topic.clone();
        self.spawn(|shared| async move { cleanup::erase(&shared, &topic, offset).await })
            .await
    }

    async fn purge(&self, _prefixes: &[String]) -> Result<()> {
        // Earlier values are dead rows. If this fails, the cause is logged and autovacuum gets them.
        let _ = self
            .spawn(|shared| async move { shared.query(VACUUM_VALUES, &[]).await })
            .await;
        Ok(())
    }

    async fn reclaim(&self, _effort: Reclaim, now: Millis) -> Result<()> {
        self.spawn(|shared| async move { cleanup::reclaim(&shared, now).await })
            .await
    }

    async fn lock_for_migration(&self) -> Result<Box<dyn Send>> {
        // The lock lasts as long as this connection, so a hub that crashes lets go of it.
        let database = &self.shared.database;
        let connection = Connection::open(database, |_| {}).await?;
        connection.configure(database).await?;

        let locked = connection.client.batch_execute(LOCK_FOR_MIGRATION).await;
        locked.map_err(|error| database.failed(&error))?;
        Ok(Box::new(connection))
    }

    async fn complete_log(&self) -> Result<()> {
        backfill::complete_log(&self.shared).await
    }

    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()> {
        let name = name.to_owned();
        self.spawn(|shared| async move {
            shared.query(PUT_BLOB, &[&name, &&content[..]]).await?;
            Ok(())
        })
        .await
    }

    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>> {
        let name = name.to_owned();
        self.spawn(|shared| async move {
            let rows = shared.query(GET_BLOB, &[&name]).await?;
            Ok(rows.first().map(|row| row.get::<_, Vec<u8>>(0).into()))
        })
        .await
    }

    async fn delete_blob(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.spawn(|shared| async move {
            shared.query(DELETE_BLOB, &[&name]).await?;
            Ok(())
        })
        .await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        // PostgreSQL's text cannot hold a zero byte, so no stored key has one.
        if key.contains('\0') {
            return Ok(None);
        }

        self.lookups.get(key).await
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>> {
        let sql = if scan.reverse { SCAN_DOWN } else { SCAN_UP };
        let limit = to_bigint(scan.limit as u64);

        self.spawn(|shared| async move {
            let Range { start, end } = &scan.keys;
            let rows = shared.query(sql, &[start, end, &limit]).await?;
            Ok(rows.iter().map(key_and_value).collect())
        })
        .await
    }

    fn watch(&self, keys: &[&str]) -> Watch {
        self.shared.signals.watch(keys)
    }

    fn writable(&self) -> Result<()> {
        if self.shared.has_outage() {
            return Err(unavailable());
        }
        Ok(())
    }

    async fn size(&self) -> Result<u64> {
        self.spawn(|shared| async move {
            let rows = shared.query(TOTAL_SIZE, &[]).await?;
            Ok(rows.first().map_or(0, |row| row.get::<_, i64>(0) as u64))
        })
        .await
    }

    async fn close(&self) {
        // Dropping the sender ends the supervisor, once it has worked off its queue.
        lock(&self.commits).take();
        self.supervisor.close();
        self.supervisor.wait().await;
    }
}

async fn read_page(shared: &Shared, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>> {
    let start = to_bigint(offsets.start);
    let end = to_bigint(offsets.end);
    // A record that starts before `end` ends within one batch of it. This bounds the index scan.
    let last_before = to_bigint(offsets.end.saturating_add(BATCH_MESSAGES as u64));
    let max_bytes = to_bigint(PAGE_BYTES as u64);
    let page = shared
        .query(
            READ_PAGE,
            &[&topic.as_str(), &start, &last_before, &end, &max_bytes],
        )
        .await?;

    let mut records = Vec::new();
    let mut next = offsets.start;
    for row in page {
        let record = rows::decode(row.get(0))?;
        // A page ends where records are missing.
        if record.offset > next {
            break;
        }
        next = record.offsets().end;
        records.push(record);
    }
    Ok(records)
}

const SCAN_UP: &str = "
    SELECT key, value FROM termlink_values WHERE key >= $1 AND key < $2 ORDER BY key LIMIT $3";
const SCAN_DOWN: &str = "
    SELECT key, value FROM termlink_values WHERE key >= $1 AND key < $2 ORDER BY key DESC LIMIT $3";

/// `before` counts the bytes of the earlier records, so the first record is returned however large it is.
const READ_PAGE: &str = "
    SELECT record FROM (
        SELECT record, last, sum(length(record)) OVER (ORDER BY last) - length(record) AS before FROM (
            SELECT record, last FROM termlink_records
            WHERE topic = $1 AND last >= $2 AND last < $3 AND first < $4 ORDER BY last LIMIT 1024
        ) AS some_records
    ) AS page WHERE before < $5 ORDER BY last";

const PUT_BLOB: &str = "
    INSERT INTO termlink_blobs VALUES ($1, $2)
    ON CONFLICT (name) DO UPDATE SET content = excluded.content";
const GET_BLOB: &str = "SELECT content FROM termlink_blobs WHERE name = $1";
const DELETE_BLOB: &str = "DELETE FROM termlink_blobs WHERE name = $1";

/// Another hub's migration may take long. The table's id tells the schemas of one database apart.
const LOCK_FOR_MIGRATION: &str = "
    SET lock_timeout = 0;
    SELECT pg_advisory_lock(hashtext('termlink migration'), 'termlink_values'::regclass::oid::int)";

/// Truncating the table would lock out all commits for a moment.
const VACUUM_VALUES: &str = "VACUUM (SKIP_LOCKED, TRUNCATE false) termlink_values";

const TOTAL_SIZE: &str = "
    SELECT sum(pg_total_relation_size('termlink_' || name))::bigint
    FROM unnest('{values,records,traces,blobs}'::text[]) AS name";
