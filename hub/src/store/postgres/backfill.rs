//! Enters the records that termlink 0.1.0 has stored in the log of all topics.

use termlink_protocol::Result;
use termlink_protocol::limits::BATCH_BYTES;

use super::cleanup::READ_RECORDS;
use super::rows::{self, SET_VALUES, to_bigint};
use super::shared::Shared;
use crate::store::log_pointer;

pub(super) async fn complete_log(shared: &Shared) -> Result<()> {
    for row in shared.query(FIND_MISSING, &[]).await? {
        complete_topic(shared, row.get(0), row.get(1), row.get(2)).await?;
    }
    Ok(())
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

/// For each topic, the range of `last` in which records lack an entry.
const FIND_MISSING: &str = "
    SELECT topic, min(last), max(last) + 1 FROM termlink_records
    WHERE NOT EXISTS (
        SELECT FROM termlink_values WHERE key = 'log/' || lpad(to_hex(serial + last - first), 16, '0')
    )
    GROUP BY topic";
