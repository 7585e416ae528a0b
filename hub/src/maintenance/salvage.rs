//! Saving what is readable of a damaged directory.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::Serialize;
use termlink_protocol::api::{Gap, Member, Retention, Right, Standing, TopicSettings};
use termlink_protocol::{Address, Fingerprint, Identity, PublicKey, Result, Topic};

use super::backup::{PartialBackup, copy_blobs_and_keys};
use super::check::{Contents, check};
use super::log_values::LogValues;
use crate::data_dir::layout::RESERVE;
use crate::model::access::TopicRecord;
use crate::model::schema;
use crate::store::{self, Commit, Embedded, Found, Store};
use crate::util::{files, new_epoch};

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
    /// The topics whose retention is now `forever`, since a later change of it may be lost.
    pub kept_forever: Vec<Topic>,
}

/// Makes `to` a backup of all that can be read in `dir`, for [`restore`](super::restore()).
///
/// It leaves `dir` alone. `to` and `host_files` are as for [`backup`](super::backup()).
pub async fn salvage_to_backup(
    dir: &Path,
    to: &Path,
    host_files: impl FnOnce(Fingerprint) -> Vec<PathBuf>,
) -> Result<Salvaged> {
    let partial = PartialBackup::begin(to)?;
    let salvaged = salvage(dir, partial.path()).await?;
    partial.finish(&host_files(salvaged.contents.fingerprint))?;
    Ok(salvaged)
}

/// Copies all that can be read in `dir`, which it leaves alone, into the new directory `to`.
///
/// This is one step of [`salvage_to_backup`], and leaves a partial copy behind if it fails.
pub async fn salvage(dir: &Path, to: &Path) -> Result<Salvaged> {
    let mut remains = Remains {
        values: readable_values(dir)?,
        topics: BTreeMap::new(),
    };
    let damage = store::salvage(dir, Some(to), |found| remains.keep(found))?;
    copy_blobs_and_keys(dir, to)?;

    let store = Embedded::open(to)?;
    let repaired = remains.repair(&store, !damage.is_empty()).await;
    store.close().await;
    let kept_forever = repaired?;
    files::remove(&to.join(RESERVE))?;

    Ok(Salvaged {
        contents: check(to)?,
        damage,
        lost: remains.gaps(),
        kept_forever,
    })
}

fn readable_values(dir: &Path) -> Result<LogValues> {
    let mut values = LogValues::empty(dir)?;
    store::salvage(dir, None, |found| {
        if let Found::Value(key, value) = found {
            // A value that does not parse counts as lost.
            let _ = values.apply(key, value);
        }
        false
    })?;
    Ok(values)
}

/// What has been found in a damaged log.
struct Remains {
    values: LogValues,
    topics: BTreeMap<Topic, TopicRemains>,
}

impl Remains {
    /// Notes an entry of the log, and returns whether to keep it.
    fn keep(&mut self, found: Found<'_>) -> bool {
        match found {
            Found::Record(record, _) => {
                let batch = &record.batch;
                if batch.check_signature(&self.values.hub).is_err() {
                    return false;
                }
                self.topic(&batch.topic)
                    .add_record(record.offsets(), batch.author);
            }
            Found::Value(key, Some(value)) => self.note_head(key, &value),
            _ => {}
        }
        true
    }

    /// Records that have expired leave their topic's end behind, which matters if its floor is lost.
    fn note_head(&mut self, key: &str, value: &[u8]) {
        if let Ok(Some(head)) = schema::heads().holds(key, value)
            && let Some((_, name)) = key.split_once('/')
            && let Ok(topic) = name.parse()
        {
            self.topic(&topic).skip_to(head.next);
        }
    }

    fn topic(&mut self, topic: &Topic) -> &mut TopicRemains {
        let start = self.values.floor(topic).base.next;
        self.topics
            .entry(topic.clone())
            .or_insert_with(|| TopicRemains::new(start))
    }

    /// Writes what the records need of the values that were lost, always on the side of caution.
    /// Returns the topics whose retention it has set to `forever`.
    async fn repair(&mut self, store: &Embedded, damaged: bool) -> Result<Vec<Topic>> {
        let mut writes = vec![
            schema::salvaged().set(&true),
            schema::epoch().set(&new_epoch()),
        ];

        for key in self.lost_members() {
            let member = stand_in_member(key, &self.values.hub)?;
            writes.push(schema::members().at(key.fingerprint()).set(&member));
            self.values.members.insert(key, member.identity);
        }

        let mut kept_forever = Vec::new();
        for (name, remains) in &self.topics {
            for lost in &remains.lost {
                writes.push(schema::losses(name).number(lost.start).set(&lost.end));
            }

            let key = schema::topic(name);
            if let Some(value) = store.get(key.as_str()).await? {
                let mut topic = key.parse(&value)?;
                if damaged && topic.settings.retention != Retention::Forever {
                    topic.settings.retention = Retention::Forever;
                    kept_forever.push(name.clone());
                    writes.push(key.set(&topic));
                }
            } else if !remains.authors.is_empty() {
                writes.push(key.set(&self.stand_in_topic(name, &remains.authors)));
            }
        }

        store
            .commit(Commit {
                writes,
                ..Commit::default()
            })
            .await?;
        Ok(kept_forever)
    }

    /// The authors whose member records are lost, and the hub itself if its own is.
    fn lost_members(&self) -> BTreeSet<PublicKey> {
        let mut keys = BTreeSet::from([self.values.hub]);
        for remains in self.topics.values() {
            keys.extend(&remains.authors);
        }

        keys.retain(|key| !self.values.members.contains_key(key));
        keys
    }

    /// Replaces a topic's lost record. Who could read it is not known, so only its authors may.
    fn stand_in_topic(&self, name: &Topic, authors: &BTreeSet<PublicKey>) -> TopicRecord {
        let settings = TopicSettings {
            private: *name != Topic::lobby(),
            ..TopicSettings::default()
        };

        let mut topic = TopicRecord::new(name.clone(), settings, None);
        for author in authors {
            topic.grant(&self.values.members[author], Right::Write);
        }
        topic
    }

    fn gaps(&self) -> Vec<Gap> {
        let mut gaps = Vec::new();
        for (topic, remains) in &self.topics {
            for lost in &remains.lost {
                gaps.push(Gap {
                    topic: topic.clone(),
                    from: lost.start,
                    until: lost.end,
                });
            }
        }
        gaps
    }
}

/// Replaces a member's lost record. It may have been revoked, so it counts as revoked.
fn stand_in_member(key: PublicKey, hub: &PublicKey) -> Result<Member> {
    let (address, standing) = if key == *hub {
        (Address::hub(), Standing::Active)
    } else {
        let address = format!("@lost-{}", key.fingerprint()).parse()?;
        (address, Standing::Revoked)
    };

    let identity = Identity {
        key,
        address,
        certificate: None,
        admin: false,
    };
    Ok(Member {
        identity,
        standing,
        joined: 0,
        invited_by: None,
    })
}

/// What has been found of one topic.
struct TopicRemains {
    /// The records before this offset have expired.
    start: u64,
    /// The offset that the next record should have.
    next: u64,
    lost: Vec<Range<u64>>,
    authors: BTreeSet<PublicKey>,
}

impl TopicRemains {
    fn new(start: u64) -> Self {
        Self {
            start,
            next: start,
            lost: Vec::new(),
            authors: BTreeSet::new(),
        }
    }

    fn add_record(&mut self, offsets: Range<u64>, author: PublicKey) {
        self.skip_to(offsets.start);
        self.next = self.next.max(offsets.end);

        if self.next > self.start {
            self.authors.insert(author);
        }
    }

    /// Counts the offsets before `offset` that have not been found as lost.
    fn skip_to(&mut self, offset: u64) {
        if offset <= self.next {
            return;
        }

        match self.lost.last_mut() {
            Some(last) if last.end == self.next => last.end = offset,
            _ => self.lost.push(self.next..offset),
        }
        self.next = offset;
    }
}
