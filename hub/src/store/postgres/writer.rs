//! Commits a group in one transaction. The transaction locks the row in `termlink_schema`, which
//! puts the commits of all hubs in one order.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use bytes::Bytes;
use termlink_protocol::{Batch, Hash, Record, Result};
use tokio_postgres::{Row, Statement};

use super::connection::Connection;
use super::failure::Failure;
use super::lookups::GET_VALUES;
use super::rows::{self, Rows, WriteStatements, key_and_value, row_id_of, to_bigint};
use super::schema::{STATE_COLUMNS, State};
use super::shared::Shared;
use crate::store::{Commit, Lookup, OpenGroup, Original, Outcome, Tally, Trace};

/// PostgreSQL requires a notification's text to stay below 8000 bytes.
const NOTIFICATION_BYTES: usize = 7000;

/// The connection on which a hub commits, with its prepared statements.
pub(super) struct Writer {
    pub(super) connection: Connection,
    lock: Statement,
    get_values: Statement,
    get_originals: Statement,
    notify: Statement,
    writes: WriteStatements,
}

impl Writer {
    pub(super) async fn new(connection: Connection) -> Result<Self, Failure> {
        let client = &connection.client;
        let lock_sql =
            format!("UPDATE termlink_schema SET commits = commits + 1 RETURNING {STATE_COLUMNS}");

        let (lock, get_values, get_originals, notify, writes) = tokio::try_join!(
            client.prepare(&lock_sql),
            client.prepare(GET_VALUES),
            client.prepare(GET_ORIGINALS),
            client.prepare(NOTIFY),
            WriteStatements::prepare(client),
        )?;
        Ok(Self {
            connection,
            lock,
            get_values,
            get_originals,
            notify,
            writes,
        })
    }

    /// Commits in two round trips, and returns an outcome for each commit.
    ///
    /// Taking the lock is a write, so every transaction waits for the standby. Even a duplicate or
    /// a refusal is therefore reported only once what it depends on is safe.
    pub(super) async fn commit_group(
        &self,
        shared: &Shared,
        commits: Vec<Commit>,
    ) -> Result<Vec<Result<Outcome>>, Failure> {
        let mut group = self.lock_and_read(&commits).await?;

        let mut outcomes = Vec::new();
        for commit in commits {
            outcomes.push(commit.apply(&mut group));
        }

        self.write_and_commit(shared, &group).await?;
        shared.note_commit(group.number);
        shared.note_changes(group.changed_keys());
        Ok(outcomes)
    }

    /// The first round trip. It takes the lock, and fetches all that `commits` will look up.
    async fn lock_and_read(&self, commits: &[Commit]) -> Result<PendingGroup, Failure> {
        let mut keys = BTreeSet::new();
        let mut largest_by_id = BTreeMap::new();
        for commit in commits {
            keys.extend(commit.keys_read());
            if let Some(batch) = &commit.batch {
                let largest = largest_by_id.entry(row_id_of(batch)).or_default();
                *largest = largest_original(batch).max(*largest);
            }
        }
        let keys: Vec<_> = keys.into_iter().collect();
        let (ids, sizes): (Vec<_>, Vec<_>) = largest_by_id.into_iter().unzip();

        // `biased` sends these in order, so the reads see every commit from before the lock.
        let client = &self.connection.client;
        let ((), state, values, originals) = tokio::try_join!(
            biased;
            client.batch_execute("BEGIN"),
            client.query_one(&self.lock, &[]),
            async { client.query(&self.get_values, &[&keys]).await },
            async { client.query(&self.get_originals, &[&ids, &sizes]).await },
        )?;
        let state = State::from_row(&state);
        state.check()?;

        Ok(PendingGroup {
            number: state.commits,
            stored_values: values.iter().map(key_and_value).collect(),
            stored_originals: originals.into_iter().map(|row| (row.get(0), row)).collect(),
            appended: HashMap::new(),
            rows: Rows::default(),
        })
    }

    /// The second round trip. It writes the rows, notifies the other hubs, and commits.
    async fn write_and_commit(&self, shared: &Shared, group: &PendingGroup) -> Result<(), Failure> {
        let prefix = format!("{} {}", shared.hub_name, group.number);
        let texts = notification_texts(&prefix, group.changed_keys());

        // A COMMIT after a failed statement reports no error, but that statement does.
        let client = &self.connection.client;
        tokio::try_join!(
            biased;
            group.rows.write(client, &self.writes),
            async { client.execute(&self.notify, &[&texts]).await },
            client.batch_execute("COMMIT"),
        )?;
        Ok(self.connection.require_replicated()?)
    }
}

/// The size past which a record cannot say the same as `batch`, with room for the estimate's error.
fn largest_original(batch: &Batch) -> i64 {
    to_bigint(2 * batch.size_hint() as u64 + 4096)
}

/// Spreads `keys` over as many texts as it takes. Each text starts with `prefix`.
fn notification_texts<'a>(prefix: &str, keys: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut texts = Vec::new();
    let mut text = prefix.to_owned();

    for key in keys {
        if text.len() + key.len() >= NOTIFICATION_BYTES {
            texts.push(text);
            text = prefix.to_owned();
        }
        text.push(' ');
        text.push_str(key);
    }
    texts.push(text);
    texts
}

/// A group that is being filled, with the stored data that its commits look up.
struct PendingGroup {
    /// The transaction's number among the commits of all hubs.
    number: i64,
    stored_values: HashMap<String, Bytes>,
    /// The rows of [`GET_ORIGINALS`], by row id.
    stored_originals: HashMap<Vec<u8>, Row>,
    /// The position of each new record in `rows.records`, by row id.
    appended: HashMap<Vec<u8>, usize>,
    rows: Rows,
}

impl PendingGroup {
    fn changed_keys(&self) -> impl Iterator<Item = &str> + Clone {
        self.rows.values.keys().map(String::as_str)
    }
}

impl Lookup for PendingGroup {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        match self.rows.values.get(key) {
            Some(changed) => Ok(changed.clone()),
            None => Ok(self.stored_values.get(key).cloned()),
        }
    }
}

impl OpenGroup for PendingGroup {
    fn original(&self, batch: &Batch) -> Result<Option<Original>> {
        let id = row_id_of(batch);
        if let Some(&position) = self.appended.get(&id) {
            let (_, record) = &self.rows.records[position];
            return Ok(Some(Original::Kept(record.clone())));
        }

        let Some(row) = self.stored_originals.get(&id) else {
            return Ok(None);
        };
        match row.get(1) {
            Some(record) => Ok(Some(Original::Kept(rows::decode(record)?))),
            None => Ok(Some(Original::Expired(trace_of(batch, row)))),
        }
    }

    fn append(&mut self, tally: Tally, record: Record) -> Result<()> {
        let position = self.rows.records.len();
        self.appended.insert(row_id_of(&record.batch), position);
        self.rows.append(tally, record);
        Ok(())
    }

    fn set(&mut self, key: String, value: Option<Bytes>) -> Result<()> {
        self.rows.values.insert(key, value);
        Ok(())
    }
}

/// Reads the trace that [`GET_ORIGINALS`] has found for `batch`.
fn trace_of(batch: &Batch, row: &Row) -> Trace {
    let last: i64 = row.get(2);
    let ts: i64 = row.get(3);
    let content_hash: &[u8] = row.get(4);

    Trace {
        topic: batch.topic.clone(),
        author: batch.author.fingerprint(),
        id: batch.id,
        last: last as u64,
        ts: ts as u64,
        gist: content_hash.try_into().map(Hash).unwrap_or_default(),
    }
}

/// Finds records and traces by row id. A trace has no record in the second column.
///
/// A record that is larger than its size in `$2` comes as a trace that matches no content. Small
/// batches that reuse the ids of large ones therefore cannot make the hub read all of those.
const GET_ORIGINALS: &str = "
    SELECT id, CASE WHEN length(record) <= ($2::bigint[])[array_position($1::bytea[], id)] THEN record END,
        last, 0::bigint, ''::bytea
    FROM termlink_records WHERE id = ANY($1::bytea[])
    UNION ALL SELECT id, NULL, last, ts, gist FROM termlink_traces WHERE id = ANY($1)";

const NOTIFY: &str = "
    SELECT pg_notify('termlink_' || md5(current_schema()), text) FROM unnest($1::text[]) AS text";
