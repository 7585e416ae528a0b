//! Removes redacted bodies and expired records from the tables. Neither needs the writers' lock.

use termlink_protocol::limits::ID_MEMORY;
use termlink_protocol::{Millis, Result, Topic};

use super::rows::{self, Rows, WriteStatements, to_bigint};
use super::shared::{Failure, PooledConnection};
use crate::store::{Tally, Trace, pointers};

/// Erases the body at `offset`, if it is still there.
pub(super) async fn erase(
    connection: PooledConnection,
    topic: Topic,
    offset: u64,
) -> Result<(), Failure> {
    let topic = topic.as_str();
    let from = to_bigint(offset);

    // The update misses if another body of the batch was erased meanwhile. It is then tried again.
    loop {
        let found = connection.query(FIND_RECORD, &[&topic, &from]).await?;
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
        let replaced = connection
            .query(REPLACE_RECORD, &[&topic, &last, &old, &new])
            .await?;
        if !replaced.is_empty() {
            return Ok(());
        }
    }
}

/// Turns some expired records into traces, and returns how many. If there are none, it deletes
/// the traces that are no longer needed.
pub(super) async fn reclaim_some(
    connection: PooledConnection,
    now: Millis,
) -> Result<usize, Failure> {
    let PooledConnection(mut client) = connection;
    let statements = WriteStatements::prepare(&client).await?;
    let transaction = client.transaction().await?;

    let mut changes = Rows::default();
    for row in transaction.query(TAKE_EXPIRED, &[]).await? {
        let record = rows::decode(row.get(0))?;
        // The pointers' keys depend on the serial number, but not on the count of posts.
        let tally = Tally {
            serial: row.get::<_, i64>(1) as u64,
            posts: 0,
        };

        for (key, _) in pointers(&record, tally) {
            changes.values.insert(key, None);
        }
        changes.traces.push(Trace::of(&record));
    }
    changes.write(transaction.client(), &statements).await?;
    transaction.commit().await?;

    if changes.traces.is_empty() {
        let cutoff = to_bigint(now.saturating_sub(ID_MEMORY.as_millis() as Millis));
        client.execute(DELETE_OLD_TRACES, &[&cutoff]).await?;
    }
    Ok(changes.traces.len())
}

const FIND_RECORD: &str = "
    SELECT record, last FROM termlink_records
    WHERE topic = $1 AND last >= $2 ORDER BY last LIMIT 1";

const REPLACE_RECORD: &str = "
    UPDATE termlink_records SET record = $4
    WHERE topic = $1 AND last = $2 AND record = $3 RETURNING last";

/// Deletes up to 64 records that lie below their topic's floor. Hubs that do this at the same time
/// skip each other's rows.
const TAKE_EXPIRED: &str = "
    DELETE FROM termlink_records WHERE id = ANY(ARRAY(
        SELECT expired.id FROM termlink_values, LATERAL (
            SELECT id FROM termlink_records
            WHERE topic = substr(key, length('floor/') + 1)
                AND last < (convert_from(value, 'UTF8')::json #>> '{base,next}')::bigint
            ORDER BY last LIMIT 64 FOR UPDATE SKIP LOCKED
        ) AS expired WHERE key >= 'floor/' AND key < 'floor0' LIMIT 64
    )) RETURNING record, serial";

const DELETE_OLD_TRACES: &str = "DELETE FROM termlink_traces WHERE ts <= $1";
