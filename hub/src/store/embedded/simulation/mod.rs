//! Runs the real log, writer, rewrite and recovery on a disk that fails. After each fault, every
//! batch that was acknowledged or read must be there once, at its offset, unless it has expired.
//!
//! `SEEDS=100000` runs more seeds, and `SEEDS=17..18` runs just one.

mod batches;
mod check;
mod disk;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, mpsc};

use rand::RngExt;
use termlink_protocol::{Code, Floor, Result, Topic};
use tokio::sync::oneshot;

use self::batches::{BATCHES, companion_key, floor, read_all};
use self::check::{Flip, Violation};
use self::disk::{Fault, SimulatedDisk, Syncs};
use super::reserve::Reserve;
use super::rewrite::{Removal, Rewrite};
use super::segments::Segments;
use super::shared::Shared;
use super::writer::{Command, Writer};
use super::{recover, selection};
use crate::model::schema;
use crate::store::{Commit, Outcome, Reclaim, suite};

const SEGMENT_BYTES: u32 = 1500;
/// How often the store is started and then crashes, for each seed.
const CRASHES: usize = 8;

#[test]
fn nothing_acknowledged_is_lost() {
    let mut batches = 0;
    let mut flips_named = 0;
    let mut merges = 0;

    for seed in seeds() {
        let mut run = Run::new(seed, Syncs::Honored);
        match run.play() {
            Ok(Flip::NamedAsDamage) => flips_named += 1,
            Ok(Flip::Survived) => {}
            Err(violation) => panic!("seed {seed}: {violation}"),
        }
        batches += run.promised.len();
        merges += run.merges;
    }

    println!(
        "{} seeds, {batches} batches acknowledged or read, {merges} merges, \
         {flips_named} flipped bits named as damage",
        seeds().count()
    );
}

/// Shows that the simulation can find a loss at all.
#[test]
fn without_the_sync_something_is_lost() {
    let mut violations = (0..100).filter_map(|seed| Run::new(seed, Syncs::Ignored).play().err());
    assert!(violations.any(|violation| violation.contains("is not at offset")));
}

#[test]
fn a_failed_sync_stays_the_reason_why_the_store_is_unwritable() {
    let run = Run::new(0, Syncs::Honored);
    let (shared, mut writer) = run.open().unwrap();
    let mut set_a_value = || {
        let commit = suite::write(vec![("key".to_owned(), Some("value".into()))]);
        commit_all(&mut writer, vec![commit]).remove(0)
    };
    set_a_value().unwrap();

    // The group's write goes through, and its sync fails.
    run.disk.state().planned_fault = Some((1, Fault::Error));
    let failed_sync = set_a_value().unwrap_err();
    assert_eq!(failed_sync.code, Code::OutcomeUnknown);

    assert_eq!(set_a_value().unwrap_err().code, Code::Io);
    assert_eq!(shared.writable(), Err(failed_sync));
}

fn seeds() -> Range<u64> {
    let asked = std::env::var("SEEDS").unwrap_or("400".to_owned());
    let (from, to) = asked.split_once("..").unwrap_or(("0", &asked));
    from.parse().unwrap()..to.parse().unwrap()
}

/// One seed's disk, and what the store has promised on it.
struct Run {
    disk: SimulatedDisk,
    /// The first offset of each batch that was acknowledged or read.
    promised: BTreeMap<usize, u64>,
    /// The batches that were posted, except where the store said that it had stored nothing.
    maybe_stored: BTreeSet<usize>,
    erasure_asked: BTreeSet<usize>,
    /// The batches whose first body the store has said is off the disk.
    erased: BTreeSet<usize>,
    /// The batches that a floor may have passed.
    expired: BTreeSet<usize>,
    merges: usize,
}

impl Run {
    fn new(seed: u64, syncs: Syncs) -> Self {
        Self {
            disk: SimulatedDisk::new(seed, syncs),
            promised: BTreeMap::new(),
            maybe_stored: BTreeSet::new(),
            erasure_asked: BTreeSet::new(),
            erased: BTreeSet::new(),
            expired: BTreeSet::new(),
            merges: 0,
        }
    }

    fn play(&mut self) -> Result<Flip, Violation> {
        for _ in 0..CRASHES {
            self.plan_a_fault();
            self.start_and_work()?;

            self.disk.state().restart();
            if self.one_in(2) {
                self.disk.state().cut_power();
            }
        }

        let (shared, _) = self
            .open()
            .map_err(|error| format!("it does not start on a sound disk: {error}"))?;
        self.check(&shared)?;
        self.flip_a_bit()
    }

    fn plan_a_fault(&self) {
        let full_for = self.random_below(12) as u32 + 1;
        let faults = [Fault::Halt, Fault::Error, Fault::Full(full_for)];
        let fault = faults[self.random_below(faults.len())];
        let changes_before = self.random_below(40) as u32;
        self.disk.state().planned_fault = Some((changes_before, fault));
    }

    /// What one process does between its start and its crash.
    fn start_and_work(&mut self) -> Result<(), Violation> {
        let (shared, mut writer) = match self.open() {
            Ok(opened) => opened,
            // The planned fault has struck during recovery.
            Err(error) if error.code == Code::Io => return Ok(()),
            Err(error) => {
                return Err(format!(
                    "a crash alone keeps the hub from starting: {error}"
                ));
            }
        };

        self.check(&shared)?;
        for _ in 0..self.random_below(10) {
            self.work(&shared, &mut writer)?;
        }
        self.check(&shared)?;

        if self.one_in(3) {
            let _ = shared.index.save();
        }
        Ok(())
    }

    fn open(&self) -> Result<(Arc<Shared>, Writer)> {
        let segments = Segments::new("log".into(), Arc::new(self.disk.clone()));
        recover(segments, Reserve::default(), SEGMENT_BYTES)
    }

    /// Mostly posts. About one time in three, it erases or expires a promised batch instead, and
    /// now and then it merges segments.
    fn work(&mut self, shared: &Shared, writer: &mut Writer) -> Result<(), Violation> {
        if self.one_in(6) {
            return self.merge(shared, writer);
        }

        let choice = self.random_below(3 * self.promised.len() + 1);
        let Some((&batch, &offset)) = self.promised.iter().nth(choice) else {
            return self.post(writer);
        };
        let topic = &BATCHES[batch].topic;

        let mut removal = Removal::Nothing;
        let segments = if self.one_in(2) {
            self.erasure_asked.insert(batch);
            removal = Removal::Bodies(topic.clone(), [offset].into());
            selection::with_bodies(shared, topic, &[offset].into())
        } else if self.raise_floor(shared, writer, topic, offset) {
            selection::to_reclaim(shared, Reclaim::Thorough, 0)
        } else {
            return Ok(());
        };
        let Ok(segments) = segments else {
            return Ok(());
        };

        let mut all_rewritten = true;
        for number in segments {
            all_rewritten &= self.rewrite(shared, writer, number..=number, &removal)?;
        }
        if all_rewritten && shared.segments.remove_stray_copies().is_ok() {
            self.erased.insert(batch);
        }
        Ok(())
    }

    /// Merges two or more neighbors among the sealed segments, whatever their size.
    fn merge(&mut self, shared: &Shared, writer: &mut Writer) -> Result<(), Violation> {
        let mut sealed: Vec<_> = shared.segments.headers().unwrap().into_keys().collect();
        sealed.retain(|&number| number < shared.last_segment());
        if sealed.len() < 2 {
            return Ok(());
        }

        let first = self.random_below(sealed.len() - 1);
        let last = first + 1 + self.random_below(sealed.len() - first - 1);
        if self.rewrite(
            shared,
            writer,
            sealed[first]..=sealed[last],
            &Removal::Nothing,
        )? {
            self.merges += 1;
        }
        let _ = shared.segments.remove_merged();
        Ok(())
    }

    /// Rewrites segments, with posts between the two halves. Returns whether it succeeded.
    fn rewrite(
        &mut self,
        shared: &Shared,
        writer: &mut Writer,
        numbers: RangeInclusive<u32>,
        removal: &Removal,
    ) -> Result<bool, Violation> {
        let sealed = writer.log.ensure_sealed(*numbers.end());
        let prepared = sealed.and_then(|()| Rewrite::prepare(shared, numbers, removal, 0));
        self.post(writer)?;
        let swapped = prepared.and_then(|rewrite| rewrite.swap(shared, &mut writer.log));

        if self.one_in(2) {
            let _ = shared.index.save();
        }
        Ok(swapped.is_ok())
    }

    /// Raises the topic's floor past the record at `offset`. Returns whether that was acknowledged.
    fn raise_floor(
        &mut self,
        shared: &Shared,
        writer: &mut Writer,
        topic: &Topic,
        offset: u64,
    ) -> bool {
        let Some(record) = shared.read(topic, &(offset..offset + 1)).unwrap().pop() else {
            return false;
        };
        if offset < floor(shared, topic) {
            return false;
        }

        for (batch, stored) in read_all(shared).unwrap() {
            if BATCHES[batch].topic == *topic && stored.offset <= offset {
                self.promise(batch, stored.offset).unwrap();
                self.expired.insert(batch);
            }
        }

        let base = record.head();
        let new_floor = schema::floor(topic).set(&Floor {
            offset: base.next,
            base,
        });
        commit_all(writer, vec![suite::write(vec![new_floor])])[0].is_ok()
    }

    /// Posts one group of random batches, some of which are retries.
    fn post(&mut self, writer: &mut Writer) -> Result<(), Violation> {
        let mut batches = Vec::new();
        let mut commits = Vec::new();
        for _ in 0..=self.random_below(3) {
            let batch = self.random_below(BATCHES.len());
            batches.push(batch);
            commits.push(Commit {
                batch: Some(BATCHES[batch].clone()),
                writes: vec![(companion_key(batch), Some("it".into()))],
                ..Commit::default()
            });
        }

        for (batch, outcome) in batches.into_iter().zip(commit_all(writer, commits)) {
            match outcome {
                Ok(Outcome::Stored(Some(delivered))) => {
                    let first_offset = delivered.offset + 1 - BATCHES[batch].parts.len() as u64;
                    self.promise(batch, first_offset)?;
                }
                // The store has said that it stored nothing.
                Err(error) if error.code == Code::Io => continue,
                Err(error) if error.code == Code::OutcomeUnknown => {}
                // The trace of a redacted batch matches nothing.
                Err(error)
                    if error.code == Code::Conflict && self.erasure_asked.contains(&batch) => {}
                other => return Err(format!("batch {batch} was answered with {other:?}")),
            }
            self.maybe_stored.insert(batch);
        }
        Ok(())
    }

    fn random_below(&self, end: usize) -> usize {
        self.disk.state().random.random_range(0..end)
    }

    fn one_in(&self, chances: usize) -> bool {
        self.random_below(chances) == 0
    }
}

/// Queues `commits` together, has the writer work them off, and returns their outcomes.
fn commit_all(writer: &mut Writer, commits: Vec<Commit>) -> Vec<Result<Outcome>> {
    let (commands, queue) = mpsc::channel();
    let mut answers = Vec::new();
    for commit in commits {
        let (reply, answer) = oneshot::channel();
        commands
            .send(Command::Commit(Box::new(commit), reply))
            .unwrap();
        answers.push(answer);
    }

    while let Ok(command) = queue.try_recv() {
        writer.handle(command, &queue);
    }
    answers
        .into_iter()
        .map(|mut answer| answer.try_recv().unwrap())
        .collect()
}
