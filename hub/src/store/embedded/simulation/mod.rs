//! The real log, writer, compaction and recovery over a disk that fails. After each fault, all that was
//! acknowledged or read must be there once, at its offset, unless it has expired.
//!
//! `SEEDS=100000` runs more seeds, and `SEEDS=17..18` just one.

mod disk;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::{Arc, LazyLock, mpsc};

use rand::Rng;
use termlink_protocol::{Code, Floor, Part, Result, Topic, Verified};
use tokio::sync::oneshot;

use self::disk::{Fault, Simulated};
use super::rewrite::{self, Rewrite};
use super::segments::Segments;
use super::writer::{Job, Writer};
use super::{Shared, recover};
use crate::model::schema;
use crate::store::stage::View;
use crate::store::{Commit, Outcome, suite};

const SEGMENT_BYTES: u32 = 1500;
const TOPICS: [&str; 2] = ["a", "b"];
const LIVES: usize = 8;

/// Signed once for all seeds. Batch `n` has the bodies `<n>` and, if it is even, `more`.
static BATCHES: LazyLock<Vec<Verified>> = LazyLock::new(|| {
    let batch = |n: usize| {
        suite::post(
            TOPICS[n % 3 % 2],
            n as u64,
            &[&body(n), "more"][..2 - n % 2],
        )
        .batch
        .unwrap()
    };
    (0..48).map(batch).collect()
});

#[test]
fn nothing_acknowledged_is_lost() {
    let (mut refused, mut checked) = (0, 0);
    for seed in seeds() {
        let mut run = Run::new(seed, true);
        refused += u64::from(
            run.play()
                .unwrap_or_else(|fault| panic!("seed {seed}: {fault}")),
        );
        checked += run.placed.len();
    }
    println!(
        "{} seeds, {checked} batches acknowledged or read, {refused} flipped bits named as damage",
        seeds().count()
    );
}

#[test]
fn without_the_sync_something_is() {
    let lost = (0..100).filter_map(|seed| Run::new(seed, false).play().err());
    assert!(
        lost.into_iter()
            .any(|fault| fault.contains("is not at offset"))
    );
}

fn seeds() -> Range<u64> {
    let asked = std::env::var("SEEDS").unwrap_or("400".to_owned());
    let (from, to) = asked.split_once("..").unwrap_or(("0", &asked));
    from.parse().unwrap()..to.parse().unwrap()
}

fn body(batch: usize) -> String {
    format!("<body {batch}>")
}

/// One seed's disk, and what the store has promised on it.
struct Run {
    disk: Simulated,
    /// By batch, its first offset.
    placed: BTreeMap<usize, u64>,
    /// The batches that may be stored: all but those for which the store said that it had not.
    possible: BTreeSet<usize>,
    erasure_asked: BTreeSet<usize>,
    /// The batches whose first body the store has said is off the disk.
    erased: BTreeSet<usize>,
    /// The batches that a floor may have passed.
    expired: BTreeSet<usize>,
}

impl Run {
    fn new(seed: u64, syncs: bool) -> Self {
        let [possible, erasure_asked, erased, expired] = Default::default();
        Self {
            disk: Simulated::new(seed, syncs),
            placed: BTreeMap::new(),
            possible,
            erasure_asked,
            erased,
            expired,
        }
    }

    /// Says whether the flipped bit at the end was named as damage; an error is a broken promise.
    fn play(&mut self) -> Result<bool, String> {
        for _ in 0..LIVES {
            let fault = [
                Fault::Halt,
                Fault::Error,
                Fault::Full(self.below(12) as u32 + 1),
            ][self.below(3)];
            self.disk.state().fuse = Some((self.below(40) as u32, fault));
            match self.open() {
                Ok((shared, mut writer)) => {
                    self.check(&shared)?;
                    (0..self.below(10)).try_for_each(|_| self.work(&shared, &mut writer))?;
                    self.check(&shared)?;
                    if self.below(3) == 0 {
                        let _ = shared.index.save();
                    }
                }
                Err(error) if error.code == Code::Io => {}
                Err(error) => {
                    return Err(format!(
                        "a crash alone keeps the hub from starting: {error}"
                    ));
                }
            }
            self.disk.state().restart();
            if self.below(2) == 0 {
                self.disk.state().cut_power();
            }
        }
        let (shared, _) = self
            .open()
            .map_err(|error| format!("it does not start on a sound disk: {error}"))?;
        self.check(&shared)?;
        self.flip_a_bit()
    }

    fn flip_a_bit(&mut self) -> Result<bool, String> {
        self.disk.state().flip_a_bit();
        let files = self.disk.state().names();
        let found = match self.open().and_then(|(shared, _)| read_all(&shared)) {
            Ok(found) => found,
            Err(error) if error.message.contains(".seg") && error.code != Code::Io => {
                return Ok(true);
            }
            Err(error) => return Err(format!("damage is not named: {error}")),
        };
        // Only the last group may go, and then it is saved aside. A flip can hit its body, too.
        let (state, lost): (_, Vec<_>) = (
            self.disk.state(),
            self.placed
                .keys()
                .filter(|batch| !found.contains_key(batch) && !self.expired.contains(batch))
                .collect(),
        );
        let unsaved = lost
            .iter()
            .filter(|&&&batch| !state.holds(".torn", &body(batch)));
        let moved = found
            .iter()
            .any(|(batch, (offset, _))| self.placed.get(batch) != Some(offset));
        if moved || unsaved.count() > 1 || (!lost.is_empty() && state.names() == files) {
            return Err(format!(
                "a flipped bit silently lost or moved batches: {lost:?}"
            ));
        }
        Ok(false)
    }

    fn open(&self) -> Result<(Arc<Shared>, Writer)> {
        recover(
            Segments::new("log".into(), Arc::new(self.disk.clone())),
            SEGMENT_BYTES,
        )
    }

    /// An erasure, a trim with its compaction, or else some posts.
    fn work(&mut self, shared: &Shared, writer: &mut Writer) -> Result<(), String> {
        let victim = self
            .placed
            .iter()
            .nth(self.below(3 * self.placed.len() + 1));
        let Some((&batch, &offset)) = victim else {
            return self.post(writer);
        };
        let topic = &BATCHES[batch].topic;
        let (due, erase) = if self.below(2) == 0 {
            self.erasure_asked.insert(batch);
            (
                rewrite::holding(shared, topic, offset).map(Vec::from_iter),
                Some((topic.clone(), offset)),
            )
        } else if self.trim(shared, writer, topic, offset) {
            (rewrite::due(shared, true, 0).map(Vec::from_iter), None)
        } else {
            return Ok(());
        };
        let mut done = due.is_ok();
        for number in due.unwrap_or_default() {
            let ready = writer
                .log
                .leave(number)
                .and_then(|()| Rewrite::prepare(shared, number, erase.as_ref(), 0));
            self.post(writer)?;
            done &= ready
                .and_then(|ready| ready.swap(shared, &mut writer.log))
                .is_ok();
            if self.below(2) == 0 {
                let _ = shared.index.save();
            }
        }
        self.erased.extend(done.then_some(batch));
        Ok(())
    }

    /// Raises a floor past the record at `offset`, and says whether that was acknowledged.
    fn trim(&mut self, shared: &Shared, writer: &mut Writer, topic: &Topic, offset: u64) -> bool {
        let record = shared.read(topic, &(offset..offset + 1)).unwrap().pop();
        let Some(base) = record
            .map(|record| record.head())
            .filter(|_| offset >= floor(shared, topic))
        else {
            return false;
        };
        let passed = read_all(shared)
            .unwrap()
            .into_iter()
            .filter(|(batch, (at, _))| BATCHES[*batch].topic == *topic && *at <= offset);
        for (batch, (at, _)) in passed {
            self.place(batch, at).unwrap();
            self.expired.insert(batch);
        }
        let writes = vec![schema::floor(topic).set(&Floor {
            offset: base.next,
            base,
        })];
        let (reply, mut answer) = oneshot::channel();
        writer.serve(
            Job::Commit(
                Box::new(Commit {
                    writes,
                    ..Commit::default()
                }),
                reply,
            ),
            &mpsc::channel().1,
        );
        answer.try_recv().unwrap().is_ok()
    }

    /// One group of posts, some of them repeats.
    fn post(&mut self, writer: &mut Writer) -> Result<(), String> {
        let (jobs, queue) = mpsc::channel();
        let post = |batch: usize| {
            let (reply, answer) = oneshot::channel();
            let writes = vec![(format!("with/{batch}"), Some("it".into()))];
            jobs.send(Job::Commit(
                Box::new(Commit {
                    batch: Some(BATCHES[batch].clone()),
                    writes,
                    ..Commit::default()
                }),
                reply,
            ))
            .unwrap();
            (batch, answer)
        };
        let answers: Vec<_> = (0..=self.below(3))
            .map(|_| post(self.below(BATCHES.len())))
            .collect();
        while let Ok(job) = queue.try_recv() {
            writer.serve(job, &queue);
        }
        for (batch, mut answer) in answers {
            match answer.try_recv().unwrap() {
                Ok(Outcome::Stored(Some(delivered))) => self.place(
                    batch,
                    delivered.offset + 1 - BATCHES[batch].parts.len() as u64,
                )?,
                Err(error) if error.code == Code::Io => continue,
                Err(error) if error.code == Code::OutcomeUnknown => {}
                // The trace of a redacted batch matches nothing.
                Err(error)
                    if error.code == Code::Conflict && self.erasure_asked.contains(&batch) => {}
                other => return Err(format!("batch {batch} was answered with {other:?}")),
            }
            self.possible.insert(batch);
        }
        Ok(())
    }

    fn check(&mut self, shared: &Shared) -> Result<(), String> {
        let found = read_all(shared).map_err(|error| format!("it cannot be read: {error}"))?;
        for (batch, &offset) in &self.placed {
            let topic = &BATCHES[*batch].topic;
            let end = shared
                .index
                .value(&schema::head(topic))
                .unwrap()
                .unwrap_or_default()
                .next;
            if offset >= end || !(found.contains_key(batch) || offset < floor(shared, topic)) {
                return Err(format!("batch {batch} is not at offset {offset}"));
            }
        }
        for batch in 0..BATCHES.len() {
            let stored = found.contains_key(&batch) || self.placed.contains_key(&batch);
            if shared
                .index
                .get(&format!("with/{batch}"))
                .unwrap()
                .is_some()
                != stored
            {
                return Err(format!("the commit of batch {batch} is stored in part"));
            }
            if self.erased.contains(&batch) && self.disk.state().holds(".seg", &body(batch)) {
                return Err(format!("the body of batch {batch} is still on the disk"));
            }
        }
        for (batch, (offset, kept)) in found {
            self.place(batch, offset)?;
            if (kept && self.erased.contains(&batch))
                || !self.possible.contains(&batch)
                || !(kept || self.erasure_asked.contains(&batch))
            {
                return Err(format!(
                    "batch {batch} is not as the store said (its body is kept: {kept})"
                ));
            }
        }
        Ok(())
    }

    fn place(&mut self, batch: usize, offset: u64) -> Result<(), String> {
        match *self.placed.entry(batch).or_insert(offset) {
            promised if promised == offset => Ok(()),
            promised => Err(format!(
                "batch {batch} is not at offset {promised}, but at {offset}"
            )),
        }
    }

    fn below(&self, end: usize) -> usize {
        self.disk.state().random.random_range(0..end)
    }
}

fn floor(shared: &Shared, topic: &Topic) -> u64 {
    shared
        .index
        .value(&schema::floor(topic))
        .unwrap()
        .unwrap_or_default()
        .offset
}

/// By batch, its offset and whether its first body is kept. It panics on a hole, a double or a change.
fn read_all(shared: &Shared) -> Result<BTreeMap<usize, (u64, bool)>> {
    let mut found = BTreeMap::new();
    for topic in TOPICS {
        let topic = topic.parse()?;
        let mut next = floor(shared, &topic);
        for record in shared.read(&topic, &(next..u64::MAX))? {
            let batch = BATCHES
                .iter()
                .position(|batch| batch.id == record.batch.id)
                .unwrap();
            let digests = |parts: &[Part]| parts.iter().map(Part::digest).collect::<Vec<_>>();
            assert_eq!(
                (record.offset, digests(&record.batch.parts)),
                (next, digests(&BATCHES[batch].parts))
            );
            assert!(
                found
                    .insert(
                        batch,
                        (next, record.batch.parts[0] == BATCHES[batch].parts[0])
                    )
                    .is_none()
            );
            next = record.offsets().end;
        }
    }
    Ok(found)
}
