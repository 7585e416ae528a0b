//! The store that several hubs share: tables in PostgreSQL.
//!
//! Commits go to the `supervisor` task, which hands them to the `writer` in groups and reconnects
//! after a failure. Reads use the pool of connections in `shared`.

mod cleanup;
mod database;
mod import;
mod rows;
mod schema;
mod shared;
mod supervisor;
mod writer;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use termlink_protocol::limits::{BATCH_MESSAGES, PAGE_BYTES};
use termlink_protocol::{Code, Error, Millis, Record, Result, Topic};
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::TaskTracker;

pub use self::database::Database;
pub(crate) use self::import::Import;
pub(crate) use self::rows::Rows;
use self::rows::{key_and_value, to_bigint};
use self::shared::{Failure, PooledConnection, Shared};
use self::supervisor::{Connections, QueuedCommit};
use super::{Commit, Outcome, Scan, Store, Watch};
use crate::util::lock;

/// The most look-ups that share one query.
const GETS_PER_QUERY: usize = 1024;

/// A store in PostgreSQL, which any number of hubs may use at once.
pub struct Postgres {
    shared: Arc<Shared>,
    /// The supervisor's queue. This is `None` once the store is closed.
    commits: Mutex<Option<mpsc::UnboundedSender<QueuedCommit>>>,
    gets: mpsc::UnboundedSender<QueuedGet>,
    supervisor: TaskTracker,
}

impl Postgres {
    /// Connects, and makes or updates the tables. It refuses a newer schema, and a server whose
    /// commits are not durable.
    pub async fn open(database: Database) -> Result<Self> {
        let shared = Arc::new(Shared::new(database)?);
        let connections = Connections::open(&shared)
            .await
            .map_err(|Failure(error)| error)?;

        let (commits, commit_queue) = mpsc::unbounded_channel();
        let supervisor = TaskTracker::new();
        supervisor.spawn(supervisor::run(shared.clone(), connections, commit_queue));

        let (gets, get_queue) = mpsc::unbounded_channel();
        tokio::spawn(answer_gets(shared.clone(), get_queue));

        Ok(Self {
            shared,
            commits: Mutex::new(Some(commits)),
            gets,
            supervisor,
        })
    }

    /// Runs `work` on a pooled connection, in a task of its own. A client that stalls its request
    /// then cannot hold the connection.
    async fn with_connection<T, F>(
        &self,
        work: impl FnOnce(PooledConnection) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Failure>> + Send,
    {
        let shared = self.shared.clone();
        let task = tokio::spawn(async move { shared.with_connection(work).await });
        task.await.unwrap_or_else(|_| Err(unavailable()))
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
        self.with_connection(move |connection| read_page(connection, topic, offsets))
            .await
    }

    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()> {
        let topic = topic.clone();
        self.with_connection(move |connection| cleanup::erase(connection, topic, offset))
            .await
    }

    async fn reclaim(&self, _thorough: bool, now: Millis) -> Result<()> {
        loop {
            let reclaim_some = move |connection| cleanup::reclaim_some(connection, now);
            let reclaimed = self.with_connection(reclaim_some).await?;
            if reclaimed == 0 {
                return Ok(());
            }
        }
    }

    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()> {
        let name = name.to_owned();
        self.with_connection(|connection| async move {
            connection.query(PUT_BLOB, &[&name, &&content[..]]).await?;
            Ok(())
        })
        .await
    }

    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>> {
        let name = name.to_owned();
        self.with_connection(|connection| async move {
            let rows = connection.query(GET_BLOB, &[&name]).await?;
            Ok(rows.first().map(|row| row.get::<_, Vec<u8>>(0).into()))
        })
        .await
    }

    async fn delete_blob(&self, name: &str) -> Result<()> {
        let name = name.to_owned();
        self.with_connection(|connection| async move {
            connection.query(DELETE_BLOB, &[&name]).await?;
            Ok(())
        })
        .await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        // PostgreSQL's text cannot hold a zero byte, so no stored key has one.
        if key.contains('\0') {
            return Ok(None);
        }

        let (reply, answer) = oneshot::channel();
        let _ = self.gets.send(QueuedGet {
            key: key.to_owned(),
            reply,
        });
        answer.await.unwrap_or_else(|_| Err(unavailable()))
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>> {
        let order = if scan.reverse { "DESC" } else { "ASC" };
        let sql = format!(
            "SELECT key, value FROM termlink_values WHERE key >= $1 AND key < $2 \
             ORDER BY key {order} LIMIT $3"
        );
        let limit = to_bigint(scan.limit as u64);

        self.with_connection(move |connection| async move {
            let Range { start, end } = &scan.keys;
            let rows = connection.query(&sql, &[start, end, &limit]).await?;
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
        self.with_connection(|connection| async move {
            let rows = connection.query(TOTAL_SIZE, &[]).await?;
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

async fn read_page(
    connection: PooledConnection,
    topic: Topic,
    offsets: Range<u64>,
) -> Result<Vec<Record>, Failure> {
    let start = to_bigint(offsets.start);
    let end = to_bigint(offsets.end);
    // A record that starts before `end` ends within one batch of it. This bounds the index scan.
    let last_before = to_bigint(offsets.end.saturating_add(BATCH_MESSAGES as u64));
    let max_bytes = to_bigint(PAGE_BYTES as u64);
    let page = connection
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

struct QueuedGet {
    key: String,
    reply: oneshot::Sender<Result<Option<Bytes>>>,
}

/// Answers the look-ups that wait together with one query.
///
/// The query starts after the last of them was asked, so none gets a stale value.
async fn answer_gets(shared: Arc<Shared>, mut queue: mpsc::UnboundedReceiver<QueuedGet>) {
    let mut waiting = Vec::new();
    while queue.recv_many(&mut waiting, GETS_PER_QUERY).await > 0 {
        let mut keys: Vec<_> = waiting.iter().map(|get| get.key.as_str()).collect();
        keys.sort_unstable();
        keys.dedup();

        let found: Result<HashMap<_, _>> = shared
            .with_connection(|connection| async move {
                let rows = connection.query(GET_VALUES, &[&keys]).await?;
                Ok(rows.iter().map(key_and_value).collect())
            })
            .await;

        for get in waiting.drain(..) {
            let answer = match &found {
                Ok(values) => Ok(values.get(&get.key).cloned()),
                Err(error) => Err(error.clone()),
            };
            let _ = get.reply.send(answer);
        }
    }
}

/// The error that clients get during an outage. The cause goes only to the operator's log.
fn unavailable() -> Error {
    Code::HubUnreachable
        .error("the hub cannot use its database")
        .hint("Try again later. The hub recovers by itself, and its log has the cause.")
}

const GET_VALUES: &str = "SELECT key, value FROM termlink_values WHERE key = ANY($1)";

/// `before` counts the bytes of the earlier records, so the first record is returned however large it is.
const READ_PAGE: &str = "
    SELECT record FROM (
        SELECT record, sum(length(record)) OVER (ORDER BY last) - length(record) AS before FROM (
            SELECT record, last FROM termlink_records
            WHERE topic = $1 AND last >= $2 AND last < $3 AND first < $4 ORDER BY last LIMIT 1024
        ) AS some_records
    ) AS page WHERE before < $5 ORDER BY before";

const PUT_BLOB: &str = "
    INSERT INTO termlink_blobs VALUES ($1, $2)
    ON CONFLICT (name) DO UPDATE SET content = excluded.content";
const GET_BLOB: &str = "SELECT content FROM termlink_blobs WHERE name = $1";
const DELETE_BLOB: &str = "DELETE FROM termlink_blobs WHERE name = $1";

const TOTAL_SIZE: &str = "
    SELECT sum(pg_total_relation_size('termlink_' || name))::bigint
    FROM unnest('{values,records,traces,blobs}'::text[]) AS name";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::suite;

    #[tokio::test]
    #[ignore = "needs PostgreSQL, at the URL in TERMLINK_TEST_STORE"]
    async fn it_passes_the_store_suite() {
        let server = std::env::var("TERMLINK_TEST_STORE").unwrap();
        let url = format!("{server}?schema=suite_{}", rand::random::<u32>());
        let database = Database::new(&url, None).unwrap();

        let store = Postgres::open(database).await.unwrap();
        suite::check(&store).await;
    }
}
