//! The one task of a hub that commits. Commits that wait share a transaction, under a lock on the
//! row in `termlink_schema`, which gives all hubs one order.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;
use termlink_protocol::{Batch, Hash, Record, Result};
use tokio::sync::oneshot;
use tokio_postgres::{Row, Statement};

use super::database::Session;
use super::rows::{self, Rows, Writes};
use super::{Failure, Shared, schema};
use crate::store::stage::{Stage, View};
use crate::store::{Commit, Original, Outcome, Tally, Trace};

/// A notification's text must stay below 8000 bytes.
const NOTICE_BYTES: usize = 7000;

pub(super) type Waiting = (Commit, oneshot::Sender<Result<Outcome>>);

pub(super) struct Writer {
    pub(super) session: Session,
    /// Lock, values, originals and notify.
    statements: [Statement; 4],
    writes: Writes,
}

impl Writer {
    pub(super) async fn new(session: Session) -> Result<Self, Failure> {
        let client = &session.client;
        let lock = format!(
            "UPDATE termlink_schema SET commits = commits + 1 RETURNING {}",
            schema::STATE
        );
        let (lock, values, originals, notify, writes) = tokio::try_join!(
            client.prepare(&lock),
            client.prepare(super::VALUES),
            client.prepare(
                "SELECT id, record, last, 0::bigint, NULL::bytea FROM termlink_records WHERE id = ANY($1)
                 UNION ALL SELECT id, NULL, last, ts, gist FROM termlink_traces WHERE id = ANY($1)"
            ),
            client.prepare("SELECT pg_notify('termlink_' || md5(current_schema()), text) FROM unnest($1::text[]) AS text"),
            Writes::prepare(client),
        )?;
        Ok(Self {
            session,
            statements: [lock, values, originals, notify],
            writes,
        })
    }

    /// Commits in two round trips. Even a duplicate or a refusal is told only after a commit that
    /// wrote, and so waited for the standby.
    pub(super) async fn group(
        &self,
        shared: &Shared,
        commits: Vec<Commit>,
    ) -> Result<Vec<Result<Outcome>>, Failure> {
        let (client, [lock, values, originals, notify]) = (&self.session.client, &self.statements);
        let keys = Vec::from_iter(
            commits
                .iter()
                .flat_map(Commit::reads)
                .collect::<BTreeSet<_>>(),
        );
        let ids: Vec<_> = commits
            .iter()
            .filter_map(|commit| commit.batch.as_deref())
            .map(id_of)
            .collect();
        // In this order on the wire, so that the reads see all that came before the lock.
        let ((), state, values, originals) = tokio::try_join!(
            biased;
            client.batch_execute("BEGIN"),
            client.query_one(lock, &[]),
            async { client.query(values, &[&keys]).await },
            async { client.query(originals, &[&ids]).await },
        )?;
        let number = schema::check(&state)?;
        let mut group = Group {
            values: values
                .iter()
                .map(|row| (row.get(0), row.get::<_, Vec<u8>>(1).into()))
                .collect(),
            originals: originals.into_iter().map(|row| (row.get(0), row)).collect(),
            appended: HashMap::new(),
            rows: Rows::default(),
        };
        let outcomes = commits
            .into_iter()
            .map(|commit| commit.apply(&mut group))
            .collect();
        let changed = group.rows.values.keys().map(String::as_str);
        let notices = notices(&format!("{} {number}", shared.name), changed.clone());
        // A COMMIT after a failed statement reports no error, but that statement does.
        tokio::try_join!(
            biased;
            group.rows.write(client, &self.writes),
            async { client.execute(notify, &[&notices]).await },
            client.batch_execute("COMMIT"),
        )?;
        shared.saw(number);
        shared.signals.raise(changed);
        Ok(outcomes)
    }
}

/// Texts that each start with `sender`, and list some of the keys.
fn notices<'a>(sender: &str, keys: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut notices = vec![sender.to_owned()];
    for key in keys {
        match notices.last_mut() {
            Some(last) if last.len() + key.len() < NOTICE_BYTES => last.extend([" ", key]),
            _ => notices.push(format!("{sender} {key}")),
        }
    }
    notices
}

fn id_of(batch: &Batch) -> Vec<u8> {
    rows::id(&batch.topic, batch.author.fingerprint(), batch.id)
}

struct Group {
    values: HashMap<String, Bytes>,
    originals: HashMap<Vec<u8>, Row>,
    /// By id, where a record is in `rows`.
    appended: HashMap<Vec<u8>, usize>,
    rows: Rows,
}

impl View for Group {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        Ok(self
            .rows
            .values
            .get(key)
            .cloned()
            .unwrap_or_else(|| self.values.get(key).cloned()))
    }
}

impl Stage for Group {
    fn original(&self, batch: &Batch) -> Result<Option<Original>> {
        let id = id_of(batch);
        if let Some(&at) = self.appended.get(&id) {
            return Ok(Some(Original::Kept(self.rows.records[at].1.clone())));
        }
        let Some(row) = self.originals.get(&id) else {
            return Ok(None);
        };
        Ok(Some(match row.get(1) {
            Some(record) => Original::Kept(rows::decode(record)?),
            None => Original::Expired(Trace {
                topic: batch.topic.clone(),
                author: batch.author.fingerprint(),
                id: batch.id,
                last: row.get::<_, i64>(2) as u64,
                ts: row.get::<_, i64>(3) as u64,
                gist: row
                    .get::<_, &[u8]>(4)
                    .try_into()
                    .map(Hash)
                    .unwrap_or_default(),
            }),
        }))
    }

    fn append(&mut self, tally: Tally, record: Record) -> Result<()> {
        self.appended
            .insert(id_of(&record.batch), self.rows.records.len());
        self.rows.append(tally, record);
        Ok(())
    }

    fn set(&mut self, key: String, value: Option<Bytes>) -> Result<()> {
        self.rows.values.insert(key, value);
        Ok(())
    }
}
