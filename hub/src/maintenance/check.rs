//! Checking a hub's directory without changing it.
//!
//! The log is walked twice: first for its values, and then for the records that they explain.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;
use termlink_protocol::invariant::Audit;
use termlink_protocol::limits::CHUNK_BYTES;
use termlink_protocol::{Fingerprint, Floor, Hash, Hasher, Head, Record, Result, Topic};

use super::log_values::LogValues;
use crate::data_dir::layout::BLOBS;
use crate::model::schema;
use crate::model::upload::Upload;
use crate::store::{Found, walk};
use crate::util::files;

/// What a sound directory holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Contents {
    /// The hub's fingerprint.
    pub fingerprint: Fingerprint,
    /// How many topics have messages.
    pub topics: usize,
    /// How many messages those topics have.
    pub messages: u64,
    /// The hashes of attached files that are not whole.
    pub damaged_files: Vec<Hash>,
}

/// Checks every checksum, signature and chain in a hub's log, and fails at the first damage.
/// It changes nothing, and the hub may be running.
pub fn check(dir: &Path) -> Result<Contents> {
    check_against(dir, LogValues::read(dir)?)
}

/// Checks the records and the attached files in `dir` against the values of its log.
pub(super) fn check_against(dir: &Path, mut values: LogValues) -> Result<Contents> {
    let topics = audit_records(dir, &mut values)?;
    let mut contents = Contents {
        fingerprint: values.hub.fingerprint(),
        topics: 0,
        messages: 0,
        damaged_files: damaged_files(dir, &values)?,
    };

    let mut latest_values = None;
    for (topic, mut checked) in topics {
        if values.salvaged {
            checked.audit.excuse_erasures();
        }

        for violation in checked.audit.finish(&checked.end) {
            // A running hub may have trimmed the topic between the two walks, which is no damage.
            let latest = match &latest_values {
                Some(latest) => latest,
                None => latest_values.insert(LogValues::read(dir)?),
            };
            if violation.offset >= latest.floor(&topic).offset {
                return Err(violation.error().context(topic));
            }
        }

        if checked.messages > 0 {
            contents.topics += 1;
            contents.messages += checked.messages;
        }
    }
    Ok(contents)
}

fn audit_records(dir: &Path, values: &mut LogValues) -> Result<BTreeMap<Topic, TopicCheck>> {
    let members = schema::members();
    let mut topics = BTreeMap::new();

    walk(dir, |found| {
        match found {
            Found::Record(record, _) => {
                let topic = &record.batch.topic;
                let checked = topics
                    .entry(topic.clone())
                    .or_insert_with(|| TopicCheck::new(topic, values));
                checked.add(record, values);
            }
            // A member may have joined a running hub since the first walk.
            Found::Value(key, value) if key.starts_with(members.as_str()) => {
                values.apply(key, value)?
            }
            Found::Value(..) | Found::Segment(..) | Found::Trace(_) => {}
        }
        Ok(())
    })?;
    Ok(topics)
}

/// How far the check of one topic has come.
struct TopicCheck {
    audit: Audit,
    floor: Floor,
    end: Head,
    /// The messages so far that have not expired.
    messages: u64,
}

impl TopicCheck {
    fn new(topic: &Topic, values: &LogValues) -> Self {
        let floor = values.floor(topic);
        Self {
            audit: Audit::new(values.hub, topic.clone(), floor),
            floor,
            end: floor.base,
            messages: 0,
        }
    }

    fn add(&mut self, record: &Record, values: &LogValues) {
        let has_expired = record.offset < self.floor.base.next;
        if has_expired {
            return;
        }

        let end_of_loss = values.end_of_loss(&record.batch.topic, self.end.next);
        if end_of_loss == Some(record.offset) {
            self.audit.resume_after(record);
        } else {
            let author = values.members.get(&record.batch.author);
            self.audit.record(record, author);
        }

        self.end = record.head();
        let first_kept = record.offset.max(self.floor.offset);
        self.messages += self.end.next.saturating_sub(first_kept);
    }
}

fn damaged_files(dir: &Path, values: &LogValues) -> Result<Vec<Hash>> {
    let mut damaged = Vec::new();
    for (key, upload) in &values.uploads {
        // An upload without a size was never finished, so it need not be whole.
        let Some(size) = upload.size else {
            continue;
        };
        let Some((_, hash)) = key.rsplit_once('/') else {
            continue;
        };

        let hash = hash.parse()?;
        if hash_of_chunks(dir, upload, size)? != hash {
            damaged.push(hash);
        }
    }
    Ok(damaged)
}

fn hash_of_chunks(dir: &Path, upload: &Upload, size: u64) -> Result<Hash> {
    let mut hasher = Hasher::default();
    for index in 0..size.div_ceil(CHUNK_BYTES as u64) {
        let path = dir.join(BLOBS).join(upload.chunk(index));
        hasher.update(&files::read(&path)?.unwrap_or_default());
    }
    Ok(hasher.finish())
}
