//! Reading and changing one [queue](crate::model::mailbox::queue) of mail.
//!
//! A transaction that changes a queue must have read its owner's mailbox, and must store it with
//! [`put_mailbox`](Transaction::put_mailbox). It may change each queue only once.

use std::collections::BTreeSet;

use termlink_protocol::Result;

use crate::Hub;
use crate::model::mailbox::queue::{BLOCK_ENTRIES, Queue, QueueEntry, QueueId, QueueKind};
use crate::model::schema;
use crate::service::transaction::Transaction;

impl Hub {
    /// The first `limit` entries from the serial number `from` on that are not below `floor`.
    pub(super) async fn queue_entries(
        &self,
        id: QueueId<'_>,
        mut from: u64,
        floor: u64,
        limit: usize,
    ) -> Result<Vec<QueueEntry>> {
        let mut entries = Vec::new();
        while entries.len() < limit {
            let blocks = self.queue_blocks(id, from, BLOCKS_AT_ONCE).await?;
            let is_last = blocks.len() < BLOCKS_AT_ONCE;

            for (key, block) in blocks {
                let is_wanted = |entry: &QueueEntry| entry.serial >= from && entry.offset >= floor;
                entries.extend(block.into_iter().filter(is_wanted));
                from = key + 1;
            }
            if is_last {
                break;
            }
        }

        entries.truncate(limit);
        Ok(entries)
    }

    /// The serial numbers of a queue's entries that are below `floor`.
    pub(super) async fn expired_in_queue(
        &self,
        id: QueueId<'_>,
        queue: &Queue,
        floor: u64,
    ) -> Result<BTreeSet<u64>> {
        let mut expired = BTreeSet::new();
        if queue.first.offset >= floor {
            return Ok(expired);
        }

        let mut from = queue.first.serial;
        loop {
            let blocks = self.queue_blocks(id, from, BLOCKS_AT_ONCE).await?;
            let Some((last_key, _)) = blocks.last() else {
                return Ok(expired);
            };
            from = last_key + 1;

            for entry in blocks.iter().flat_map(|(_, block)| block) {
                if entry.offset >= floor {
                    return Ok(expired);
                }
                expired.insert(entry.serial);
            }
        }
    }

    /// The blocks of a queue with their keys, from the one that would hold the serial number `from`.
    async fn queue_blocks(
        &self,
        id: QueueId<'_>,
        from: u64,
        count: usize,
    ) -> Result<Vec<(u64, Vec<QueueEntry>)>> {
        let blocks = schema::queue_blocks(id).numbered(from..u64::MAX);
        self.numbered_entries(blocks.first(count)).await
    }
}

impl Transaction<'_> {
    /// Adds entries, which must be newer than all that the queue holds.
    pub(super) async fn append_to_queue(
        &mut self,
        id: QueueId<'_>,
        entries: &[QueueEntry],
    ) -> Result<()> {
        let (Some(&first), Some(&last)) = (entries.first(), entries.last()) else {
            return Ok(());
        };

        for block in entries.chunks(BLOCK_ENTRIES) {
            let last_serial = block[block.len() - 1].serial;
            self.put(
                schema::queue_blocks(id).number(last_serial),
                &block.to_vec(),
            );
        }

        let stored = self.hub.get(&schema::queue(id)).await?;
        let mut queue = stored.unwrap_or_else(|| Queue {
            topic: id.topic.clone(),
            len: 0,
            first,
            last,
        });
        queue.len += entries.len() as u64;
        queue.last = last;
        self.put(schema::queue(id), &queue);

        if id.kind == QueueKind::Unread {
            self.put(schema::queue_owners(id.topic).at(id.owner), &id.owner);
        }
        Ok(())
    }

    /// Removes those of `serials` that the queue holds, and returns whether that has emptied it.
    pub(super) async fn remove_from_queue(
        &mut self,
        id: QueueId<'_>,
        serials: &BTreeSet<u64>,
    ) -> Result<bool> {
        let Some(mut queue) = self.hub.get(&schema::queue(id)).await? else {
            return Ok(false);
        };

        let removed = self.remove_from_blocks(id, serials).await?;
        queue.len = queue.len.saturating_sub(removed as u64);

        if serials.contains(&queue.first.serial) {
            // These are read from the store, which still has the removed entries.
            let from = queue.first.serial;
            let front = self.hub.queue_entries(id, from, 0, removed + 1).await?;
            let is_kept = |entry: &QueueEntry| !serials.contains(&entry.serial);

            let Some(first) = front.into_iter().find(is_kept) else {
                self.delete(schema::queue(id));
                if id.kind == QueueKind::Unread {
                    self.delete(schema::queue_owners(id.topic).at(id.owner));
                }
                return Ok(true);
            };
            queue.first = first;
        }

        self.put(schema::queue(id), &queue);
        Ok(false)
    }

    /// Rewrites the blocks that hold any of `serials`, and returns how many entries have gone.
    async fn remove_from_blocks(
        &mut self,
        id: QueueId<'_>,
        serials: &BTreeSet<u64>,
    ) -> Result<usize> {
        let mut removed = 0;
        let mut from = 0;

        while let Some(&serial) = serials.range(from..).next() {
            let Some((key, mut block)) = self.hub.queue_blocks(id, serial, 1).await?.pop() else {
                break;
            };
            from = key + 1;

            let before = block.len();
            block.retain(|entry| !serials.contains(&entry.serial));
            removed += before - block.len();

            if block.is_empty() {
                self.delete(schema::queue_blocks(id).number(key));
            } else if block.len() < before {
                self.put(schema::queue_blocks(id).number(key), &block);
            }
        }
        Ok(removed)
    }
}

/// How many blocks are listed at a time. Full ones hold a little more than a page of mail.
const BLOCKS_AT_ONCE: usize = 5;
