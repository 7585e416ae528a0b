//! The default store: one segmented log, one writer, and an index that the log can rebuild.
//!
//! A commit goes to the `writer` thread, which gathers commits into a group, appends the group to
//! the `log`, syncs it, and only then updates the `index` and replies. Readers look up positions in
//! the index and fetch the records from the `segments`. The `compactor` takes data off the disk.

mod compactor;
mod disk;
mod expired;
mod folder;
mod format;
mod group;
mod health;
mod index;
mod live;
mod log;
mod offline;
mod position;
mod replies;
mod reserve;
mod rewrite;
mod segments;
mod selection;
mod shared;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use termlink_protocol::{Code, Error, Millis, Record, Result, Topic};
use tokio::sync::oneshot;

use self::compactor::Compactor;
#[cfg(fuzzing)]
pub use self::format::exercise;
use self::index::Index;
pub use self::index::IndexEngine;
use self::live::Live;
use self::log::Log;
pub(crate) use self::offline::{Found, salvage, walk};
use self::reserve::Reserve;
use self::segments::Segments;
use self::shared::Shared;
use self::writer::{Command, Reply, Writer};
use super::{Commit, Lookup, Outcome, Scan, Store, Watch};
use crate::model::schema::LIVE;
use crate::store::Reclaim;
use crate::util::files;

/// A store in a directory. The caller makes sure that only one process opens it.
pub struct Embedded {
    dir: PathBuf,
    shared: Arc<Shared>,
    writer: mpsc::Sender<Command>,
    live: Live,
    /// Allows one rewrite at a time. It stays locked until the rewrite ends, even if its caller has gone.
    rewrite_lock: Arc<tokio::sync::Mutex<()>>,
}

impl Embedded {
    /// Opens or makes the log, the index and `blobs/` in `dir`, and recovers from a crash.
    /// The index uses the engine that the directory remembers, or else the default.
    ///
    /// Fails, changing nothing, if the log is damaged or of a newer format.
    pub fn open(dir: &Path) -> Result<Self> {
        Self::open_with_index(dir, IndexEngine::remembered_in(dir)?)
    }

    /// Opens the store as [`open`](Self::open) does, but with `engine`, which the directory then
    /// remembers. A change of engine rebuilds the index from the log.
    pub fn open_with_index(dir: &Path, engine: IndexEngine) -> Result<Self> {
        Self::open_with_segment_size(dir, engine, log::SEGMENT_BYTES)
    }

    fn open_with_segment_size(dir: &Path, engine: IndexEngine, segment_bytes: u32) -> Result<Self> {
        engine.check_other_indexes(dir)?;
        let segments = Segments::in_dir(dir, engine)?;
        let (shared, writer) = recover(segments, Reserve::in_dir(dir), segment_bytes)?;
        engine.take_over(dir, &shared.index)?;
        shared.resize_reserve();

        let (commands, queue) = mpsc::channel();
        std::thread::Builder::new()
            .name("log-writer".to_owned())
            .spawn(move || writer.run(&queue))
            .map_err(|error| Code::Other.error(format!("cannot start the log writer: {error}")))?;

        let blobs = dir.join(BLOBS);
        files::make_dir(&blobs)?;
        files::remove_unfinished(&blobs)?;

        Ok(Self {
            dir: dir.to_owned(),
            shared,
            writer: commands,
            live: Live::default(),
            rewrite_lock: Arc::default(),
        })
    }

    /// Queues a command for the writer at once, and returns a future for its reply.
    fn ask_writer<T: Send + 'static>(
        &self,
        command: impl FnOnce(Reply<T>) -> Command,
    ) -> BoxFuture<'static, Result<T>> {
        let (reply, answer) = oneshot::channel();
        // If the writer is gone, `reply` is dropped with the command, and the future reports that.
        let _ = self.writer.send(command(reply));
        Box::pin(async { answer.await.unwrap_or_else(|_| Err(stopped())) })
    }

    /// Runs `work` on a blocking thread, once no other compaction is under way.
    async fn compact(
        &self,
        now: Millis,
        work: impl FnOnce(&Compactor) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let compactor = Compactor {
            shared: self.shared.clone(),
            writer: self.writer.clone(),
            now,
        };
        let guard = self.rewrite_lock.clone().lock_owned().await;

        blocking(move || {
            let _only_rewrite = guard;
            work(&compactor)
        })
        .await
    }

    fn blob_path(&self, name: &str) -> PathBuf {
        self.dir.join(BLOBS).join(name)
    }
}

#[async_trait]
impl Store for Embedded {
    fn commit(&self, commit: Commit) -> BoxFuture<'static, Result<Outcome>> {
        if Live::handles(&commit) {
            let outcome = self.live.commit(commit, &self.shared.signals);
            return Box::pin(std::future::ready(Ok(outcome)));
        }
        self.ask_writer(|reply| Command::Commit(Box::new(commit), reply))
    }

    async fn read(&self, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>> {
        if let Some(records) = self.shared.read_if_cached(topic, &offsets)? {
            return Ok(records);
        }

        let shared = self.shared.clone();
        let topic = topic.clone();
        blocking(move || shared.read(&topic, &offsets)).await
    }

    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()> {
        self.erase_many(topic, &[offset]).await
    }

    async fn erase_many(&self, topic: &Topic, offsets: &[u64]) -> Result<()> {
        let topic = topic.clone();
        let offsets = offsets.iter().copied().collect();
        self.compact(KEEP_TRACES, move |compactor| {
            compactor.erase(topic, offsets)
        })
        .await
    }

    async fn purge(&self, prefixes: &[String]) -> Result<()> {
        if prefixes.is_empty() {
            return Ok(());
        }

        let prefixes = prefixes.to_vec();
        self.compact(KEEP_TRACES, move |compactor| compactor.purge(prefixes))
            .await
    }

    async fn reclaim(&self, effort: Reclaim, now: Millis) -> Result<()> {
        self.compact(now, move |compactor| compactor.reclaim(effort))
            .await
    }

    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()> {
        let path = self.blob_path(name);
        let shared = self.shared.clone();
        blocking(move || {
            // Like a post, a file must not take the room that the reserve has given up.
            shared.reserve.fill()?;
            files::replace(&path, &content)
        })
        .await
    }

    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.blob_path(name);
        let content = blocking(move || files::read(&path)).await?;
        Ok(content.map(Bytes::from))
    }

    async fn delete_blob(&self, name: &str) -> Result<()> {
        let path = self.blob_path(name);
        blocking(move || files::remove(&path)).await
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        if key.starts_with(LIVE) {
            Ok(self.live.get(key))
        } else {
            self.shared.index.get(key)
        }
    }

    async fn scan(&self, scan: Scan) -> Result<Vec<(String, Bytes)>> {
        if scan.keys.start.starts_with(LIVE) {
            Ok(self.live.scan(scan))
        } else {
            self.shared.index.scan(&scan)
        }
    }

    fn watch(&self, keys: &[&str]) -> Watch {
        self.shared.signals.watch(keys)
    }

    async fn assist(&self) {
        if let Err(error) = self.shared.replies.hand_out().await {
            tracing::warn!(
                "the log's thread hands out its replies by itself, which is slower: {error}"
            );
        }
    }

    fn writable(&self) -> Result<()> {
        self.shared.writable()
    }

    fn failed_compactions(&self) -> u64 {
        self.shared.failed_saves.load(Ordering::Relaxed)
    }

    async fn size(&self) -> Result<u64> {
        let dir = self.dir.clone();
        blocking(move || Ok(files::size(&dir))).await
    }

    async fn close(&self) {
        let saved = self.ask_writer(Command::Close).await;
        // A rewrite that was under way must be over before another process may have the files.
        let _no_rewrite = self.rewrite_lock.lock().await;
        if let Err(error) = saved {
            tracing::warn!("the index was not saved, and will catch up at the next start: {error}");
        }

        let shared = self.shared.clone();
        let _ = tokio::task::spawn_blocking(move || shared.index.close()).await;
    }
}

/// Checks the log, repairs what a crash has left, and brings the index up to date.
fn recover(
    segments: Segments,
    reserve: Reserve,
    segment_bytes: u32,
) -> Result<(Arc<Shared>, Writer)> {
    let survey = segments.survey()?;
    segments.make_durable(&survey)?;
    let index = Index::open(&segments, &survey)?;

    let last_segment = survey.last_segment();
    let log = Log::resume(segments.clone(), survey, segment_bytes)?;

    let shared = Arc::new(Shared::new(segments, index, reserve, last_segment));
    let writer = Writer::new(log, shared.clone());
    Ok((shared, writer))
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .unwrap_or_else(|_| Err(stopped()))
}

fn stopped() -> Error {
    Code::OutcomeUnknown.error("the hub's storage has stopped")
}

/// The folder that holds the chunks of attachments.
const BLOBS: &str = "blobs";
/// The time for a rewrite that is to drop no trace. Only a sweep knows which are old enough.
const KEEP_TRACES: Millis = 0;
