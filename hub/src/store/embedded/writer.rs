//! The one thread that appends. Commits that arrive during a sync share the next one.

use std::sync::{Arc, mpsc};

use termlink_protocol::codec::Reader;
use termlink_protocol::{Batch, Code, Record, Result, Topic};
use tokio::sync::oneshot;

use super::format::Entry;
use super::index::{Staged, View};
use super::log::Log;
use super::segments::Position;
use super::{Shared, rewrite};
use crate::keys;
use crate::store::{Commit, Outcome, Sequenced, sequence};

/// A group takes no more commits once it is this large, which bounds their wait.
const GROUP_BYTES: usize = 2 << 20;

pub(super) enum Job {
    Commit(Box<Commit>, Reply<Outcome>),
    Erase(Topic, u64, Reply<()>),
    Close(Reply<()>),
}

type Reply<T> = oneshot::Sender<Result<T>>;

pub(super) struct Writer {
    log: Log,
    shared: Arc<Shared>,
}

impl Writer {
    pub(super) fn new(log: Log, shared: Arc<Shared>) -> Self {
        Self { log, shared }
    }

    pub(super) fn run(mut self, queue: &mpsc::Receiver<Job>) {
        while let Ok(job) = queue.recv() {
            if let Some(closed) = self.serve(job, queue) {
                let saved = self.shared.index.save();
                drop(self);
                let _ = closed.send(saved);
                return;
            }
        }
    }

    /// Does `job`, with those in `queue` that can share its sync. A request to close is handed back.
    pub(super) fn serve(&mut self, mut job: Job, queue: &mpsc::Receiver<Job>) -> Option<Reply<()>> {
        loop {
            job = match job {
                Job::Commit(commit, reply) => self.group((commit, reply), queue)?,
                Job::Erase(topic, offset, reply) => {
                    let _ = reply.send(rewrite::erase(&self.shared, &mut self.log, &topic, offset));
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
        let mut outcomes = vec![(group.add(*first.0), first.1)];
        let mut held_over = None;
        while group.bytes.len() < GROUP_BYTES && held_over.is_none() {
            match queue.try_recv() {
                Ok(Job::Commit(commit, reply)) => outcomes.push((group.add(*commit), reply)),
                Ok(other) => held_over = Some(other),
                Err(_) => break,
            }
        }
        // Even a duplicate or a refusal may rest on this group, so every reply waits for its sync.
        let stored = group.store(&mut self.log);
        for (outcome, reply) in outcomes {
            let _ = reply.send(stored.clone().and(outcome));
        }
        if let Ok(Some(number)) = stored
            && let Err(error) = shared.index.save_if_due(number)
        {
            tracing::warn!("{error}");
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
        let (start, staged) = (log.begin()?, Staged::next_group(&shared.index)?);
        Ok(Self { shared, start, bytes: Vec::new(), staged, broken: None })
    }

    fn add(&mut self, Commit { batch, refusal, expect, writes }: Commit) -> Result<Outcome> {
        let (mut record, mut delivered) = (None, None);
        if let Some(batch) = batch {
            let head = self.staged.value(&keys::head(&batch.topic))?.unwrap_or_default();
            let sequenced = sequence(&head, self.original(&batch)?, batch, refusal, crate::now())?;
            delivered = Some(sequenced.delivered());
            let Sequenced::New(new) = sequenced else { return Ok(Outcome::Stored(delivered)) };
            record =
                Some(Entry::Record(self.staged.value(&keys::next_serial())?.unwrap_or(0), new));
        }
        for (key, value) in &expect {
            if self.staged.get(key)? != *value {
                return Ok(Outcome::Stale);
            }
        }
        let values = writes.into_iter().map(|(key, value)| Entry::Value(key, value));
        for entry in record.into_iter().chain(values) {
            let staged = self.staged.apply(self.start.plus(self.bytes.len()), &entry);
            staged.inspect_err(|error| self.broken = Some(error.clone()))?;
            entry.encode(&mut self.bytes);
        }
        Ok(Outcome::Stored(delivered))
    }

    fn original(&self, batch: &Batch) -> Result<Option<Record>> {
        let Some(offset) = self.staged.original(batch)? else { return Ok(None) };
        let lost = || Code::Damaged.error(format!("the index has lost offset {offset}"));
        let position = *self.staged.positions(&batch.topic, offset)?.first().ok_or_else(lost)?;
        if position < self.start {
            return Ok(Some(
                self.shared.segments.reader().record(position, &batch.topic, offset)?.0,
            ));
        }
        let unwritten = self.bytes[(position.byte - self.start.byte) as usize..].to_vec();
        match Entry::decode(&mut Reader::new(unwritten.into()))? {
            Entry::Record(_, record) => Ok(Some(record)),
            Entry::Value(..) => Err(lost()),
        }
    }

    /// Syncs the group and only then lets readers see it. Returns its number, unless it is empty.
    fn store(self, log: &mut Log) -> Result<Option<u64>> {
        self.broken.map_or(Ok(()), Err)?;
        if self.bytes.is_empty() {
            return Ok(None);
        }
        let number = log.append(&self.bytes)?;
        let keys = self.staged.publish();
        self.shared.signals.raise(keys.iter().map(String::as_str));
        Ok(Some(number))
    }
}
