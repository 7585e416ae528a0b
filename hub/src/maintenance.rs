//! Checking, copying and restoring a hub's directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Serialize;
use termlink_protocol::api::Member;
use termlink_protocol::invariant::Audit;
use termlink_protocol::{Code, Draft, Fingerprint, Head, Result, Topic};

use crate::data_dir::read_key;
use crate::files::{self, IoContext};
use crate::store::{Embedded, Found, walk};
use crate::{DataDir, Hub, Options, keys};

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
}

/// Checks every checksum, signature and chain in a hub's log, and fails at the first damage.
/// It changes nothing, and the hub may be running.
pub fn check(dir: &Path) -> Result<Contents> {
    inspect(dir, |_, _| Ok(()))
}

/// Copies a hub's directory, which may be in use, into the new directory `to`, checking it on
/// the way. The copy holds all that was acknowledged before the call.
pub fn copy(dir: &Path, to: &Path) -> Result<Contents> {
    let contents = inspect(dir, |name, bytes| put(&to.join("log").join(name), bytes))?;
    // After the log, so that every file which it names is there.
    let blobs = fs::read_dir(dir.join("blobs"))
        .into_iter()
        .flatten()
        .flatten()
        .map(|blob| Path::new("blobs").join(blob.file_name()));
    for name in
        blobs.filter(|name| !name.to_string_lossy().contains("/.")).chain(KEYS.map(Into::into))
    {
        let from = dir.join(&name);
        if from.exists() {
            put(&to.join(&name), &fs::read(&from).at(&from)?)?;
        }
    }
    Ok(contents)
}

/// Marks a [`copy`] as a new history: its epoch changes, which ends all tokens and tells clients,
/// and its invites are withdrawn, since one may have been used meanwhile.
pub async fn begin_new_epoch(dir: &Path) -> Result<()> {
    let data = DataDir::lock(dir)?;
    let hub = Hub::new(&data, Embedded::open(dir)?, Options::new(Vec::new())).await?;
    let mut change = hub.transaction();
    change.put(keys::epoch(), &crate::new_epoch());
    for mut invite in hub.list(keys::invites()).await? {
        invite.withdrawn = true;
        change.put(keys::invites().at(&invite.terms.id), &invite);
    }
    change.announce(
        Topic::audit(),
        Draft::new("admin", "the hub was restored from a backup").with("action", "restore"),
    )?;
    let done = change.commit().await;
    hub.store.close().await;
    done.map(drop)
}

fn inspect(dir: &Path, mut segment: impl FnMut(&str, &[u8]) -> Result<()>) -> Result<Contents> {
    if !dir.join("log").is_dir() {
        return Err(Code::NotFound
            .error(format!("{} holds no hub's log", dir.display()))
            .hint("Name a hub's directory or a backup: it has log/ and hub.key."));
    }
    let (hub, mut members, mut topics) =
        (read_key(dir)?.public(), BTreeMap::new(), BTreeMap::new());
    walk(dir, |found| {
        match found {
            Found::Segment(name, bytes) => segment(name, bytes)?,
            Found::Record(record) => {
                let topic = &record.batch.topic;
                let (audit, end) = topics.entry(topic.clone()).or_insert_with(|| {
                    (Audit::new(hub, topic.clone(), Head::default()), Head::default())
                });
                audit.record(record, members.get(&record.batch.author));
                *end = record.head();
            }
            Found::Value(key, value) => {
                if let Some((id, value)) = key.strip_prefix(keys::members().as_str()).zip(value) {
                    let Member { identity, .. } = keys::members().at(id).parse(&value)?;
                    members.insert(identity.key, identity);
                }
            }
        }
        Ok(())
    })?;
    let mut contents =
        Contents { fingerprint: hub.fingerprint(), topics: topics.len(), messages: 0 };
    for (topic, (audit, end)) in topics {
        audit.finish(&end).first().map_or(Ok(()), |fault| Err(fault.error().context(topic)))?;
        contents.messages += end.next;
    }
    Ok(contents)
}

fn put(path: &Path, content: &[u8]) -> Result<()> {
    path.parent().map_or(Ok(()), files::make_dir)?;
    files::replace(path, content)
}
