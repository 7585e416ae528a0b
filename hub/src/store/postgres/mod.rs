//! The store that several hubs share: tables in PostgreSQL.

mod database;
mod keeper;
mod migrate;
mod rows;
mod schema;
mod shared;
mod tidying;
mod writer;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use termlink_protocol::limits::{BATCH_MESSAGES, PAGE_BYTES};
use termlink_protocol::{Error, Millis, Record, Result, Topic};
use tokio::sync::{mpsc, oneshot};
use tokio_postgres::Row;
use tokio_util::task::TaskTracker;

pub use self::database::Database;
use self::keeper::Touch;
pub use self::migrate::migrate;
use self::shared::{Failure, Reader, Shared};
use super::{Commit, Outcome, Scan, Store, Watch};
use crate::lock;

const VALUES: &str = "SELECT key, value FROM termlink_values WHERE key = ANY($1)";

/// A store in PostgreSQL, which any number of hubs may use at once.
pub struct Postgres {
    shared: Arc<Shared>,
    /// None once it is closed.
    commits: Mutex<Option<mpsc::UnboundedSender<writer::Waiting>>>,
    gets: mpsc::UnboundedSender<Get>,
    keeper: TaskTracker,
}

type Get = (String, oneshot::Sender<Result<Option<Bytes>>>);

impl Postgres {
    /// Connects, and makes or updates the tables. It refuses a newer schema, and a server whose
    /// commits are not durable.
    pub async fn open(database: Database) -> Result<Self> {
        let shared = Arc::new(Shared::new(database)?);
        let touch = Touch::new(&shared).await.map_err(|Failure(error)| error)?;
        let ((commits, to_commit), (gets, to_get)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let keeper = TaskTracker::new();
        keeper.spawn(keeper::run(shared.clone(), touch, to_commit));
        tokio::spawn(answer_gets(shared.clone(), to_get));
        Ok(Self {
            shared,
            commits: Some(commits).into(),
            gets,
            keeper,
        })
    }

    /// Runs as a task of its own, so that a client which stalls its request holds no connection.
    async fn with<T, F>(&self, work: impl FnOnce(Reader) -> F + Send + 'static) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Failure>> + Send,
    {
        let shared = self.shared.clone();
        let task = tokio::spawn(async move { shared.with(work).await });
        task.await.unwrap_or_else(|_| Err(self.shared.away()))
    }
}

/// Look-ups that wait together share a query, which begins after the last of them.
async fn answer_gets(shared: Arc<Shared>, mut queue: mpsc::UnboundedReceiver<Get>) {
    let mut waiting = Vec::new();
    while queue.recv_many(&mut waiting, 1024).await > 0 {
        let mut keys: Vec<_> = waiting.iter().map(|(key, _)| key.as_str()).collect();
        keys.sort_unstable();
        keys.dedup();
        let rows = shared
            .with(|reader| async move { reader.rows(VALUES, &[&keys]).await })
            .await;
        let found = rows.map(|rows| rows.iter().map(pair).collect::<HashMap<_, _>>());
        for (key, reply) in waiting.drain(..) {
            let _ = reply.send(
                found
                    .as_ref()
                    .map(|found| found.get(&key).cloned())
                    .map_err(Error::clone),
            );
        }
    }
}

fn pair(row: &Row) -> (String, Bytes) {
    (row.get(0), row.get::<_, Vec<u8>>(1).into())
}

/// An offset as PostgreSQL holds it.
fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

#[async_trait]
impl Store for Postgres {
    fn commit(&self, commit: Commit) -> BoxFuture<'static, Result<Outcome>> {
        let ((reply, answer), shared) = (oneshot::channel(), self.shared.clone());
        if let Some(queue) = &*lock(&self.commits) {
            let _ = queue.send((commit, reply));
        }
        Box::pin(async move { answer.await.unwrap_or_else(|_| Err(shared.away())) })
    }

    async fn read(&self, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>> {
        const PAGE: &str = "SELECT record FROM (
                SELECT record, sum(length(record)) OVER (ORDER BY last) - length(record) AS before FROM (
                    SELECT record, last FROM termlink_records
                    WHERE topic = $1 AND last >= $2 AND last < $3 AND first < $4 ORDER BY last LIMIT 1024
                ) AS some_records
            ) AS page WHERE before < $5 ORDER BY before";
        let (topic, Range { start, end }) = (topic.to_string(), offsets);
        let numbers = [
            start,
            end.saturating_add(BATCH_MESSAGES as u64),
            end,
            PAGE_BYTES as u64,
        ]
        .map(signed);
        self.with(move |reader| async move {
            let [from, beyond, end, bytes] = &numbers;
            let (mut records, mut next) = (Vec::new(), start);
            for row in reader
                .rows(PAGE, &[&topic, from, beyond, end, bytes])
                .await?
            {
                let record = rows::decode(row.get(0))?;
                if record.offset > next {
                    break;
                }
                next = record.offsets().end;
                records.push(record);
            }
            Ok(records)
        })
        .await
    }

    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()> {
        let topic = topic.clone();
        self.with(move |reader| tidying::erase(reader, topic, offset))
            .await
    }

    async fn reclaim(&self, _: bool, now: Millis) -> Result<()> {
        while self
            .with(move |reader| tidying::reclaim_some(reader, now))
            .await?
        {}
        Ok(())
    }

    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()> {
        let name = name.to_owned();
        self.with(|reader| async move {
            reader
                .rows(PUT_BLOB, &[&name, &&content[..]])
                .await
                .map(drop)
        })
        .await
    }

    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>> {
        let (sql, name) = (
            "SELECT name, content FROM termlink_blobs WHERE name = $1",
            name.to_owned(),
        );
        self.with(move |reader| async move {
            Ok(reader
                .rows(sql, &[&name])
                .await?
                .first()
                .map(|row| pair(row).1))
        })
        .await
    }

    async fn delete_blob(&self, name: &str) -> Result<()> {
        let (sql, name) = (
            "DELETE FROM termlink_blobs WHERE name = $1",
            name.to_owned(),
        );
        self.with(move |reader| async move { reader.rows(sql, &[&name]).await.map(drop) })
            .await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        // PostgreSQL's text cannot hold it, so no key does.
        if key.contains('\0') {
            return Ok(None);
        }
        let (reply, answer) = oneshot::channel();
        let _ = self.gets.send((key.to_owned(), reply));
        answer.await.unwrap_or_else(|_| Err(self.shared.away()))
    }

    async fn scan(
        &self,
        Scan {
            keys,
            limit,
            reverse,
        }: Scan,
    ) -> Result<Vec<(String, Bytes)>> {
        let order = if reverse { "DESC" } else { "ASC" };
        let sql = format!(
            "SELECT key, value FROM termlink_values WHERE key >= $1 AND key < $2 ORDER BY key {order} LIMIT $3"
        );
        self.with(move |reader| async move {
            Ok(reader
                .rows(&sql, &[&keys.start, &keys.end, &signed(limit as u64)])
                .await?
                .iter()
                .map(pair)
                .collect())
        })
        .await
    }

    fn watch(&self, keys: &[&str]) -> Watch {
        self.shared.signals.watch(keys)
    }

    fn writable(&self) -> Result<()> {
        self.shared
            .outage
            .borrow()
            .as_ref()
            .map_or(Ok(()), |_| Err(self.shared.away()))
    }

    async fn size(&self) -> Result<u64> {
        let sql = "SELECT sum(pg_total_relation_size('termlink_' || name))::bigint FROM unnest('{values,records,traces,blobs}'::text[]) AS name";
        self.with(move |reader| async move {
            Ok(reader
                .rows(sql, &[])
                .await?
                .first()
                .map_or(0, |row| row.get::<_, i64>(0) as u64))
        })
        .await
    }

    async fn close(&self) {
        lock(&self.commits).take();
        self.keeper.close();
        self.keeper.wait().await;
    }
}

const PUT_BLOB: &str = "INSERT INTO termlink_blobs VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET content = excluded.content";

#[cfg(test)]
#[tokio::test]
#[ignore = "needs PostgreSQL, at the URL in TERMLINK_TEST_STORE"]
async fn it_passes_the_store_suite() {
    let url = format!(
        "{}?schema=suite_{}",
        std::env::var("TERMLINK_TEST_STORE").unwrap(),
        rand::random::<u32>()
    );
    super::suite::check(
        &Postgres::open(Database::new(&url, None).unwrap())
            .await
            .unwrap(),
    )
    .await;
}
