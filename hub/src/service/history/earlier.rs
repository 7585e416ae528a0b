//! What a restore needs to know of the data that it replaces.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use termlink_protocol::api::{Member, NoteEvent};
use termlink_protocol::{BatchId, Fingerprint, Part, Record, Topic};

use crate::model::history::Lineage;
use crate::model::job::JobRecord;
use crate::model::schema::{self, Key};
use crate::store::{Found, Tally};

/// Parts of a log, gathered entry by entry. A value that does not parse counts as missing.
#[derive(Default)]
pub(crate) struct EarlierData {
    /// Whether all of the log could be read.
    pub(crate) is_whole: bool,
    values: BTreeMap<String, Vec<u8>>,
    /// The serial number after the last record.
    serial: u64,
    /// By topic and offset: the redacted messages, with their batch unless that has expired.
    pub(super) redacted: BTreeMap<Topic, BTreeMap<u64, Option<BatchId>>>,
    /// By topic, branch and slug: the latest event of each note.
    pub(super) notes: BTreeMap<(Topic, String, String), NoteEvent>,
}

impl EarlierData {
    /// Takes in the next entry of the log.
    pub(crate) fn take_in(&mut self, found: Found<'_>) {
        match found {
            Found::Record(record, tally) => self.take_in_record(record, tally),
            Found::Value(key, None) => _ = self.values.remove(key),
            Found::Value(key, Some(value)) if is_wanted(key) => {
                self.values.insert(key.to_owned(), value.to_vec());
            }
            Found::Value(..) | Found::Segment(..) | Found::Trace(_) => {}
        }
    }

    pub(crate) fn lineage(&self) -> Lineage {
        self.get(&schema::lineage()).unwrap_or_else(|| {
            let opened = self.get(&schema::opened_epoch());
            Lineage {
                epoch: opened.or(self.get(&schema::epoch())).unwrap_or_default(),
                ..Lineage::default()
            }
        })
    }

    pub(crate) fn member(&self, id: Fingerprint) -> Option<Member> {
        self.get(&schema::members().at(id))
    }

    /// All members, oldest first, so that each host comes before its agents.
    pub(super) fn members(&self) -> Vec<Member> {
        let folder = schema::members();
        let mut members = Vec::new();
        for (key, value) in &self.values {
            members.extend(folder.holds(key, value).ok().flatten());
        }
        members.sort_by_key(|member| member.joined);
        members
    }

    pub(super) fn serial(&self) -> u64 {
        let stored = self.get(&schema::next_serial()).unwrap_or(0);
        stored.max(self.serial)
    }

    /// Whether this data has come at least as far as a backup that stands at `serial`.
    pub(super) fn reaches(&self, backup: &Lineage, serial: u64) -> bool {
        (self.lineage().restored_at, self.serial()) >= (backup.restored_at, serial)
    }

    /// Whether it is sure that `job` has taken no further step here.
    pub(super) fn has_unchanged(&self, job: &JobRecord) -> bool {
        let here = self.get(&schema::job(job.job.id));
        self.is_whole && here.is_some_and(|here| here.job.updated == job.job.updated)
    }

    /// Only the keys that [`is_wanted`] accepts are here.
    pub(super) fn get<T: DeserializeOwned>(&self, key: &Key<T>) -> Option<T> {
        key.parse(self.values.get(key.as_str())?).ok()
    }

    fn take_in_record(&mut self, record: &Record, tally: Tally) {
        let batch = &record.batch;
        self.serial = self.serial.max(tally.serial + batch.parts.len() as u64);

        for (offset, part) in record.parts() {
            if matches!(part, Part::Shown { body, .. } if body.bytes().is_none()) {
                let in_topic = self.redacted.entry(batch.topic.clone()).or_default();
                in_topic.insert(offset, Some(batch.id));
            }
            if let Some(redacted) = part.redacts() {
                let in_topic = self.redacted.entry(batch.topic.clone()).or_default();
                in_topic.entry(redacted).or_default();
            }
            if batch.topic.holds_notes()
                && let Some(event) = NoteEvent::of(offset, part)
            {
                let note = (
                    batch.topic.clone(),
                    event.branch.clone(),
                    event.slug.clone(),
                );
                self.notes.insert(note, event);
            }
        }
    }
}

/// Leaves out the keys that there is one of for each message or upload.
fn is_wanted(key: &str) -> bool {
    let folder = key.split_once('/').map(|(folder, _)| folder);
    folder.is_none_or(|folder| WANTED_FOLDERS.contains(&folder))
}

const WANTED_FOLDERS: [&str; 8] = [
    "member", "revoked", "owner", "person", "topic", "deleted", "floor", "job",
];
