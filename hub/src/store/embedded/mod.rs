//! The default store: one segmented log, one writer, and an index that the log can rebuild.

mod disk;
mod format;
mod index;
mod log;
mod offline;
mod rewrite;
mod segments;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, RwLock, mpsc};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use termlink_protocol::limits::PAGE_BYTES;
use termlink_protocol::{Code, Error, Record, Result, Topic};
use tokio::sync::oneshot;

use self::disk::Real;
use self::index::{Index, View};
use self::log::Log;
pub(crate) use self::offline::{Found, walk};
use self::segments::Segments;
use self::writer::{Job, Writer};
use super::{Commit, Outcome, Scan, Signals, Store, Watch};
use crate::files::{self, IoContext};

/// A store in a directory. The caller makes sure that only one process opens it.
pub struct Embedded {
    shared: Arc<Shared>,
    jobs: mpsc::Sender<Job>,
    blobs: PathBuf,
}

/// What readers and the writer both use.
struct Shared {
    segments: Segments,
    index: Index,
    signals: Signals,
    /// Held for writing while a segment and its positions in the index change together.
    layout: RwLock<()>,
}

impl Embedded {
    /// Opens or makes `log/`, `index/` and `blobs/` in `dir`, and recovers from a crash.
    ///
    /// Fails, changing nothing, if the log is damaged or of a newer format.
    pub fn open(dir: &Path) -> Result<Self> {
        Self::with_segment_size(dir, log::SEGMENT_BYTES)
    }

    fn with_segment_size(dir: &Path, segment_bytes: u32) -> Result<Self> {
        let (shared, writer) =
            recover(Segments::new(dir.join("log"), Arc::new(Real::new(dir)?)), segment_bytes)?;
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new()
            .name("log-writer".to_owned())
            .spawn(move || writer.run(&queue))
            .map_err(|error| Code::Other.error(format!("cannot start the log writer: {error}")))?;
        let blobs = dir.join("blobs");
        files::make_dir(&blobs)?;
        files::remove_unfinished(&blobs)?;
        Ok(Self { shared, jobs, blobs })
    }

    fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(oneshot::Sender<Result<T>>) -> Job,
    ) -> BoxFuture<'static, Result<T>> {
        let (reply, answer) = oneshot::channel();
        // If the writer is gone, the job's reply channel is dropped, which is reported below.
        let _ = self.jobs.send(job(reply));
        Box::pin(async { answer.await.unwrap_or_else(|_| Err(stopped())) })
    }
}

#[async_trait]
impl Store for Embedded {
    fn commit(&self, commit: Commit) -> BoxFuture<'static, Result<Outcome>> {
        self.ask(|reply| Job::Commit(Box::new(commit), reply))
    }

    async fn read(&self, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>> {
        let (shared, topic) = (self.shared.clone(), topic.clone());
        blocking(move || shared.read(&topic, &offsets)).await
    }

    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()> {
        self.ask(|reply| Job::Erase(topic.clone(), offset, reply)).await
    }

    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()> {
        let path = self.blobs.join(name);
        blocking(move || files::replace(&path, &content)).await
    }

    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.blobs.join(name);
        blocking(move || {
            path.exists().then(|| std::fs::read(&path).map(Bytes::from).at(&path)).transpose()
        })
        .await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.shared.index.get(key)
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>> {
        self.shared.index.scan(&scan)
    }

    fn watch(&self, keys: &[&str]) -> Watch {
        self.shared.signals.watch(keys)
    }

    async fn close(&self) {
        if let Err(error) = self.ask(Job::Close).await {
            tracing::warn!("the index was not saved, and will catch up at the next start: {error}");
        }
    }
}

impl Shared {
    fn read(&self, topic: &Topic, offsets: &Range<u64>) -> Result<Vec<Record>> {
        let _steady = self.layout.read();
        let mut reader = self.segments.reader();
        let (mut records, mut bytes, mut next) = (Vec::new(), 0, offsets.start);
        while next < offsets.end {
            let positions = self.index.positions(topic, next)?;
            if positions.is_empty() {
                break;
            }
            for position in positions {
                let (record, size) = reader.record(position, topic, next)?;
                (next, bytes) = (record.offsets().end, bytes + size);
                records.push(record);
                if next >= offsets.end || bytes >= PAGE_BYTES {
                    return Ok(records);
                }
            }
        }
        Ok(records)
    }
}

fn recover(segments: Segments, segment_bytes: u32) -> Result<(Arc<Shared>, Writer)> {
    let survey = segments.survey()?;
    segments.settle(&survey)?;
    let index = Index::open(&segments, &survey)?;
    let log = Log::resume(segments.clone(), survey, segment_bytes)?;
    let shared = Arc::new(Shared {
        segments,
        index,
        signals: Signals::default(),
        layout: RwLock::default(),
    });
    Ok((shared.clone(), Writer::new(log, shared)))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.unwrap_or_else(|_| Err(stopped()))
}

fn stopped() -> Error {
    Code::OutcomeUnknown.error("the hub's storage has stopped")
}
