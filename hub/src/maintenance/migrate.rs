//! Moves a hub from the embedded store into PostgreSQL, in one transaction.

use std::path::Path;

use termlink_protocol::{Code, Detail, Result};
use tokio::sync::mpsc;

use super::{Contents, check};
use crate::data_dir::require_embedded;
use crate::model::schema;
use crate::service::history::EarlierData;
use crate::store::{Database, Found, Import, Rows, walk};
use crate::util::files::IoContext;
use crate::util::now;
use crate::{DataDir, migrations};

/// Checks the hub in `data`, and copies all of it into an empty schema, or nothing.
///
/// `progress` is given the number of messages copied so far, expired ones included. The log stays
/// on the disk, but no hub starts on it any more.
pub async fn migrate(
    data: &DataDir,
    database: &Database,
    progress: impl FnMut(u64),
) -> Result<Contents> {
    require_embedded(data.path())?;
    let contents = check(data.path())?;
    let credentials = data.credentials()?;
    let import = Import::begin(database).await?;

    // The embedded store keeps the credentials in files. In a database they are a value.
    let mut first_rows = Rows::default();
    let (key, value) = schema::credentials().set(&credentials);
    first_rows.values.insert(key, value);

    copy_log(data.path(), first_rows, &import, progress).await?;
    import.write(&succession(data.path())?).await?;
    copy_blobs(data.path(), &import).await?;

    // The directory is marked first, because a commit that gets no answer may still have happened.
    data.hand_over(&credentials)?;
    if let Err(error) = import.commit().await {
        return Err(Code::OutcomeUnknown
            .error(error.message)
            .detail(Detail::MigrationUnconfirmed));
    }
    Ok(contents)
}

/// Copies `first_rows` and then the log. One segment is read while the one before it is written.
async fn copy_log(
    dir: &Path,
    first_rows: Rows,
    import: &Import<'_>,
    mut progress: impl FnMut(u64),
) -> Result<()> {
    let (sender, mut segments) = mpsc::channel(1);
    let dir = dir.to_owned();
    let reader = tokio::task::spawn_blocking(move || read_log(&dir, first_rows, &sender));

    let mut copied = 0;
    while let Some(rows) = segments.recv().await {
        import.write(&rows).await?;

        for (_, record) in &rows.records {
            copied += record.batch.parts.len() as u64;
        }
        if !rows.records.is_empty() {
            progress(copied);
        }
    }

    reader
        .await
        .map_err(|error| Code::Other.error(error.to_string()))?
}

/// Sends `rows`, and then the rows of each segment of the log.
fn read_log(dir: &Path, mut rows: Rows, sender: &mpsc::Sender<Rows>) -> Result<()> {
    let send = |rows| {
        sender
            .blocking_send(rows)
            .map_err(|_| Code::Other.error("the copy has stopped"))
    };

    walk(dir, |found| {
        match found {
            Found::Segment(..) => send(std::mem::take(&mut rows))?,
            Found::Record(record, tally) => rows.append(tally, record.clone()),
            Found::Trace(trace) => rows.traces.push(trace.clone()),
            Found::Value(key, value) => {
                if key == schema::format().as_str()
                    && let Some(value) = &value
                {
                    migrations::require_known(schema::format().parse(value)?)?;
                }
                rows.values.insert(key.to_owned(), value);
            }
        }
        Ok(())
    })?;
    send(rows)
}

/// The rows by which the hub in the database supersedes the log in `dir`, and every copy of that.
fn succession(dir: &Path) -> Result<Rows> {
    let mut log = EarlierData::default();
    walk(dir, |found| {
        log.take_in(found);
        Ok(())
    })?;

    let mut lineage = log.lineage();
    lineage.restored_at = now().max(lineage.restored_at + 1);

    let mut rows = Rows::default();
    let (key, value) = schema::lineage().set(&lineage);
    rows.values.insert(key, value);
    Ok(rows)
}

async fn copy_blobs(dir: &Path, import: &Import<'_>) -> Result<()> {
    let blobs = dir.join("blobs");
    let Ok(files) = std::fs::read_dir(&blobs) else {
        return Ok(());
    };

    for file in files {
        let file = file.at(&blobs)?;
        let content = std::fs::read(file.path()).at(&file.path())?;
        import
            .put_blob(&file.file_name().to_string_lossy(), &content)
            .await?;
    }
    Ok(())
}
