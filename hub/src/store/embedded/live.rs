//! The values that say who is online. They need not outlast the process, so they stay out of the log.

use std::collections::BTreeMap;
use std::sync::Mutex;

use bytes::Bytes;

use crate::lock;
use crate::model::schema::LIVE;
use crate::store::{Commit, Outcome, Scan, Signals};

#[derive(Default)]
pub(super) struct Live(Mutex<BTreeMap<String, Bytes>>);

impl Live {
    pub(super) fn takes(commit: &Commit) -> bool {
        commit
            .writes
            .first()
            .is_some_and(|(key, _)| key.starts_with(LIVE))
    }

    pub(super) fn commit(
        &self,
        Commit { expect, writes, .. }: Commit,
        signals: &Signals,
    ) -> Outcome {
        let mut values = lock(&self.0);
        if expect
            .iter()
            .any(|(key, value)| values.get(key) != value.as_ref())
        {
            return Outcome::Stale;
        }
        for (key, value) in &writes {
            match value {
                Some(value) => values.insert(key.clone(), value.clone()),
                None => values.remove(key),
            };
        }
        signals.raise(writes.iter().map(|(key, _)| key.as_str()));
        Outcome::Stored(None)
    }

    pub(super) fn get(&self, key: &str) -> Option<Bytes> {
        lock(&self.0).get(key).cloned()
    }

    /// They are only ever listed whole.
    pub(super) fn scan(&self, scan: Scan) -> Vec<(String, Bytes)> {
        lock(&self.0)
            .range(scan.keys)
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect()
    }
}
