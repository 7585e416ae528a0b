//! The one thread that appends to the log. Commits that arrive during a sync share the next sync.

use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::{Batch, Code, Error, Record, Result};
use tokio::sync::oneshot;

use super::format::Entry;
use super::index::{IndexUpdate, SlotLookup, batch_id_key};
use super::log::Log;
use super::segments::{Extent, Position};
use super::shared::Shared;
use crate::store::{Commit, Lookup, OpenGroup, Original, Outcome, Tally};

/// A group takes no more commits once it is this large, which bounds their wait.
const GROUP_BYTES: usize = 2 << 20;
/// When this many saves of the index are due, the writer waits for one, which bounds memory.
const MAX_SAVES_DUE: usize = 4;

/// What the writer can be asked to do.
pub(super) enum Command {
    Commit(Box<Commit>, Reply<Outcome>),
    /// Runs a function on the log, between two groups.
    WithLog(Box<dyn FnOnce(&mut Log) + Send>),
    /// Saves the index and ends the thread.
    Close(Reply<()>),
}

pub(super) type Reply<T> = oneshot::Sender<Result<T>>;

pub(super) struct Writer {
    pub(super) log: Log,
    shared: Arc<Shared>,
    /// The thread that saves the index while the writer goes on.
    saver: Option<JoinHandle<()>>,
}

impl Writer {
    pub(super) fn new(log: Log, shared: Arc<Shared>) -> Self {
        Self {
            log,
            shared,
            saver: None,
        }
    }

    /// Handles commands until the store is closed or dropped.
    pub(super) fn run(mut self, queue: &mpsc::Receiver<Command>) {
        while let Ok(command) = queue.recv() {
            if let Some(close_reply) = self.handle(command, queue) {
                self.close(close_reply);
                return;
            }
            self.save_index_if_due();
        }
    }

    /// Handles `first`, along with the commits in `queue` that can share its sync.
    ///
    /// If it meets a request to close, it returns that request's reply channel.
    pub(super) fn handle(
        &mut self,
        first: Command,
        queue: &mpsc::Receiver<Command>,
    ) -> Option<Reply<()>> {
        let mut next = Some(first);
        while let Some(command) = next.take() {
            match command {
                Command::Commit(commit, reply) => next = self.commit_group(*commit, reply, queue),
                Command::WithLog(work) => work(&mut self.log),
                Command::Close(reply) => return Some(reply),
            }
        }
        None
    }

    /// Commits `first` and the commits that wait behind it, as one group.
    ///
    /// A command of another kind ends the group, and is returned to be handled next.
    fn commit_group(
        &mut self,
        first: Commit,
        first_reply: Reply<Outcome>,
        queue: &mpsc::Receiver<Command>,
    ) -> Option<Command> {
        let mut group = match PendingGroup::begin(&self.shared, &mut self.log) {
            Ok(group) => group,
            Err(error) => {
                self.shared.record_failed_write(&error, &self.log);
                let _ = first_reply.send(Err(error));
                return None;
            }
        };

        let mut outcomes = vec![(first.apply(&mut group), first_reply)];
        let mut next_command = None;
        while group.bytes.len() < GROUP_BYTES && next_command.is_none() {
            match queue.try_recv() {
                Ok(Command::Commit(commit, reply)) => {
                    outcomes.push((commit.apply(&mut group), reply))
                }
                Ok(other) => next_command = Some(other),
                Err(_) => break,
            }
        }

        // Even a duplicate or a refusal may depend on this group, so every reply waits for its sync.
        let stored = group.store(&mut self.log);
        for (outcome, reply) in outcomes {
            let _ = match &stored {
                Ok(()) => reply.send(outcome),
                Err(error) => reply.send(Err(error.clone())),
            };
        }
        next_command
    }

    fn save_index_if_due(&mut self) {
        let saves_due = self.shared.index.saves_due();
        let saver_is_busy = self
            .saver
            .as_ref()
            .is_some_and(|saver| !saver.is_finished());
        if saves_due == 0 || (saver_is_busy && saves_due < MAX_SAVES_DUE) {
            return;
        }
        self.wait_for_saver();

        let shared = self.shared.clone();
        let save = move || {
            if let Err(error) = shared.index.save() {
                tracing::warn!("{error}");
            }
        };
        self.saver = std::thread::Builder::new()
            .name("index".to_owned())
            .spawn(save)
            .ok();
    }

    fn wait_for_saver(&mut self) {
        if let Some(saver) = self.saver.take() {
            let _ = saver.join();
        }
    }

    fn close(mut self, reply: Reply<()>) {
        self.wait_for_saver();
        let saved = self.shared.index.save();

        // The log's file is closed before the caller hears that the store is.
        drop(self);
        let _ = reply.send(saved);
    }
}

/// A group that is being filled. Only the writer sees it.
struct PendingGroup<'a> {
    shared: &'a Shared,
    /// Where the group's first entry will be in the log.
    start: Position,
    /// The encoded entries.
    bytes: Vec<u8>,
    update: IndexUpdate<'a>,
    /// Set if only a part of some commit was added. The whole group must then fail.
    error: Option<Error>,
}

impl<'a> PendingGroup<'a> {
    fn begin(shared: &'a Shared, log: &mut Log) -> Result<Self> {
        let start = log.begin_group()?;
        shared.set_last_segment(start.segment);

        Ok(Self {
            shared,
            start,
            bytes: Vec::new(),
            update: IndexUpdate::new(&shared.index),
            error: None,
        })
    }

    fn add(&mut self, entry: &Entry) -> Result<()> {
        let before = self.bytes.len();
        entry.encode(&mut self.bytes);
        let extent = self.start.extent(before..self.bytes.len());

        if let Err(error) = self.update.add(extent, entry) {
            self.error = Some(error.clone());
            return Err(error);
        }
        Ok(())
    }

    /// Syncs the group, and only then lets readers see it.
    fn store(self, log: &mut Log) -> Result<()> {
        if let Some(error) = self.error {
            return Err(error);
        }
        if self.bytes.is_empty() {
            return Ok(());
        }

        let number = match log.append(&self.bytes) {
            Ok(number) => number,
            Err(error) => {
                self.shared.record_failed_write(&error, log);
                return Err(error);
            }
        };
        self.shared.record_successful_write();

        // Nobody watches the index's own keys, which start with `~`.
        let changes = self.update.into_changes();
        let watched: Vec<_> = changes
            .keys()
            .filter(|key| !key.starts_with('~'))
            .cloned()
            .collect();
        self.shared
            .index
            .publish_group(number, changes, self.bytes.len());
        self.shared
            .signals
            .raise(watched.iter().map(String::as_str));
        Ok(())
    }

    /// Reads an entry from the log, or from this group if it is not written yet.
    fn entry_at(&self, extent: Extent) -> Result<Option<Entry>> {
        if extent.start < self.start {
            return Ok(self.shared.segments.fetch(&[extent])?.pop());
        }

        let from = (extent.start.byte - self.start.byte) as usize;
        let bytes = Bytes::copy_from_slice(&self.bytes[from..from + extent.size as usize]);
        Ok(Some(Entry::decode(&mut Reader::new(bytes))?))
    }
}

impl Lookup for PendingGroup<'_> {
    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.update.get(key)
    }
}

impl OpenGroup for PendingGroup<'_> {
    fn original(&self, batch: &Batch) -> Result<Option<Original>> {
        let id_key = batch_id_key(&batch.topic, batch.author.fingerprint(), batch.id);
        let Some(last) = self.update.value(&id_key)? else {
            return Ok(None);
        };

        let lost = || Code::Damaged.error(format!("the index has lost offset {last}"));
        let slots = self.update.slots(&batch.topic, last)?;
        let slot = slots.first().ok_or_else(lost)?;

        match self.entry_at(slot.extent)? {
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
