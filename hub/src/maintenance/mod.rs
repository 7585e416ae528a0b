//! Checking, copying and restoring a hub's directory.

mod migrate;
mod salvage;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use bytes::Bytes;
use serde::Serialize;
use termlink_protocol::invariant::Audit;
use termlink_protocol::limits::CHUNK_BYTES;
use termlink_protocol::{
    Code, Draft, Fingerprint, Floor, Hash, Hasher, Identity, PublicKey, Result, SecretKey, Topic,
};

pub use self::migrate::migrate;
pub use self::salvage::{Salvaged, salvage};
use crate::data_dir::credentials::read_seed;
use crate::files;
use crate::model::schema;
use crate::model::upload::Upload;
use crate::store::{Embedded, Found, walk};
use crate::{DataDir, Hub, Options};

const KEYS: [&str; 3] = ["hub.key", "ca.key", "ca.pem"];

/// What a sound directory holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Contents {
    /// The hub's fingerprint.
    pub fingerprint: Fingerprint,
    /// The topics that have messages.
    pub topics: usize,
    /// The messages in them.
    pub messages: u64,
    /// The hashes of attached files that are not whole.
    pub damaged_files: Vec<Hash>,
}

/// Checks every checksum, signature and chain in a hub's log, and fails at the first damage.
/// It changes nothing, and the hub may be running.
pub fn check(dir: &Path) -> Result<Contents> {
    audit(dir, Known::in_log(dir, |_, _| Ok(()))?)
}

/// Copies a hub's directory, which may be in use, into the new directory `to`, checking it on
/// the way. The copy holds all that was acknowledged before the call.
pub fn copy(dir: &Path, to: &Path) -> Result<Contents> {
    let known = Known::in_log(dir, |name, bytes| put(&to.join("log").join(name), bytes))?;
    // After the log, so that every file which it names is there.
    copy_files(dir, to)?;
    audit(to, known)
}

/// Copies the keys and attachments.
fn copy_files(dir: &Path, to: &Path) -> Result<()> {
    let blobs = fs::read_dir(dir.join("blobs"))
        .into_iter()
        .flatten()
        .flatten();
    let blobs = blobs.map(|blob| Path::new("blobs").join(blob.file_name()));
    for name in blobs
        .filter(|name| !name.to_string_lossy().contains("/."))
        .chain(KEYS.map(Into::into))
    {
        files::read(&dir.join(&name))?.map_or(Ok(()), |content| put(&to.join(&name), &content))?;
    }
    Ok(())
}

/// Marks a [`copy`] as a new history: its epoch changes, which ends all tokens and tells clients,
/// and its invites are withdrawn, since one may have been used meanwhile.
pub async fn begin_new_epoch(dir: &Path) -> Result<()> {
    let data = DataDir::lock(dir)?;
    let hub = Hub::new(
        &data.credentials()?,
        Embedded::open(dir)?,
        Options::new(Vec::new()),
    )
    .await?;
    let mut change = hub.transaction();
    change.put(schema::epoch(), &crate::new_epoch());
    for mut invite in hub.list(schema::invites()).await? {
        invite.withdrawn = true;
        change.put(schema::invites().at(&invite.terms.id), &invite);
    }
    change.announce(
        Topic::audit(),
        Draft::new("admin", "the hub was restored from a backup").with("action", "restore"),
    )?;
    let done = change.commit().await;
    hub.store.close().await;
    done.map(drop)
}

/// The values of a log that its records are checked against.
struct Known {
    hub: PublicKey,
    members: BTreeMap<PublicKey, Identity>,
    floors: BTreeMap<String, Floor>,
    /// By key, where each loss ends.
    losses: BTreeMap<String, u64>,
    uploads: BTreeMap<String, Upload>,
    salvaged: bool,
}

impl Known {
    fn new(dir: &Path) -> Result<Self> {
        if !dir.join("log").is_dir() {
            return Err(Code::NotFound
                .error(format!("{} holds no hub's log", dir.display()))
                .hint("Name a hub's directory or a backup: it has log/ and hub.key. For a hub on PostgreSQL, use `pg_dump` and `channel info --verify`."));
        }
        let (members, floors, losses, uploads, salvaged) = Default::default();
        Ok(Self {
            hub: SecretKey::from_seed(&read_seed(dir)?.0).public(),
            members,
            floors,
            losses,
            uploads,
            salvaged,
        })
    }

    fn in_log(dir: &Path, mut segment: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<Self> {
        let mut known = Self::new(dir)?;
        walk(dir, |found| match found {
            Found::Segment(name, bytes) => segment(name, bytes),
            Found::Value(key, value) => known.note(key, value),
            Found::Record(..) | Found::Trace(_) => Ok(()),
        })?;
        Ok(known)
    }

    fn note(&mut self, key: &str, value: Option<Bytes>) -> Result<()> {
        self.uploads.remove(key);
        let Some(value) = value else { return Ok(()) };
        self.salvaged |= key == schema::salvaged().as_str();
        self.uploads.extend(
            schema::uploads()
                .holds(key, &value)?
                .map(|file| (key.to_owned(), file)),
        );
        if let Some(member) = schema::members().holds(key, &value)? {
            self.members.insert(member.identity.key, member.identity);
        }
        self.floors.extend(
            schema::floors()
                .holds(key, &value)?
                .map(|floor| (key.to_owned(), floor)),
        );
        self.losses.extend(
            schema::all_losses()
                .holds(key, &value)?
                .map(|end| (key.to_owned(), end)),
        );
        Ok(())
    }

    fn floor(&self, topic: &Topic) -> Floor {
        self.floors
            .get(schema::floor(topic).as_str())
            .copied()
            .unwrap_or_default()
    }
}

fn audit(dir: &Path, mut known: Known) -> Result<Contents> {
    let mut topics = BTreeMap::new();
    walk(dir, |found| {
        match found {
            Found::Segment(..) | Found::Trace(_) => {}
            Found::Value(key, value) if key.starts_with(schema::members().as_str()) => {
                known.note(key, value)?
            }
            Found::Value(..) => {}
            Found::Record(record, _) => {
                let topic = &record.batch.topic;
                let (audit, floor, end, count) = topics.entry(topic.clone()).or_insert_with(|| {
                    let floor = known.floor(topic);
                    (
                        Audit::new(known.hub, topic.clone(), floor),
                        floor,
                        floor.base,
                        0,
                    )
                });
                if record.offset >= floor.base.next {
                    match known
                        .losses
                        .get(schema::losses(topic).number(end.next).as_str())
                    {
                        Some(&until) if until == record.offset => audit.resume_after(record),
                        _ => audit.record(record, known.members.get(&record.batch.author)),
                    }
                    *end = record.head();
                    *count += end.next.saturating_sub(record.offset.max(floor.offset));
                }
            }
        }
        Ok(())
    })?;
    let mut contents = Contents {
        fingerprint: known.hub.fingerprint(),
        topics: 0,
        messages: 0,
        damaged_files: damaged_files(dir, &known)?,
    };
    let mut later = None;
    for (topic, (mut audit, _, end, count)) in topics {
        if known.salvaged {
            audit.excuse_erasures();
        }
        for fault in audit.finish(&end) {
            // A running hub may have trimmed the topic between the two walks.
            let later = match &later {
                Some(later) => later,
                None => later.insert(Known::in_log(dir, |_, _| Ok(()))?),
            };
            if fault.offset >= later.floor(&topic).offset {
                return Err(fault.error().context(topic));
            }
        }
        contents.topics += usize::from(count > 0);
        contents.messages += count;
    }
    Ok(contents)
}

fn damaged_files(dir: &Path, known: &Known) -> Result<Vec<Hash>> {
    let mut damaged = Vec::new();
    for (key, upload) in &known.uploads {
        let (Some(size), Some((_, hash))) = (upload.size, key.rsplit_once('/')) else {
            continue;
        };
        let (mut hasher, hash) = (Hasher::default(), hash.parse()?);
        for index in 0..size.div_ceil(CHUNK_BYTES as u64) {
            hasher.update(
                &files::read(&dir.join("blobs").join(upload.chunk(index)))?.unwrap_or_default(),
            );
        }
        damaged.extend((hasher.finish() != hash).then_some(hash));
    }
    Ok(damaged)
}

fn put(path: &Path, content: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), files::make_dir)?;
    files::replace(path, content)
}
