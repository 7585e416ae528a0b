//! Converts what an earlier termlink has stored, once, before the hub serves.
//!
//! The store holds the number of its format, which is the number of [`STEPS`] that it has been
//! through. The number rises only after a step has ended, so a crash makes the next start run that
//! step again. Each step must therefore be safe to repeat.

mod jobs;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use termlink_protocol::{Code, Result};

use crate::Hub;
use crate::model::history::Lineage;
use crate::model::schema;

/// The format that this termlink reads and writes.
pub(crate) const FORMAT: usize = STEPS.len();

/// Add a new step at the end. A released step keeps its place.
const STEPS: &[Step] = &[
    |hub| convert_opened_epoch(hub).boxed(),
    |hub| hub.store.complete_log(),
    |hub| jobs::convert_all(hub).boxed(),
];

type Step = fn(&Hub) -> BoxFuture<'_, Result<()>>;

/// Brings the store to today's [`FORMAT`]. Hubs that start together on one store take turns.
pub(crate) async fn run(hub: &Hub) -> Result<()> {
    if stored_format(hub).await? == FORMAT {
        return Ok(());
    }

    let _lock = hub.store.lock_for_migration().await?;
    // Another hub may have done the work while this one waited for the lock.
    let done = stored_format(hub).await?;

    for (format, step) in (1..).zip(STEPS).skip(done) {
        tracing::info!("converting the stored data to format {format}; this happens once");
        step(hub).await.map_err(|error| {
            error.context(format!("cannot convert the data to format {format}"))
        })?;

        let mut tx = hub.transaction();
        tx.put(schema::format(), &format);
        tx.commit().await?;
    }
    Ok(())
}

/// The format of the store's data. Fails if it is newer than this termlink knows.
pub(crate) async fn stored_format(hub: &Hub) -> Result<usize> {
    let format = hub.get(&schema::format()).await?.unwrap_or(0);
    require_known(format)?;
    Ok(format)
}

/// Fails with `Conflict` if a newer termlink has written data of this format.
pub(crate) fn require_known(format: usize) -> Result<()> {
    if format <= FORMAT {
        return Ok(());
    }

    Err(Code::Conflict
        .error(format!(
            "the hub's data has format {format}, and this termlink knows {FORMAT}"
        ))
        .hint("Run the newer termlink that wrote it. Nothing was changed."))
}

/// Replaces the key in which termlink 0.1.0 kept its epoch with a lineage.
async fn convert_opened_epoch(hub: &Hub) -> Result<()> {
    hub.transact(async |tx| {
        let Some(epoch) = tx.get(&schema::opened_epoch()).await? else {
            return Ok(());
        };

        if tx.get(&schema::lineage()).await?.is_none() {
            let lineage = Lineage {
                epoch,
                ..Lineage::default()
            };
            tx.put(schema::lineage(), &lineage);
        }
        tx.delete(schema::opened_epoch());
        Ok(())
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Embedded;
    use crate::{DataDir, Options};

    #[tokio::test]
    async fn a_new_store_has_todays_format() {
        let dir = tempfile::tempdir().unwrap();
        let hub = open(&lock(&dir)).await.unwrap();

        assert_eq!(stored_format(&hub).await, Ok(FORMAT));
    }

    #[tokio::test]
    async fn an_interrupted_migration_is_finished_at_the_next_start() {
        for format in 0..FORMAT {
            let dir = tempfile::tempdir().unwrap();
            let data = lock(&dir);
            leave_at_format(&data, format).await;

            let hub = open(&data).await.unwrap();
            assert_eq!(stored_format(&hub).await, Ok(FORMAT));
        }
    }

    #[tokio::test]
    async fn a_newer_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let data = lock(&dir);
        leave_at_format(&data, FORMAT + 1).await;

        let error = open(&data).await.err().unwrap();
        assert_eq!(error.code, Code::Conflict);
    }

    fn lock(dir: &tempfile::TempDir) -> DataDir {
        DataDir::lock(&dir.path().join("hub")).unwrap()
    }

    async fn open(data: &DataDir) -> Result<Hub> {
        let credentials = data.credentials()?;
        let store = Embedded::open(data.path())?;
        Hub::open(&credentials, store, Options::new(Vec::new())).await
    }

    async fn leave_at_format(data: &DataDir, format: usize) {
        let hub = open(data).await.unwrap();
        let mut tx = hub.transaction();
        tx.put(schema::format(), &format);
        tx.commit().await.unwrap();
        hub.store.close().await;
    }
}
