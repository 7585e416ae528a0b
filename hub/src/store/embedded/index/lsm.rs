//! The default index engine: a log-structured merge tree. It needs no journal of its own, because
//! the hub's log is one.

use std::io;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use lsm_tree::compaction::Leveled;
use lsm_tree::{
    AbstractTree, AnyTree, Cache, Config, DescriptorTable, Guard, SeqNo, SequenceNumberCounter,
};

use super::{Changes, Pairs, Table};
use crate::store::Scan;

const CACHE_BYTES: u64 = 16 << 20;
const OPEN_FILES: usize = 16;

pub(super) struct LsmTable {
    tree: AnyTree,
    sequence: SequenceNumberCounter,
}

impl LsmTable {
    pub(super) fn open(dir: &Path) -> io::Result<Self> {
        let sequence = SequenceNumberCounter::default();
        let tree = Config::new(dir, sequence.clone(), SequenceNumberCounter::default())
            .use_cache(Cache::with_capacity_bytes(CACHE_BYTES).into())
            .use_descriptor_table(Some(DescriptorTable::new(OPEN_FILES).into()))
            .open()
            .map_err(io::Error::other)?;

        if let Some(last) = tree.get_highest_persisted_seqno() {
            sequence.set(last + 1);
        }
        Ok(Self { tree, sequence })
    }
}

impl Table for LsmTable {
    fn get(&self, key: &str) -> io::Result<Option<Bytes>> {
        let value = self.tree.get(key, SeqNo::MAX).map_err(io::Error::other)?;
        Ok(value.map(Bytes::from_owner))
    }

    fn range(&self, scan: &Scan) -> io::Result<Pairs> {
        let items = self.tree.range(scan.keys.clone(), SeqNo::MAX, None);
        let pairs = items.map(|item| {
            let (key, value) = item.into_inner().map_err(io::Error::other)?;
            let key = String::from_utf8_lossy(&key).into_owned();
            Ok((key, Bytes::from_owner(value)))
        });

        if scan.reverse {
            Ok(Box::new(pairs.rev()))
        } else {
            Ok(Box::new(pairs))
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

        // No reader asks for an older version of a value, so all older versions may be dropped.
        let drop_below = self.sequence.get();
        self.tree
            .flush_active_memtable(drop_below)
            .map_err(io::Error::other)?;
        self.tree
            .compact(Arc::new(Leveled::default()), self.sequence.get())
            .map_err(io::Error::other)
    }
}
