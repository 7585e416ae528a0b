//! The default store: one segmented log, one writer, and an index that the log can rebuild.

mod disk;
mod format;
mod index;
mod live;
mod log;
mod offline;
mod rewrite;
mod segments;
#[cfg(test)]
mod simulation;
mod staged;
#[cfg(test)]
mod tests;
mod tree;
mod writer;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, RwLock, mpsc};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use termlink_protocol::limits::PAGE_BYTES;
use termlink_protocol::{Code, Error, Millis, Record, Result, Topic};
use tokio::sync::oneshot;

use self::disk::Real;
use self::format::Entry;
#[cfg(fuzzing)]
pub use self::format::exercise;
use self::index::Index;
use self::live::Live;
use self::log::Log;
pub(crate) use self::offline::{Found, salvage, walk};
use self::rewrite::Rewrite;
use self::segments::Segments;
use self::staged::Slots;
use self::writer::{Job, Writer};
use super::stage::View;
use super::{Commit, Outcome, Scan, Signals, Store, Watch};
use crate::files;
use crate::model::schema::LIVE;

/// How long a hub is unready after it has found its disk full.
const FULL_FOR: Duration = Duration::from_secs(30);

/// A store in a directory. The caller makes sure that only one process opens it.
pub struct Embedded {
    shared: Arc<Shared>,
    jobs: mpsc::Sender<Job>,
    blobs: PathBuf,
    live: Live,
    /// One rewrite at a time. It stays locked until the rewrite ends, even if its caller has gone.
    rewriting: Arc<tokio::sync::Mutex<()>>,
}

/// What readers and the writer both use.
struct Shared {
    segments: Segments,
    index: Index,
    signals: Signals,
    /// Held for writing while a segment and its positions in the index change together.
    layout: RwLock<()>,
    last_segment: AtomicU32,
    /// The last write, if it failed.
    failed_write: Mutex<Option<(Error, Instant)>>,
}

impl Embedded {
    /// Opens or makes `log/`, `index/` and `blobs/` in `dir`, and recovers from a crash.
    ///
    /// Fails, changing nothing, if the log is damaged or of a newer format.
    pub fn open(dir: &Path) -> Result<Self> {
        Self::with_segment_size(dir, log::SEGMENT_BYTES)
    }

    fn with_segment_size(dir: &Path, segment_bytes: u32) -> Result<Self> {
        let (shared, writer) = recover(
            Segments::new(dir.join("log"), Arc::new(Real::new(dir)?)),
            segment_bytes,
        )?;
        let (jobs, queue) = mpsc::channel();
        std::thread::Builder::new()
            .name("log-writer".to_owned())
            .spawn(move || writer.run(&queue))
            .map_err(|error| Code::Other.error(format!("cannot start the log writer: {error}")))?;
        let blobs = dir.join("blobs");
        files::make_dir(&blobs)?;
        files::remove_unfinished(&blobs)?;
        Ok(Self {
            shared,
            jobs,
            blobs,
            live: Live::default(),
            rewriting: Arc::default(),
        })
    }

    /// Rewrites the segments that `choose` names, on a thread of its own.
    async fn rewrite(
        &self,
        choose: impl FnOnce(&Shared) -> Result<Vec<u32>> + Send + 'static,
        erase: Option<(Topic, u64)>,
        now: Millis,
    ) -> Result<()> {
        let (shared, jobs) = (self.shared.clone(), self.jobs.clone());
        let turn = self.rewriting.clone().lock_owned().await;
        blocking(move || {
            let _turn = turn;
            let rewrite = |number| {
                between_groups(&jobs, move |log| log.leave(number))?;
                let (ready, same) = (
                    Rewrite::prepare(&shared, number, erase.as_ref(), now)?,
                    shared.clone(),
                );
                between_groups(&jobs, move |log| ready.swap(&same, log))?;
                shared.index.save()
            };
            // One that is damaged, or too large for the room left, must not hold up the others.
            let outcomes: Vec<_> = choose(&shared)?.into_iter().map(rewrite).collect();
            outcomes.into_iter().collect()
        })
        .await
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
        if Live::takes(&commit) {
            return Box::pin(std::future::ready(Ok(self
                .live
                .commit(commit, &self.shared.signals))));
        }
        self.ask(|reply| Job::Commit(Box::new(commit), reply))
    }

    async fn read(&self, topic: &Topic, offsets: Range<u64>) -> Result<Vec<Record>> {
        // What was just written is in the system's cache, and not worth a change of threads.
        if let [slot] = self.shared.index.slots(topic, offsets.start)?[..]
            && slot.extent.start.segment == self.shared.last_segment()
            && slot.last + 1 >= offsets.end
            && let Ok(_steady) = self.shared.layout.try_read()
        {
            return self.shared.read_steadily(topic, &offsets);
        }
        let (shared, topic) = (self.shared.clone(), topic.clone());
        blocking(move || shared.read(&topic, &offsets)).await
    }

    async fn erase(&self, topic: &Topic, offset: u64) -> Result<()> {
        let (topic, erase) = (topic.clone(), Some((topic.clone(), offset)));
        let choose =
            move |shared: &Shared| rewrite::holding(shared, &topic, offset).map(Vec::from_iter);
        self.rewrite(choose, erase, crate::now()).await
    }

    async fn reclaim(&self, thorough: bool, now: Millis) -> Result<()> {
        let choose = move |shared: &Shared| rewrite::due(shared, thorough, now).map(Vec::from_iter);
        self.rewrite(choose, None, now).await
    }

    async fn put_blob(&self, name: &str, content: Bytes) -> Result<()> {
        let path = self.blobs.join(name);
        blocking(move || files::replace(&path, &content)).await
    }

    async fn get_blob(&self, name: &str) -> Result<Option<Bytes>> {
        let path = self.blobs.join(name);
        blocking(move || Ok(files::read(&path)?.map(Bytes::from))).await
    }

    async fn delete_blob(&self, name: &str) -> Result<()> {
        let path = self.blobs.join(name);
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

    fn writable(&self) -> Result<()> {
        // A full disk may have room again, which only the next post would show.
        let still_holds =
            |(error, at): &(Error, Instant)| error.code != Code::Io || at.elapsed() < FULL_FOR;
        crate::lock(&self.shared.failed_write)
            .clone()
            .filter(still_holds)
            .map_or(Ok(()), |(error, _)| Err(error))
    }

    async fn size(&self) -> Result<u64> {
        let dir = self.blobs.with_file_name("");
        blocking(move || Ok(files::size(&dir))).await
    }

    async fn close(&self) {
        let closed = self.ask(Job::Close).await;
        // A rewrite that was under way must be over before another process may have the files.
        let _over = self.rewriting.lock().await;
        if let Err(error) = closed {
            tracing::warn!("the index was not saved, and will catch up at the next start: {error}");
        }
    }
}

impl Shared {
    fn read(&self, topic: &Topic, offsets: &Range<u64>) -> Result<Vec<Record>> {
        let _steady = self.layout.read();
        self.read_steadily(topic, offsets)
    }

    /// The caller holds `layout`.
    fn read_steadily(&self, topic: &Topic, offsets: &Range<u64>) -> Result<Vec<Record>> {
        let (mut slots, mut bytes, mut next) = (Vec::new(), 0, offsets.start);
        'page: while next < offsets.end {
            let block = self.index.slots(topic, next)?;
            if block.is_empty() {
                break;
            }
            for slot in block {
                if slot.is_trace || next >= offsets.end || bytes >= PAGE_BYTES {
                    break 'page;
                }
                (next, bytes) = (slot.last + 1, bytes + slot.extent.size as usize);
                slots.push(slot);
            }
        }
        let extents: Vec<_> = slots.iter().map(|slot| slot.extent).collect();
        let (mut records, mut next) = (Vec::with_capacity(slots.len()), offsets.start);
        for (slot, entry) in slots.iter().zip(self.segments.fetch(&extents)?) {
            match entry {
                Entry::Record(_, record)
                    if record.batch.topic == *topic && record.offsets().end == slot.last + 1 =>
                {
                    if record.offset > next {
                        break;
                    }
                    next = slot.last + 1;
                    records.push(record);
                }
                _ => {
                    let (at, reason) = (
                        slot.extent.start,
                        format!("offset {} of {topic} is not there", slot.last),
                    );
                    return Err(self
                        .segments
                        .damage(at.segment, at.byte, reason)
                        .hint("Stop the hub, delete its index directory and start it again."));
                }
            }
        }
        Ok(records)
    }

    fn last_segment(&self) -> u32 {
        self.last_segment.load(Ordering::Relaxed)
    }
}

/// Has the writer do `work`, and waits for it.
fn between_groups(
    jobs: &mpsc::Sender<Job>,
    work: impl FnOnce(&mut Log) -> Result<()> + Send + 'static,
) -> Result<()> {
    let (reply, answer) = mpsc::channel();
    let _ = jobs.send(Job::Turn(Box::new(move |log| _ = reply.send(work(log)))));
    answer.recv().unwrap_or_else(|_| Err(stopped()))
}

fn recover(segments: Segments, segment_bytes: u32) -> Result<(Arc<Shared>, Writer)> {
    let survey = segments.survey()?;
    segments.settle(&survey)?;
    let index = Index::open(&segments, &survey)?;
    let last_segment = AtomicU32::new(survey.headers.len().saturating_sub(1) as u32);
    let log = Log::resume(segments.clone(), survey, segment_bytes)?;
    let shared = Arc::new(Shared {
        segments,
        index,
        signals: Signals::default(),
        layout: RwLock::default(),
        last_segment,
        failed_write: Mutex::default(),
    });
    Ok((shared.clone(), Writer::new(log, shared)))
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
