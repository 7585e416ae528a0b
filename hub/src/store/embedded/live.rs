//! The values that say who is online. They need not outlast the process, so they stay out of the log.

use std::collections::BTreeMap;
use std::sync::Mutex;

use bytes::Bytes;

use crate::model::schema::LIVE;
use crate::store::{Commit, Outcome, Scan, Signals};
use crate::util::lock;

/// The values under `live/`, in memory.
#[derive(Default)]
pub(super) struct Live(Mutex<BTreeMap<String, Bytes>>);

impl Live {
    /// Whether `commit` writes live values. Such a commit writes nothing else.
    pub(super) fn handles(commit: &Commit) -> bool {
        commit
            .writes
            .first()
            .is_some_and(|(key, _)| key.starts_with(LIVE))
    }

    pub(super) fn commit(&self, commit: Commit, signals: &Signals) -> Outcome {
        let mut values = lock(&self.0);
        for (key, expected) in &commit.expect {
            if values.get(key) != expected.as_ref() {
                return Outcome::Stale;
            }
        }

        for (key, value) in &commit.writes {
            match value {
                Some(value) => values.insert(key.clone(), value.clone()),
                None => values.remove(key),
            };
        }
        signals.raise(commit.writes.iter().map(|(key, _)| key.as_str()));
        Outcome::Stored(None)
    }

    pub(super) fn get(&self, key: &str) -> Option<Bytes> {
        lock(&self.0).get(key).cloned()
    }

    pub(super) fn scan(&self, scan: Scan) -> Vec<(String, Bytes)> {
        if scan.keys.is_empty() {
            return Vec::new();
        }

        let values = lock(&self.0);
        let range = values.range(scan.keys);
        let copy = |(key, value): (&String, &Bytes)| (key.clone(), value.clone());
        if scan.reverse {
            range.rev().take(scan.limit).map(copy).collect()
        } else {
            range.take(scan.limit).map(copy).collect()
        }
    }
}
