//! The commits that will share one sync, from the first that is applied until all are stored.

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::{Batch, Code, Error, Record, Result};

use super::format::Entry;
use super::index::{IndexUpdate, SlotLookup, batch_id_key};
use super::log::Log;
use super::position::{Extent, Position};
use super::reserve::Reserve;
use super::shared::Shared;
use crate::store::{Commit, Lookup, OpenGroup, Original, Outcome, Tally};

/// A group takes no more commits once it is this large, which bounds their wait.
const GROUP_BYTES: usize = 2 << 20;

/// A group that is being filled. Only the writer sees it.
pub(super) struct PendingGroup<'a> {
    shared: &'a Shared,
    /// Where the group's first entry will be in the log.
    start: Position,
    /// The encoded entries.
    bytes: Vec<u8>,
    update: IndexUpdate<'a>,
    /// Set if only a part of some commit was added. The whole group must then fail.
    error: Option<Error>,
    /// Whether the group has an ordinary post, whose success shows that the store is sound.
    has_post: bool,
    may_use_reserve: bool,
}

impl<'a> PendingGroup<'a> {
    pub(super) fn begin(shared: &'a Shared, log: &mut Log) -> Result<Self> {
        let start = log.begin_group()?;
        shared.set_last_segment(start.segment);
        shared.reserve.note_segment(start.byte.into());

        Ok(Self {
            shared,
            start,
            bytes: Vec::new(),
            update: IndexUpdate::new(&shared.index),
            error: None,
            has_post: false,
            may_use_reserve: false,
        })
    }

    pub(super) fn apply(&mut self, mut commit: Commit) -> Result<Outcome> {
        let may_use_reserve = Reserve::is_open_to(&commit);
        if !may_use_reserve && let Err(error) = self.shared.reserve.fill() {
            self.shared.health.record_failed_write(&error);
            // As a refusal, it still lets a retry learn that its first try was stored.
            commit.refusal.get_or_insert(error);
            return commit.apply(self);
        }

        let bytes_before = self.bytes.len();
        let outcome = commit.apply(self);
        if self.bytes.len() > bytes_before {
            self.may_use_reserve |= may_use_reserve;
            self.has_post |= !may_use_reserve;
        }

        if let Err(error) = &outcome
            && error.code == Code::Io
        {
            self.shared.health.record_failed_read(error);
        }
        outcome
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes.len() >= GROUP_BYTES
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
    pub(super) fn store(self, log: &mut Log) -> Result<()> {
        if let Some(error) = self.error {
            return Err(error);
        }
        if self.bytes.is_empty() {
            return Ok(());
        }

        let number = self.append_to(log)?;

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
        self.shared.expired.note_changes(&watched);
        self.shared
            .signals
            .raise(watched.iter().map(String::as_str));
        Ok(())
    }

    /// Appends the group, with room from the reserve if it needs that and may have it.
    fn append_to(&self, log: &mut Log) -> Result<u64> {
        let error = match log.append(&self.bytes) {
            Ok(number) => {
                if self.has_post {
                    self.shared.health.record_recovery();
                }
                return Ok(number);
            }
            Err(error) => error,
        };

        self.shared.record_failed_write(log, &error);
        if !self.may_use_reserve || log.has_stopped() {
            return Err(error);
        }

        self.shared.reserve.release(self.bytes.len());
        log.append(&self.bytes)
            .inspect_err(|error| self.shared.record_failed_write(log, error))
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
