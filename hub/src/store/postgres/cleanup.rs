//! Removes redacted bodies and expired records from the tables. Neither needs the writers' lock.

use std::collections::BTreeSet;
use std::sync::Mutex;

use termlink_protocol::limits::{BATCH_BYTES, ID_MEMORY};
use termlink_protocol::{Millis, Result, Topic};
use tokio_postgres::Row;

use super::rows::{self, TraceColumns, to_bigint};
use super::shared::Shared;
use crate::model::schema;
use crate::store::{Tally, Trace, pointers};
use crate::util::lock;

/// The most floors that one query looks at, and the most traces that one deletes.
const ROWS_PER_QUERY: usize = 1000;
/// The most raised floors that are remembered. Past it, the next cleanup looks at all floors.
const REMEMBERED_FLOORS: usize = 10_000;

/// The keys of the floors that have risen since the last cleanup, or `None` if they are not known.
///
/// A floor stays for every topic that was ever trimmed or deleted, which is too many to visit each time.
#[derive(Default)]
pub(super) struct RaisedFloors(Mutex<Option<BTreeSet<String>>>);

impl RaisedFloors {
    /// Remembers the floors among the changed `keys`.
    pub(super) fn note<'a>(&self, keys: impl Iterator<Item = &'a str>) {
        let folder = schema::floors();
        let mut known = lock(&self.0);
        let Some(floors) = &mut *known else {
            return;
        };

        for key in keys.filter(|key| key.starts_with(folder.as_str())) {
            floors.insert(key.to_owned());
        }
        if floors.len() > REMEMBERED_FLOORS {
            *known = None;
        }
    }

    /// Makes the next cleanup look at all floors.
    pub(super) fn forget(&self) {
        *lock(&self.0) = None;
    }

    fn take(&self) -> Option<BTreeSet<String>> {
        lock(&self.0).replace(BTreeSet::new())
    }
}

/// Erases the body at `offset`, if it is still there.
pub(super) async fn erase(shared: &Shared, topic: &Topic, offset: u64) -> Result<()> {
    let topic = topic.as_str();
    let from = to_bigint(offset);

    // The update misses if another body of the batch was erased meanwhile. It is then tried again.
    loop {
        let found = shared.query(FIND_RECORD, &[&topic, &from]).await?;
        let Some(row) = found.first() else {
            return Ok(());
        };
        let old: Vec<u8> = row.get(0);
        let last: i64 = row.get(1);

        let mut record = rows::decode(old.clone())?;
        if !record.erase(offset) {
            return Ok(());
        }

        let new = rows::encode(&record);
        let replaced = shared
            .query(REPLACE_RECORD, &[&topic, &last, &old, &new])
            .await?;
        if !replaced.is_empty() {
            return Ok(());
        }
    }
}

/// Turns the expired records into traces, and deletes the traces that are no longer needed.
pub(super) async fn reclaim(shared: &Shared, now: Millis) -> Result<()> {
    let reclaimed = match shared.raised_floors.take() {
        Some(floors) => reclaim_below_each(shared, floors).await,
        None => reclaim_below_all(shared).await,
    };
    if reclaimed.is_err() {
        shared.raised_floors.forget();
    }
    reclaimed?;

    let cutoff = to_bigint(now.saturating_sub(ID_MEMORY.as_millis() as Millis));
    let limit = ROWS_PER_QUERY as i64;
    loop {
        let deleted = shared.query(DELETE_OLD_TRACES, &[&cutoff, &limit]).await?;
        if deleted.len() < ROWS_PER_QUERY {
            return Ok(());
        }
    }
}

async fn reclaim_below_each(shared: &Shared, floors: BTreeSet<String>) -> Result<()> {
    for key in floors {
        let floors = shared.query(FIND_FLOORS, &[&key, &key, &1_i64]).await?;
        reclaim_below(shared, &floors).await?;
    }
    Ok(())
}

async fn reclaim_below_all(shared: &Shared) -> Result<()> {
    let mut keys = schema::floors().scan.keys;
    let limit = ROWS_PER_QUERY as i64;

    loop {
        let floors = shared
            .query(FIND_FLOORS, &[&keys.start, &keys.end, &limit])
            .await?;
        reclaim_below(shared, &floors).await?;

        // The next page starts with the last floor of this one, which has nothing left to free.
        match floors.get(ROWS_PER_QUERY - 1) {
            Some(last) => keys.start = last.get("key"),
            None => return Ok(()),
        }
    }
}

/// Frees all that lies below each of `floors`, which are rows of [`FIND_FLOORS`].
async fn reclaim_below(shared: &Shared, floors: &[Row]) -> Result<()> {
    let max_bytes = to_bigint(BATCH_BYTES as u64);

    for floor in floors {
        let topic: &str = floor.get("topic");
        let end: i64 = floor.get("next");
        let oldest: Option<i64> = floor.get("oldest");

        let mut start = oldest.unwrap_or(end);
        while start < end {
            let expired = shared
                .query(READ_RECORDS, &[&topic, &start, &end, &max_bytes])
                .await?;
            let Some(newest) = expired.last() else {
                break;
            };
            replace_with_traces(shared, &expired).await?;
            start = newest.get::<_, i64>("last") + 1;
        }
    }
    Ok(())
}

/// Deletes the records in rows of [`READ_RECORDS`] with their pointers, and leaves their traces.
async fn replace_with_traces(shared: &Shared, expired: &[Row]) -> Result<()> {
    let mut traces = Vec::new();
    let mut pointer_keys = Vec::new();
    for row in expired {
        let record = rows::decode(row.get("record"))?;
        // The pointers' keys depend on the serial number, but not on the count of posts.
        let tally = Tally {
            serial: row.get::<_, i64>("serial") as u64,
            posts: 0,
        };

        for (key, _) in pointers(&record, tally) {
            pointer_keys.push(key);
        }
        traces.push(Trace::of(&record));
    }

    let columns = TraceColumns::of(&traces);
    let mut parameters = columns.parameters().to_vec();
    parameters.push(&pointer_keys);
    shared.query(REPLACE_WITH_TRACES, &parameters).await?;
    Ok(())
}

const FIND_RECORD: &str = "
    SELECT record, last FROM termlink_records
    WHERE topic = $1 AND last >= $2 ORDER BY last LIMIT 1";

const REPLACE_RECORD: &str = "
    UPDATE termlink_records SET record = $4
    WHERE topic = $1 AND last = $2 AND record = $3 RETURNING last";

/// Lists floors. Their records below `next` have expired, and `oldest` is the lowest one that is left.
pub(super) const FIND_FLOORS: &str = "
    SELECT key, topic, (convert_from(value, 'UTF8')::json #>> '{base,next}')::bigint AS next, (
        SELECT last FROM termlink_records WHERE topic = floors.topic ORDER BY last LIMIT 1
    ) AS oldest FROM (
        SELECT key, value, substr(key, length('floor/') + 1) AS topic FROM termlink_values
        WHERE key >= $1 AND key <= $2 ORDER BY key LIMIT $3
    ) AS floors ORDER BY key";

/// Returns at least one record, and ends with the one that takes the page past `$4` bytes.
pub(super) const READ_RECORDS: &str = "
    SELECT record, serial, last FROM (
        SELECT *, sum(length(record)) OVER (ORDER BY last) - length(record) AS before FROM (
            SELECT record, serial, last FROM termlink_records
            WHERE topic = $1 AND last >= $2 AND last < $3 ORDER BY last LIMIT 256
        ) AS some_records
    ) AS page WHERE before < $4 ORDER BY last";

/// One statement does it all, so a batch is never without both its record and its trace.
pub(super) const REPLACE_WITH_TRACES: &str = "
    WITH traces AS (
        INSERT INTO termlink_traces
        SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bytea[])
        ON CONFLICT DO NOTHING
    ), pointers AS (
        DELETE FROM termlink_values WHERE key = ANY($5)
    )
    DELETE FROM termlink_records WHERE id = ANY($1)";

pub(super) const DELETE_OLD_TRACES: &str = "
    DELETE FROM termlink_traces WHERE id = ANY(ARRAY(
        SELECT id FROM termlink_traces WHERE ts <= $1 ORDER BY ts LIMIT $2
    )) RETURNING true";
