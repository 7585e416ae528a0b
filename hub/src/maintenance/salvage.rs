//! Saving what is readable of a damaged directory.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use termlink_protocol::api::{Gap, Member, Retention, Right, Standing, TopicSettings};
use termlink_protocol::{Address, Identity, PublicKey, Record, Result, Topic};

use super::{Contents, Known, check, copy_files};
use crate::model::access::TopicRecord;
use crate::model::schema;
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
    /// The topics whose retention is now `forever`, since a later change of it may be lost.
    pub kept_forever: Vec<Topic>,
}

/// What has been found of one topic.
#[derive(Default)]
struct Remains {
    next: u64,
    lost: Vec<Range<u64>>,
    authors: BTreeSet<PublicKey>,
}

impl Remains {
    fn take(&mut self, offsets: Range<u64>) {
        match self.lost.last_mut() {
            _ if offsets.start <= self.next => {}
            Some(last) if last.end == self.next => last.end = offsets.start,
            _ => self.lost.push(self.next..offsets.start),
        }
        self.next = self.next.max(offsets.end);
    }
}

/// Makes the new directory `to` a backup of all that can be read in `dir`, which it leaves alone.
pub async fn salvage(dir: &Path, to: &Path) -> Result<Salvaged> {
    let mut known = Known::new(dir)?;
    store::salvage(
        dir,
        None,
        |found| matches!(found, Found::Value(key, value) if known.note(key, value.clone()).is_ok()),
    )?;
    let mut topics = BTreeMap::<Topic, Remains>::new();
    let mut take = |topic: &Topic, offsets, author: Option<PublicKey>| {
        let next = known.floor(topic).base.next;
        let remains = topics.entry(topic.clone()).or_insert_with(|| Remains {
            next,
            ..Remains::default()
        });
        remains.take(offsets);
        remains
            .authors
            .extend(author.filter(|_| remains.next > next));
    };
    let damage = store::salvage(dir, Some(to), |found| match found {
        Found::Record(Record { batch, .. }, _) if batch.check_signature(&known.hub).is_err() => {
            false
        }
        Found::Record(record, _) => {
            take(
                &record.batch.topic,
                record.offsets(),
                Some(record.batch.author),
            );
            true
        }
        // Records that have expired leave their topic's end, which matters if its floor is lost.
        Found::Value(key, Some(value)) => {
            if let (Ok(Some(head)), Some((_, name))) =
                (schema::heads().holds(key, &value), key.split_once('/'))
            {
                name.parse()
                    .iter()
                    .for_each(|topic| take(topic, head.next..head.next, None));
            }
            true
        }
        _ => true,
    })?;
    copy_files(dir, to)?;

    let store = Embedded::open(to)?;
    let mended = mend(&store, &mut known, &topics, !damage.is_empty()).await;
    store.close().await;
    let gaps = |(topic, remains): (Topic, Remains)| {
        remains.lost.into_iter().map(move |lost| Gap {
            topic: topic.clone(),
            from: lost.start,
            until: lost.end,
        })
    };
    let lost = topics.into_iter().flat_map(gaps).collect();
    Ok(Salvaged {
        kept_forever: mended?,
        contents: check(to)?,
        damage,
        lost,
    })
}

/// Gives the records what they need of values that were lost, always on the side of caution.
async fn mend(
    store: &Embedded,
    known: &mut Known,
    topics: &BTreeMap<Topic, Remains>,
    damaged: bool,
) -> Result<Vec<Topic>> {
    let mut writes = vec![
        schema::salvaged().set(&true),
        schema::epoch().set(&crate::new_epoch()),
    ];
    for &key in topics
        .values()
        .flat_map(|remains| &remains.authors)
        .chain([&known.hub])
    {
        let Entry::Vacant(lost) = known.members.entry(key) else {
            continue;
        };
        let (address, standing) = match key == known.hub {
            true => (Address::hub(), Standing::Active),
            false => (
                format!("@lost-{}", key.fingerprint()).parse()?,
                Standing::Revoked,
            ),
        };
        let identity = lost
            .insert(Identity {
                key,
                address,
                certificate: None,
                admin: false,
            })
            .clone();
        let member = Member {
            identity,
            standing,
            joined: 0,
            invited_by: None,
        };
        writes.push(schema::members().at(key.fingerprint()).set(&member));
    }
    let mut kept_forever = Vec::new();
    for (name, Remains { lost, authors, .. }) in topics {
        writes.extend(
            lost.iter()
                .map(|lost| schema::losses(name).number(lost.start).set(&lost.end)),
        );
        let slot = schema::topic(name);
        match store
            .get(slot.as_str())
            .await?
            .map(|value| slot.parse(&value))
            .transpose()?
        {
            Some(mut topic) if damaged && topic.settings.retention != Retention::Forever => {
                topic.settings.retention = Retention::Forever;
                kept_forever.push(name.clone());
                writes.push(slot.set(&topic));
            }
            // Who could read it is not known any more, so only those who wrote it may.
            None if !authors.is_empty() => {
                let settings = TopicSettings {
                    private: *name != Topic::lobby(),
                    ..TopicSettings::default()
                };
                let mut topic = TopicRecord::new(name.clone(), settings, None);
                authors
                    .iter()
                    .for_each(|key| topic.grant(&known.members[key], Right::Write));
                writes.push(slot.set(&topic));
            }
            _ => {}
        }
    }
    store
        .commit(Commit {
            writes,
            ..Commit::default()
        })
        .await
        .map(|_| kept_forever)
}
