//! Saving what is readable of a damaged directory.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Serialize;
use termlink_protocol::api::{Gap, Right, TopicSettings};
use termlink_protocol::{PublicKey, Result, Topic};

use super::{Contents, Known, check, copy_files};
use crate::access::TopicRecord;
use crate::keys;
use crate::store::{self, Commit, Embedded, Found, Store};

/// What a salvage has saved, and what it could not.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Salvaged {
    /// What the new directory holds.
    #[serde(flatten)]
    pub contents: Contents,
    /// Where the original is damaged.
    pub damage: Vec<String>,
    /// The messages that are missing before a later one. Those at a topic's end leave no sign.
    pub lost: Vec<Gap>,
}

/// Makes the new directory `to` a backup of all that can be read in `dir`, which it leaves alone.
pub async fn salvage(dir: &Path, to: &Path) -> Result<Salvaged> {
    let mut known = Known::new(dir)?;
    store::salvage(
        dir,
        None,
        |found| matches!(found, Found::Value(key, value) if known.note(key, value.clone()).is_ok()),
    )?;
    let (mut topics, mut lost) = (BTreeMap::<Topic, (u64, BTreeSet<PublicKey>)>::new(), Vec::new());
    let damage = store::salvage(dir, Some(to), |found| {
        let Found::Record(record) = found else { return true };
        let (topic, author) = (&record.batch.topic, record.batch.author);
        if !known.members.contains_key(&author) || record.batch.check_signature(&known.hub).is_err()
        {
            return false;
        }
        let (next, authors) = topics
            .entry(topic.clone())
            .or_insert_with(|| (known.floor(topic).base.next, BTreeSet::new()));
        if record.offset > *next {
            lost.push(Gap { topic: topic.clone(), from: *next, until: record.offset });
        }
        if record.offset >= *next {
            *next = record.offsets().end;
            authors.insert(author);
        }
        true
    })?;
    copy_files(dir, to)?;

    let store = Embedded::open(to)?;
    let mut writes: Vec<_> =
        lost.iter().map(|gap| keys::losses(&gap.topic).number(gap.from).set(&gap.until)).collect();
    for (name, (_, authors)) in topics.into_iter().filter(|(_, (_, authors))| !authors.is_empty()) {
        // Who could read it is not known any more, so only those who wrote it may.
        if store.get(keys::topic(&name).as_str()).await?.is_none() {
            let settings = TopicSettings { private: true, ..TopicSettings::default() };
            let mut topic = TopicRecord::new(name.clone(), settings, None);
            authors.iter().for_each(|key| topic.grant(&known.members[key], Right::Write));
            writes.push(keys::topic(&name).set(&topic));
        }
    }
    let noted = store.commit(Commit { writes, ..Commit::default() }).await;
    store.close().await;
    noted?;
    Ok(Salvaged { contents: check(to)?, damage, lost })
}
