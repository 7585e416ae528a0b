//! The index's files: a log-structured merge tree, with the hub's own log as its journal.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use lsm_tree::compaction::Leveled;
use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, SeqNo, SequenceNumberCounter,
};

use super::disk::Table;
use super::index::Changes;
use crate::store::Scan;

const CACHE_BYTES: u64 = 16 << 20;
const OPEN_FILES: usize = 16;

pub(super) struct Tree {
    tree: AnyTree,
    sequence: SequenceNumberCounter,
}

impl Tree {
    pub(super) fn open(dir: &Path) -> io::Result<Self> {
        let sequence = SequenceNumberCounter::default();
        let config = Config::new(dir, sequence.clone(), SequenceNumberCounter::default())
            .use_cache(Cache::with_capacity_bytes(CACHE_BYTES).into())
            .use_descriptor_table(Some(DescriptorTable::new(OPEN_FILES).into()));
        // Some damage makes it panic, and an index that does not open is just rebuilt.
        let opened = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| config.open()));
        let tree = opened
            .map_err(|_| io::Error::other("it is damaged"))?
            .map_err(io::Error::other)?;
        sequence.set(
            tree.get_highest_persisted_seqno()
                .map_or(0, |last| last + 1),
        );
        Ok(Self { tree, sequence })
    }
}

impl Table for Tree {
    fn get(&self, key: &str) -> io::Result<Option<Bytes>> {
        Ok(self
            .tree
            .get(key, SeqNo::MAX)
            .map_err(io::Error::other)?
            .map(Bytes::from_owner))
    }

    fn range(&self, scan: &Scan) -> Box<dyn Iterator<Item = io::Result<(String, Bytes)>>> {
        let items = self
            .tree
            .range(scan.keys.clone(), SeqNo::MAX, None)
            .map(|item| {
                let (key, value) = item.into_inner().map_err(io::Error::other)?;
                Ok((
                    String::from_utf8_lossy(&key).into_owned(),
                    Bytes::from_owner(value),
                ))
            });
        if scan.reverse {
            Box::new(items.rev())
        } else {
            Box::new(items)
        }
    }

    fn apply(&self, changes: &Changes) -> io::Result<()> {
        let number = self.sequence.next();
        for (key, value) in changes {
            match value {
                Some(value) => self.tree.insert(key.as_str(), &value[..], number),
                None => self.tree.remove(key.as_str(), number),
            };
        }
        // No reader asks for an older value, so all of them may go.
        self.tree
            .flush_active_memtable(self.sequence.get())
            .map_err(io::Error::other)?;
        self.tree
            .compact(Arc::new(Leveled::default()), self.sequence.get())
            .map_err(io::Error::other)
    }
}
