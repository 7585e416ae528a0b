//! Changes on their way into the tables, a statement for each table.

use std::collections::BTreeMap;

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::{BatchId, Fingerprint, Record, Result, Topic};
use tokio_postgres::{Client, Error, Statement};

use crate::store::{Tally, Trace, pointers, totals};

#[derive(Default)]
pub(super) struct Rows {
    pub(super) values: BTreeMap<String, Option<Bytes>>,
    pub(super) records: Vec<(Tally, Record)>,
    pub(super) traces: Vec<Trace>,
}

/// The statements of [`Rows::write`], prepared on one connection.
pub(super) struct Writes([Statement; 4]);

impl Writes {
    pub(super) async fn prepare(client: &Client) -> Result<Self, Error> {
        let (set, delete, records, traces) = tokio::try_join!(
            client.prepare("INSERT INTO termlink_values SELECT * FROM unnest($1::text[], $2::bytea[]) ON CONFLICT (key) DO UPDATE SET value = excluded.value"),
            client.prepare("DELETE FROM termlink_values WHERE key = ANY($1)"),
            client.prepare("INSERT INTO termlink_records SELECT * FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::bytea[], $5::bigint[], $6::bytea[])"),
            client.prepare("INSERT INTO termlink_traces SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bytea[]) ON CONFLICT DO NOTHING"),
        )?;
        Ok(Self([set, delete, records, traces]))
    }
}

impl Rows {
    pub(super) fn append(&mut self, tally: Tally, record: Record) {
        let values = totals(&record, tally)
            .into_iter()
            .chain(pointers(&record, tally));
        self.values
            .extend(values.map(|(key, value)| (key, Some(value))));
        self.records.push((tally, record));
    }

    /// Sends all its statements when it is first polled, without waiting between them.
    pub(super) async fn write(
        &self,
        client: &Client,
        Writes([set, delete, records, traces]): &Writes,
    ) -> Result<(), Error> {
        let (keys, values): (Vec<_>, Vec<_>) = self
            .values
            .iter()
            .filter_map(|(key, value)| Some((key, value.as_deref()?)))
            .unzip();
        let deleted: Vec<_> = self
            .values
            .iter()
            .filter(|(_, value)| value.is_none())
            .map(|(key, _)| key)
            .collect();
        let (topics, lasts, firsts, ids, serials, encoded): (
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
            Vec<_>,
        ) = self
            .records
            .iter()
            .map(|(tally, record)| {
                let (batch, offsets) = (&record.batch, record.offsets());
                let id = id(&batch.topic, batch.author.fingerprint(), batch.id);
                (
                    batch.topic.as_str(),
                    offsets.end as i64 - 1,
                    offsets.start as i64,
                    id,
                    tally.serial as i64,
                    encode(record),
                )
            })
            .collect();
        let (trace_ids, trace_lasts, times, gists): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) = self
            .traces
            .iter()
            .map(|trace| {
                (
                    id(&trace.topic, trace.author, trace.id),
                    trace.last as i64,
                    trace.ts as i64,
                    &trace.gist.0[..],
                )
            })
            .collect();
        let run =
            async |rows: usize,
                   statement,
                   parameters: &[&(dyn tokio_postgres::types::ToSql + Sync)]| match rows
            {
                0 => Ok(0),
                _ => client.execute::<Statement>(statement, parameters).await,
            };
        tokio::try_join!(
            biased;
            async { run(keys.len(), set, &[&keys, &values]).await },
            async { run(deleted.len(), delete, &[&deleted]).await },
            async { run(ids.len(), records, &[&topics, &lasts, &firsts, &ids, &serials, &encoded]).await },
            async { run(trace_ids.len(), traces, &[&trace_ids, &trace_lasts, &times, &gists]).await },
        )
        .map(drop)
    }
}

/// What makes a batch a repeat. The time in its id comes first, so that new rows fall together.
pub(super) fn id(topic: &Topic, author: Fingerprint, id: BatchId) -> Vec<u8> {
    [&id.0[..], &author.0, topic.as_str().as_bytes()].concat()
}

pub(super) fn encode(record: &Record) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(record.batch.size_hint());
    record.encode(&mut bytes);
    bytes
}

pub(super) fn decode(bytes: Vec<u8>) -> Result<Record> {
    Record::decode(&mut Reader::new(bytes.into()))
}
