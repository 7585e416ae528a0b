//! The batches that a run posts, and reading them back from the store.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use termlink_protocol::{Part, Result, Topic, Verified};

use super::Shared;
use crate::model::schema;
use crate::store::{Lookup, suite};

const TOPICS: [&str; 2] = ["a", "b"];

/// The batches that a run may post. They are signed once for all seeds, and known by their position.
pub(super) static BATCHES: LazyLock<Vec<Verified>> =
    LazyLock::new(|| (0..48).map(sign_batch).collect());

pub(super) struct StoredBatch {
    pub(super) offset: u64,
    /// Whether the batch's first body is still there.
    pub(super) has_body: bool,
}

/// Reads every batch above its topic's floor. It panics on a hole, a duplicate or changed content.
pub(super) fn read_all(shared: &Shared) -> Result<BTreeMap<usize, StoredBatch>> {
    let digests = |parts: &[Part]| parts.iter().map(Part::digest).collect::<Vec<_>>();
    let mut found = BTreeMap::new();

    for topic in TOPICS {
        let topic = topic.parse()?;
        let mut next = floor(shared, &topic);

        for record in shared.read(&topic, &(next..u64::MAX))? {
            let batch = BATCHES
                .iter()
                .position(|batch| batch.id == record.batch.id)
                .unwrap();
            let posted = &BATCHES[batch].parts;
            assert_eq!(record.offset, next);
            assert_eq!(digests(&record.batch.parts), digests(posted));

            let stored = StoredBatch {
                offset: next,
                has_body: record.batch.parts[0] == posted[0],
            };
            assert!(found.insert(batch, stored).is_none());
            next = record.offsets().end;
        }
    }
    Ok(found)
}

pub(super) fn floor(shared: &Shared, topic: &Topic) -> u64 {
    let floor = shared.index.value(&schema::floor(topic)).unwrap();
    floor.unwrap_or_default().offset
}

/// Two of three batches go to the first topic, and every other batch has a second message.
fn sign_batch(batch: usize) -> Verified {
    let topic = if batch % 3 == 1 { TOPICS[1] } else { TOPICS[0] };
    let first_body = body(batch);
    let mut bodies = vec![first_body.as_str()];
    if batch.is_multiple_of(2) {
        bodies.push("more");
    }
    suite::post(topic, batch as u64, &bodies).batch.unwrap()
}

pub(super) fn body(batch: usize) -> String {
    format!("<body {batch}>")
}

/// The key of a value that is committed with the batch, to show whether commits are atomic.
pub(super) fn companion_key(batch: usize) -> String {
    format!("with/{batch}")
}
