//! Taking bodies and records out of the tables. Neither needs the writers' lock.

use termlink_protocol::limits::ID_MEMORY;
use termlink_protocol::{Millis, Result, Topic};

use super::rows::{self, Rows, Writes};
use super::{Failure, Reader, signed};
use crate::store::{Tally, Trace, pointers};

pub(super) async fn erase(reader: Reader, topic: Topic, offset: u64) -> Result<(), Failure> {
    let find = "SELECT record, last FROM termlink_records WHERE topic = $1 AND last >= $2 ORDER BY last LIMIT 1";
    let replace = "UPDATE termlink_records SET record = $4 WHERE topic = $1 AND last = $2 AND record = $3 RETURNING last";
    // Another body of the batch may be erased meanwhile.
    while let Some(row) = reader
        .rows(find, &[&topic.as_str(), &signed(offset)])
        .await?
        .pop()
    {
        let (old, last): (Vec<u8>, i64) = (row.get(0), row.get(1));
        let mut record = rows::decode(old.clone())?;
        if !record.erase(offset)
            || !reader
                .rows(
                    replace,
                    &[&topic.as_str(), &last, &old, &rows::encode(&record)],
                )
                .await?
                .is_empty()
        {
            break;
        }
    }
    Ok(())
}

/// Turns some expired records into traces, and says whether there were any. Hubs that do this at
/// once skip each other's rows.
pub(super) async fn reclaim_some(Reader(mut client): Reader, now: Millis) -> Result<bool, Failure> {
    const TAKE: &str = "DELETE FROM termlink_records WHERE id = ANY(ARRAY(
            SELECT expired.id FROM termlink_values, LATERAL (
                SELECT id FROM termlink_records
                WHERE topic = substr(key, length('floor/') + 1) AND last < (convert_from(value, 'UTF8')::json #>> '{base,next}')::bigint
                ORDER BY last LIMIT 64 FOR UPDATE SKIP LOCKED
            ) AS expired WHERE key >= 'floor/' AND key < 'floor0' LIMIT 64
        )) RETURNING record, serial";
    let writes = Writes::prepare(&client).await?;
    let (change, mut rows) = (client.transaction().await?, Rows::default());
    for row in change.query(TAKE, &[]).await? {
        let (record, serial) = (rows::decode(row.get(0))?, row.get::<_, i64>(1) as u64);
        rows.values.extend(
            pointers(&record, Tally { serial, posts: 0 })
                .into_iter()
                .map(|(key, _)| (key, None)),
        );
        rows.traces.push(Trace::of(&record));
    }
    rows.write(change.client(), &writes).await?;
    change.commit().await?;
    if rows.traces.is_empty() {
        let forgotten = signed(now.saturating_sub(ID_MEMORY.as_millis() as Millis));
        client
            .execute("DELETE FROM termlink_traces WHERE ts <= $1", &[&forgotten])
            .await?;
    }
    Ok(!rows.traces.is_empty())
}
