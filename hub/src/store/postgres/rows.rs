//! Converts between the store's types and the tables' rows, and writes many rows with few statements.

use std::collections::BTreeMap;

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::{Batch, BatchId, Code, Fingerprint, Record, Result, Topic};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, Row, Statement};

use crate::store::{Tally, Trace, pointers, totals};

/// Changes that are yet to be written to the tables.
#[derive(Default)]
pub(crate) struct Rows {
    /// Values to set, or with `None` to delete.
    pub(crate) values: BTreeMap<String, Option<Bytes>>,
    pub(crate) records: Vec<(Tally, Record)>,
    pub(crate) traces: Vec<Trace>,
}

impl Rows {
    /// Adds a record, with the values that are computed from it.
    pub(crate) fn append(&mut self, tally: Tally, record: Record) {
        let totals = totals(&record, tally);
        let pointers = pointers(&record, tally);
        for (key, value) in totals.into_iter().chain(pointers) {
            self.values.insert(key, Some(value));
        }
        self.records.push((tally, record));
    }

    /// Sends all statements when the future is first polled, without waiting between them.
    pub(super) async fn write(
        &self,
        client: &Client,
        statements: &WriteStatements,
    ) -> Result<(), Error> {
        tokio::try_join!(
            biased;
            self.set_values(client, &statements.set_values),
            self.delete_values(client, &statements.delete_values),
            self.insert_records(client, &statements.insert_records),
            self.insert_traces(client, &statements.insert_traces),
        )?;
        Ok(())
    }

    async fn set_values(&self, client: &Client, statement: &Statement) -> Result<(), Error> {
        let mut keys = Vec::new();
        let mut values = Vec::new();
        for (key, value) in &self.values {
            if let Some(value) = value {
                keys.push(key);
                values.push(&value[..]);
            }
        }

        if !keys.is_empty() {
            client.execute(statement, &[&keys, &values]).await?;
        }
        Ok(())
    }

    async fn delete_values(&self, client: &Client, statement: &Statement) -> Result<(), Error> {
        let mut keys = Vec::new();
        for (key, value) in &self.values {
            if value.is_none() {
                keys.push(key);
            }
        }

        if !keys.is_empty() {
            client.execute(statement, &[&keys]).await?;
        }
        Ok(())
    }

    async fn insert_records(&self, client: &Client, statement: &Statement) -> Result<(), Error> {
        if self.records.is_empty() {
            return Ok(());
        }

        let mut topics = Vec::new();
        let mut lasts = Vec::new();
        let mut firsts = Vec::new();
        let mut ids = Vec::new();
        let mut serials = Vec::new();
        let mut encoded = Vec::new();
        for (tally, record) in &self.records {
            topics.push(record.batch.topic.as_str());
            lasts.push(record.offsets().end as i64 - 1);
            firsts.push(record.offsets().start as i64);
            ids.push(row_id_of(&record.batch));
            serials.push(tally.serial as i64);
            encoded.push(encode(record));
        }

        client
            .execute(
                statement,
                &[&topics, &lasts, &firsts, &ids, &serials, &encoded],
            )
            .await?;
        Ok(())
    }

    async fn insert_traces(&self, client: &Client, statement: &Statement) -> Result<(), Error> {
        if self.traces.is_empty() {
            return Ok(());
        }

        let columns = TraceColumns::of(&self.traces);
        client.execute(statement, &columns.parameters()).await?;
        Ok(())
    }
}

/// Rows of `termlink_traces`, as an array for each column.
#[derive(Default)]
pub(super) struct TraceColumns {
    ids: Vec<Vec<u8>>,
    lasts: Vec<i64>,
    times: Vec<i64>,
    content_hashes: Vec<Vec<u8>>,
}

impl TraceColumns {
    pub(super) fn of(traces: &[Trace]) -> Self {
        let mut columns = Self::default();
        for trace in traces {
            columns
                .ids
                .push(row_id(&trace.topic, trace.author, trace.id));
            columns.lasts.push(trace.last as i64);
            columns.times.push(trace.ts as i64);
            columns.content_hashes.push(trace.gist.0.to_vec());
        }
        columns
    }

    pub(super) fn parameters(&self) -> [&(dyn ToSql + Sync); 4] {
        [&self.ids, &self.lasts, &self.times, &self.content_hashes]
    }
}

/// The statements of [`Rows::write`], prepared on one connection. Each takes an array per column.
pub(super) struct WriteStatements {
    set_values: Statement,
    delete_values: Statement,
    insert_records: Statement,
    insert_traces: Statement,
}

impl WriteStatements {
    pub(super) async fn prepare(client: &Client) -> Result<Self, Error> {
        let (set_values, delete_values, insert_records, insert_traces) = tokio::try_join!(
            client.prepare(SET_VALUES),
            client.prepare(DELETE_VALUES),
            client.prepare(INSERT_RECORDS),
            client.prepare(INSERT_TRACES),
        )?;
        Ok(Self {
            set_values,
            delete_values,
            insert_records,
            insert_traces,
        })
    }
}

/// The `id` column for a batch. Two batches with the same row id are duplicates.
pub(super) fn row_id_of(batch: &Batch) -> Vec<u8> {
    row_id(&batch.topic, batch.author.fingerprint(), batch.id)
}

/// The batch's id comes first because it starts with a timestamp, so new rows sort close together.
fn row_id(topic: &Topic, author: Fingerprint, id: BatchId) -> Vec<u8> {
    [&id.0[..], &author.0, topic.as_str().as_bytes()].concat()
}

pub(super) fn encode(record: &Record) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(record.batch.size_hint());
    record.encode(&mut bytes);
    bytes
}

pub(super) fn decode(bytes: Vec<u8>) -> Result<Record> {
    Record::decode(&mut Reader::new(bytes.into())).map_err(|mut error| {
        error.code = Code::Damaged;
        error
    })
}

/// Reads a row of `termlink_values`.
pub(super) fn key_and_value(row: &Row) -> (String, Bytes) {
    let value: Vec<u8> = row.get(1);
    (row.get(0), value.into())
}

/// PostgreSQL has no unsigned integers, so a number that is too large becomes the largest `bigint`.
pub(super) fn to_bigint(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

pub(super) const SET_VALUES: &str = "
    INSERT INTO termlink_values SELECT * FROM unnest($1::text[], $2::bytea[])
    ON CONFLICT (key) DO UPDATE SET value = excluded.value";

const DELETE_VALUES: &str = "DELETE FROM termlink_values WHERE key = ANY($1)";

const INSERT_RECORDS: &str = "
    INSERT INTO termlink_records SELECT * FROM
    unnest($1::text[], $2::bigint[], $3::bigint[], $4::bytea[], $5::bigint[], $6::bytea[])";

const INSERT_TRACES: &str = "
    INSERT INTO termlink_traces
    SELECT * FROM unnest($1::bytea[], $2::bigint[], $3::bigint[], $4::bytea[])
    ON CONFLICT DO NOTHING";
