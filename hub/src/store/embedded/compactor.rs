//! Takes data off the disk: erased bodies, earlier values, expired records and emptied segments.
//!
//! `selection` chooses the segments and `rewrite` replaces them. This file orders those steps.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::{Arc, mpsc};

use termlink_protocol::{Millis, Result, Topic};

use super::log::Log;
use super::rewrite::{Removal, Rewrite};
use super::shared::Shared;
use super::writer::Command;
use super::{selection, stopped};
use crate::store::Reclaim;

/// Its methods block, and only one may run at a time.
pub(super) struct Compactor {
    pub(super) shared: Arc<Shared>,
    pub(super) writer: mpsc::Sender<Command>,
    pub(super) now: Millis,
}

impl Compactor {
    pub(super) fn erase(&self, topic: Topic, offsets: BTreeSet<u64>) -> Result<()> {
        let numbers = selection::with_bodies(&self.shared, &topic, &offsets)?;
        self.rewrite_each(&numbers, &Removal::Bodies(topic, offsets))?;
        self.shared.segments.remove_stray_copies()
    }

    pub(super) fn purge(&self, prefixes: Vec<String>) -> Result<()> {
        let purged = self.purge_log(prefixes).and_then(|()| self.purge_index());
        self.shared.resize_reserve();
        purged
    }

    /// A deletion may leave the log only once the values that it deleted have. So this goes from
    /// the oldest segment on, stops at a failure, and leaves alone what is committed meanwhile.
    fn purge_log(&self, prefixes: Vec<String>) -> Result<()> {
        let shared = &self.shared;
        let last = shared.last_segment();
        shared
            .reserve
            .lend_if_needed(|| self.between_groups(move |log| log.ensure_sealed(last)))?;
        // An earlier rewrite may have failed to make its rename durable.
        shared.segments.remove_stray_copies()?;

        let numbers = selection::to_purge(shared, last, &prefixes)?;
        let removal = Removal::Deletions(prefixes);
        for number in numbers {
            self.rewrite(number..=number, &removal)?;
        }
        Ok(())
    }

    fn purge_index(&self) -> Result<()> {
        let shared = &self.shared;
        let purge = || shared.index.purge(&*shared.segments.disk);
        shared.reserve.lend_if_needed(purge)
    }

    pub(super) fn reclaim(&self, effort: Reclaim) -> Result<()> {
        let numbers = selection::to_reclaim(&self.shared, effort, self.now)?;
        if numbers.is_empty() && effort != Reclaim::Thorough {
            return Ok(());
        }

        let reclaimed = self.rewrite_each(&numbers, &Removal::Nothing);
        let merged = self.merge_small_segments();
        reclaimed.and(merged)
    }

    /// A segment that is damaged, or too large for the space left, must not hold up the others.
    /// So all are tried, and the first error is returned.
    fn rewrite_each(&self, numbers: &[u32], removal: &Removal) -> Result<()> {
        let mut outcome = Ok(());
        for &number in numbers {
            outcome = outcome.and(self.rewrite(number..=number, removal));
        }

        if !numbers.is_empty() {
            self.shared.resize_reserve();
        }
        outcome
    }

    fn merge_small_segments(&self) -> Result<()> {
        let runs = selection::to_merge(&self.shared)?;
        // A backup or a check would miss the files that a merge removes. A later sweep merges them.
        let Some(_no_walk) = self.shared.segments.lock_out_walks() else {
            return Ok(());
        };

        let mut outcome = Ok(());
        for run in runs {
            outcome = outcome.and(self.rewrite(run, &Removal::Nothing));
        }
        self.shared.resize_reserve();

        let removed = self.shared.segments.remove_merged();
        outcome.and(removed)
    }

    /// Seals the segments, writes their replacement while commits go on, and swaps it in.
    fn rewrite(&self, numbers: RangeInclusive<u32>, removal: &Removal) -> Result<()> {
        self.shared.reserve.lend_if_needed(|| {
            let last = *numbers.end();
            self.between_groups(move |log| log.ensure_sealed(last))?;

            let rewrite = Rewrite::prepare(&self.shared, numbers.clone(), removal, self.now)?;
            let shared = self.shared.clone();
            self.between_groups(move |log| rewrite.swap(&shared, log))?;

            self.shared.index.save()
        })
    }

    /// Runs `work` on the writer's thread, between two groups, and waits for its result.
    fn between_groups(
        &self,
        work: impl FnOnce(&mut Log) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (reply, answer) = mpsc::channel();
        let work_and_reply = move |log: &mut Log| {
            let _ = reply.send(work(log));
        };

        let _ = self.writer.send(Command::WithLog(Box::new(work_and_reply)));
        answer.recv().unwrap_or_else(|_| Err(stopped()))
    }
}
