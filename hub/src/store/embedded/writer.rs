//! The one thread that appends. Commits that arrive during a sync share the next one.

use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::{Batch, Code, Record, Result};
use tokio::sync::oneshot;

use super::Shared;
use super::format::Entry;
use super::log::Log;
use super::segments::Position;
use super::staged::{Slots, Staged, id_key};
use crate::store::stage::{Stage, View};
use crate::store::{Commit, Original, Outcome, Tally};

/// A group takes no more commits once it is this large, which bounds their wait.
const GROUP_BYTES: usize = 2 << 20;
/// With so many saves of the index waiting, the writer waits too, which bounds memory.
const MOST_BACKLOG: usize = 4;

pub(super) enum Job {
    Commit(Box<Commit>, Reply<Outcome>),
    /// Work between two groups.
    Turn(Box<dyn FnOnce(&mut Log) + Send>),
    Close(Reply<()>),
}

type Reply<T> = oneshot::Sender<Result<T>>;

pub(super) struct Writer {
    pub(super) log: Log,
    shared: Arc<Shared>,
    /// The save of the index that runs beside the writer.
    saving: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn new(log: Log, shared: Arc<Shared>) -> Self {
        Self {
            log,
            shared,
            saving: None,
        }
    }

    pub(super) fn run(mut self, queue: &mpsc::Receiver<Job>) {
        while let Ok(job) = queue.recv() {
            if let Some(closed) = self.serve(job, queue) {
                self.saving.take().map(JoinHandle::join);
                let saved = self.shared.index.save();
                drop(self);
                let _ = closed.send(saved);
                return;
            }
            self.save_if_due();
        }
    }

    fn save_if_due(&mut self) {
        let backlog = self.shared.index.backlog();
        let idle = self.saving.as_ref().is_none_or(JoinHandle::is_finished);
        if backlog >= MOST_BACKLOG || (backlog > 0 && idle) {
            self.saving.take().map(JoinHandle::join);
            let shared = self.shared.clone();
            let save = move || {
                _ = shared
                    .index
                    .save()
                    .inspect_err(|error| tracing::warn!("{error}"))
            };
            self.saving = std::thread::Builder::new()
                .name("index".to_owned())
                .spawn(save)
                .ok();
        }
    }

    /// Does `job`, with those in `queue` that can share its sync. A request to close is handed back.
    pub(super) fn serve(&mut self, mut job: Job, queue: &mpsc::Receiver<Job>) -> Option<Reply<()>> {
        loop {
            job = match job {
                Job::Commit(commit, reply) => self.group((commit, reply), queue)?,
                Job::Turn(work) => {
                    work(&mut self.log);
                    return None;
                }
                Job::Close(reply) => return Some(reply),
            };
        }
    }

    /// Commits `first` and those that wait behind it; returns a job that ended the group early.
    fn group(
        &mut self,
        first: (Box<Commit>, Reply<Outcome>),
        queue: &mpsc::Receiver<Job>,
    ) -> Option<Job> {
        let shared = &*self.shared;
        let mut group = match Pending::begin(shared, &mut self.log) {
            Ok(group) => group,
            Err(error) => return first.1.send(Err(error)).ok().and(None),
        };
        let mut outcomes = vec![(first.0.apply(&mut group), first.1)];
        let mut held_over = None;
        while group.bytes.len() < GROUP_BYTES && held_over.is_none() {
            match queue.try_recv() {
                Ok(Job::Commit(commit, reply)) => outcomes.push((commit.apply(&mut group), reply)),
                Ok(other) => held_over = Some(other),
                Err(_) => break,
            }
        }
        // Even a duplicate or a refusal may rest on this group, so every reply waits for its sync.
        let stored = group.store(&mut self.log);
        for (outcome, reply) in outcomes {
            let _ = reply.send(stored.clone().and(outcome));
        }
        held_over
    }
}

/// A group that is being filled.
struct Pending<'a> {
    shared: &'a Shared,
    start: Position,
    bytes: Vec<u8>,
    staged: Staged<'a>,
    /// Set if a commit was staged in part, which spoils the whole group.
    broken: Option<termlink_protocol::Error>,
}

impl<'a> Pending<'a> {
    fn begin(shared: &'a Shared, log: &mut Log) -> Result<Self> {
        let (start, staged) = (log.begin()?, Staged::new(&shared.index));
        shared.last_segment.store(start.segment, Ordering::Relaxed);
        Ok(Self {
            shared,
            start,
            bytes: Vec::new(),
            staged,
            broken: None,
        })
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        let before = self.bytes.len();
        entry.encode(&mut self.bytes);
        let staged = self
            .staged
            .apply(self.start.extent(before..self.bytes.len()), entry);
        staged.inspect_err(|error| self.broken = Some(error.clone()))
    }

    /// Syncs the group and only then lets readers see it.
    fn store(self, log: &mut Log) -> Result<()> {
        self.broken.map_or(Ok(()), Err)?;
        if self.bytes.is_empty() {
            return Ok(());
        }
        let appended = log.append(&self.bytes);
        *crate::lock(&self.shared.failed_write) = appended
            .clone()
            .err()
            .map(|error| (error, std::time::Instant::now()));
        let (number, changes) = (appended?, self.staged.finish());
        let keys: Vec<_> = changes
            .keys()
            .filter(|key| !key.starts_with('~'))
            .cloned()
            .collect();
        self.shared
            .index
            .publish(changes, self.bytes.len(), |checkpoint| {
                checkpoint.next_group = number + 1
            });
        self.shared.signals.raise(keys.iter().map(String::as_str));
        Ok(())
    }
}

impl View for Pending<'_> {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.staged.get(key)
    }
}

impl Stage for Pending<'_> {
    fn original(&self, batch: &Batch) -> Result<Option<Original>> {
        let id = id_key(&batch.topic, batch.author.fingerprint(), batch.id);
        let Some(last) = self.staged.value(&id)? else {
            return Ok(None);
        };
        let lost = || Code::Damaged.error(format!("the index has lost offset {last}"));
        let extent = self
            .staged
            .slots(&batch.topic, last)?
            .first()
            .ok_or_else(lost)?
            .extent;
        let entry = if extent.start < self.start {
            self.shared.segments.fetch(&[extent])?.pop()
        } else {
            let unwritten = &self.bytes[(extent.start.byte - self.start.byte) as usize..];
            Some(Entry::decode(&mut Reader::new(
                unwritten[..extent.size as usize].to_vec().into(),
            ))?)
        };
        match entry {
            Some(Entry::Record(_, record)) => Ok(Some(Original::Kept(record))),
            Some(Entry::Trace(trace)) => Ok(Some(Original::Expired(trace))),
            _ => Err(lost()),
        }
    }

    fn append(&mut self, tally: Tally, record: Record) -> Result<()> {
        self.add(&Entry::Record(tally, record))
    }

    fn set(&mut self, key: String, value: Option<Bytes>) -> Result<()> {
        self.add(&Entry::Value(key, value))
    }
}
