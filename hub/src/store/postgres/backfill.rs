//! Enters the records that an older hub has stored in the log of all topics.
//!
//! Such a hub may share the database during an upgrade, so each start looks at what has been stored
//! since the start before.

use termlink_protocol::Result;
use termlink_protocol::limits::BATCH_BYTES;

use super::Postgres;
use super::cleanup::READ_RECORDS;
use super::rows::{self, SET_VALUES, to_bigint};
use super::shared::Shared;
use crate::model::schema::{self, Key};
use crate::store::Store;
use crate::store::log_pointer;

pub(super) async fn complete_log(store: &Postgres) -> Result<()> {
    let shared = &store.shared;
    let start = number(store, schema::log_whole_below()).await?;
    let end = number(store, schema::next_serial()).await?;
    if start == end {
        return Ok(());
    }

    for row in shared.query(FIND_MISSING, &[&to_bigint(start)]).await? {
        complete_topic(shared, row.get(0), row.get(1), row.get(2)).await?;
    }

    let (key, value) = schema::log_whole_below().with(&end);
    shared
        .query(SET_VALUES, &[&vec![key], &vec![&value[..]]])
        .await?;
    Ok(())
}

async fn number(store: &Postgres, key: Key<u64>) -> Result<u64> {
    match store.get(key.as_str()).await? {
        Some(value) => key.parse(&value),
        None => Ok(0),
    }
}

async fn complete_topic(shared: &Shared, topic: &str, mut start: i64, end: i64) -> Result<()> {
    let max_bytes = to_bigint(BATCH_BYTES as u64);
    loop {
        let page = shared
            .query(READ_RECORDS, &[&topic, &start, &end, &max_bytes])
            .await?;
        let Some(newest) = page.last() else {
            return Ok(());
        };
        start = newest.get::<_, i64>("last") + 1;

        let mut pointers = Vec::new();
        for row in &page {
            // A damaged record is reported when it is read, and must not keep the hub from starting.
            if let Ok(record) = rows::decode(row.get("record")) {
                pointers.extend(log_pointer(&record, row.get::<_, i64>("serial") as u64));
            }
        }

        let (keys, values): (Vec<_>, Vec<_>) = pointers
            .iter()
            .map(|(key, value)| (key, &value[..]))
            .unzip();
        shared.query(SET_VALUES, &[&keys, &values]).await?;
    }
}

/// For each topic, the range of `last` in which records from the serial number `$1` on lack an entry.
const FIND_MISSING: &str = "
    SELECT topic, min(last), max(last) + 1 FROM termlink_records
    WHERE serial >= $1 AND NOT EXISTS (
        SELECT FROM termlink_values WHERE key = 'log/' || lpad(to_hex(serial + last - first), 16, '0')
    )
    GROUP BY topic";
