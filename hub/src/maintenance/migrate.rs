//! Moving an embedded hub into PostgreSQL, in one transaction.

use termlink_protocol::{Code, Result};
use tokio::sync::mpsc;

use super::rows::{Rows, Writes};
use super::{Database, PUT_BLOB, schema};
use crate::DataDir;
use crate::files::IoContext;
use crate::maintenance::{self, Contents};
use crate::store::{Found, walk};

/// Checks the hub in `data`, and copies all of it into an empty schema, or nothing. `progress` is
/// given the messages copied so far, expired ones too. The log stays, but no longer opens.
pub async fn migrate(
    data: &DataDir,
    database: &Database,
    mut progress: impl FnMut(u64),
) -> Result<Contents> {
    let (dir, failed) = (data.path().to_owned(), |error| database.failed(&error));
    let (contents, credentials) = (maintenance::check(&dir)?, data.credentials()?);
    let session = database.connect(|_| {}).await?;
    let client = &session.client;
    client
        .batch_execute("BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0")
        .await
        .map_err(failed)?;
    schema::update(database, client).await?;
    let look = "SELECT EXISTS (SELECT FROM termlink_values) FROM termlink_schema FOR UPDATE";
    if client.query_one(look, &[]).await.map_err(failed)?.get(0) {
        return Err(Code::Conflict
            .error(format!("{database} holds a hub already"))
            .hint(
                "Name an empty database, or a new schema with `?schema=NAME`. Nothing was changed.",
            ));
    }

    let (writes, (parts, mut segments)) = (
        Writes::prepare(client).await.map_err(failed)?,
        mpsc::channel(1),
    );
    let mut rows = Rows::default();
    rows.values
        .extend([crate::model::schema::credentials().set(&credentials)]);
    let reading = tokio::task::spawn_blocking(move || {
        let send = |rows| {
            parts
                .blocking_send(rows)
                .map_err(|_| Code::Other.error("the copy has stopped"))
        };
        walk(&dir, |found| {
            match found {
                Found::Segment(..) => send(std::mem::take(&mut rows))?,
                Found::Record(record, tally) => rows.append(tally, record.clone()),
                Found::Trace(trace) => rows.traces.push(trace.clone()),
                Found::Value(key, value) => _ = rows.values.insert(key.to_owned(), value),
            }
            Ok(())
        })?;
        send(rows)
    });
    let mut copied = 0;
    while let Some(rows) = segments.recv().await {
        rows.write(client, &writes).await.map_err(failed)?;
        copied += rows
            .records
            .iter()
            .map(|(_, record)| record.batch.parts.len() as u64)
            .sum::<u64>();
        if !rows.records.is_empty() {
            progress(copied);
        }
    }
    reading
        .await
        .map_err(|error| Code::Other.error(error.to_string()))??;
    let blobs = data.path().join("blobs");
    for blob in std::fs::read_dir(&blobs).into_iter().flatten() {
        let blob = blob.at(&blobs)?;
        let (name, content) = (
            blob.file_name(),
            std::fs::read(blob.path()).at(&blob.path())?,
        );
        client
            .execute(PUT_BLOB, &[&name.to_string_lossy(), &content])
            .await
            .map_err(failed)?;
    }
    // First, since a commit that gets no answer may still have happened.
    data.hand_over(&credentials)?;
    client
        .batch_execute("COMMIT")
        .await
        .map(|()| contents)
        .map_err(|error| {
            Code::OutcomeUnknown
                .error(failed(error).message)
                .hint("Try `termlink hub start --store URL`: it starts only if the copy was made.")
        })
}
