//! A disk in memory that fails as real ones do, by a seed.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::lock;
use crate::store::Scan;
use crate::store::embedded::disk::{Disk, DiskFile, Mode, Table};
use crate::store::embedded::index::Changes;

/// What a power cut keeps or drops as one. It is far smaller than a real sector, to tear more.
const SECTOR: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The process gets no further; whether the cache survives is decided afterwards.
    Halt,
    /// One call fails. A write is left half done, and a sync forgets what it should have saved.
    Error,
    /// No file can grow for so many calls.
    Full(u32),
}

#[derive(Clone)]
pub(super) struct Simulated(Arc<Mutex<State>>);

pub(super) struct State {
    pub(super) random: StdRng,
    /// The fault, and how many changes go through before it.
    pub(super) fuse: Option<(u32, Fault)>,
    /// Whether a sync of a file does anything.
    syncs: bool,
    halted: bool,
    full_for: u32,
    files: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// Each is a change of the folder that happens whole or not at all.
    unsynced_names: Vec<Vec<(String, Option<usize>)>>,
    table: BTreeMap<String, Bytes>,
    earlier_tables: Vec<BTreeMap<String, Bytes>>,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<Change>,
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl Change {
    fn apply(&self, to: &mut Vec<u8>) {
        match self {
            Self::Resize(size) => to.resize(*size, 0),
            Self::Write(at, bytes) => {
                to.resize(to.len().max(at + bytes.len()), 0);
                to[*at..at + bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl Simulated {
    pub(super) fn new(seed: u64, syncs: bool) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: StdRng::seed_from_u64(seed),
            fuse: None,
            syncs,
            halted: false,
            full_for: 0,
            files: Vec::new(),
            names: BTreeMap::new(),
            durable_names: BTreeMap::new(),
            unsynced_names: Vec::new(),
            table: BTreeMap::new(),
            earlier_tables: Vec::new(),
        })))
    }

    pub(super) fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.0)
    }

    /// Counts one change towards the fuse, and fails it if its turn has come.
    fn change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.tick().map(|()| state)
    }
}

impl State {
    /// A new process starts, and finds the cache as the last one left it.
    pub(super) fn restart(&mut self) {
        (self.fuse, self.halted, self.full_for) = (None, false, 0);
    }

    /// Keeps any part of what was not synced, and drops the rest.
    pub(super) fn cut_power(&mut self) {
        let (random, kept) = (&mut self.random, [0.0, 0.5, 0.9, 1.0]);
        let share = kept[random.random_range(0..kept.len())];
        for file in &mut self.files {
            file.unsynced
                .drain(..)
                .filter(|_| random.random_bool(share))
                .for_each(|change| change.apply(&mut file.durable));
            file.cached.clone_from(&file.durable);
        }
        for (name, file) in self
            .unsynced_names
            .drain(..)
            .filter(|_| random.random_bool(0.5))
            .flatten()
        {
            set(&mut self.durable_names, name, file);
        }
        self.names.clone_from(&self.durable_names);
        if let Some(earlier) = self
            .earlier_tables
            .drain(random.random_range(0..=self.earlier_tables.len())..)
            .next()
        {
            self.table = earlier;
        }
    }

    pub(super) fn flip_a_bit(&mut self) {
        let segments: Vec<_> = self
            .names
            .iter()
            .filter(|(name, _)| name.ends_with(".seg"))
            .map(|(_, &file)| file)
            .collect();
        let file = &mut self.files[segments[self.random.random_range(0..segments.len())]].cached;
        let at = self.random.random_range(0..file.len());
        file[at] ^= 1 << self.random.random_range(0..8);
    }

    /// Whether any file whose name ends so holds `text`.
    pub(super) fn holds(&self, ending: &str, text: &str) -> bool {
        let mut files = self.names.iter().filter(|(name, _)| name.ends_with(ending));
        files.any(|(_, &file)| String::from_utf8_lossy(&self.files[file].cached).contains(text))
    }

    pub(super) fn names(&self) -> usize {
        self.names.len()
    }

    fn tick(&mut self) -> io::Result<()> {
        self.full_for = self.full_for.saturating_sub(1);
        match self.fuse.take() {
            Some((0, Fault::Error)) => return Err(io::Error::other("a failing disk")),
            Some((0, Fault::Halt)) => self.halted = true,
            Some((0, Fault::Full(calls))) => self.full_for = calls,
            other => self.fuse = other.map(|(left, fault)| (left - 1, fault)),
        }
        if self.halted {
            Err(io::Error::other("halted"))
        } else {
            Ok(())
        }
    }

    fn rename(&mut self, changes: Vec<(String, Option<usize>)>) {
        changes
            .iter()
            .for_each(|(name, file)| set(&mut self.names, name.clone(), *file));
        self.unsynced_names.push(changes);
    }

    fn edit(&mut self, file: usize, change: Change) {
        change.apply(&mut self.files[file].cached);
        self.files[file].unsynced.push(change);
    }
}

impl Disk for Simulated {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn DiskFile>> {
        if mode == Mode::Create {
            let mut state = self.change()?;
            let file = state.files.len();
            state.files.push(Inode::default());
            state.rename(vec![(name.to_owned(), Some(file))]);
        }
        let file = *self.state().names.get(name).ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(Handle {
            disk: self.clone(),
            file,
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.change()?;
        let file = *state.names.get(from).ok_or(ErrorKind::NotFound)?;
        state.rename(vec![(from.to_owned(), None), (to.to_owned(), Some(file))]);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.change()
            .map(|mut state| state.rename(vec![(name.to_owned(), None)]))
    }

    fn sync_folder(&self) -> io::Result<()> {
        let mut state = self.change()?;
        (state.durable_names, state.unsynced_names) = (state.names.clone(), Vec::new());
        Ok(())
    }

    fn table(&self, anew: bool) -> io::Result<Box<dyn Table>> {
        if anew {
            let mut state = self.change()?;
            (state.table, state.earlier_tables) = Default::default();
        }
        Ok(Box::new(self.clone()))
    }
}

impl Table for Simulated {
    fn get(&self, key: &str) -> io::Result<Option<Bytes>> {
        Ok(self.state().table.get(key).cloned())
    }

    fn range(&self, scan: &Scan) -> Box<dyn Iterator<Item = io::Result<(String, Bytes)>>> {
        assert!(!scan.reverse, "the simulation only scans forwards");
        let found: Vec<_> = self
            .state()
            .table
            .range(scan.keys.clone())
            .map(|(k, v)| Ok((k.clone(), v.clone())))
            .collect();
        Box::new(found.into_iter())
    }

    fn apply(&self, changes: &Changes) -> io::Result<()> {
        let mut state = self.change()?;
        let before = state.table.clone();
        state.earlier_tables.push(before);
        changes
            .iter()
            .for_each(|(key, value)| set(&mut state.table, key.clone(), value.clone()));
        Ok(())
    }
}

struct Handle {
    disk: Simulated,
    file: usize,
}

impl DiskFile for Handle {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().files[self.file].cached.len() as u64)
    }

    fn read(&self, at: u64, into: &mut [u8]) -> io::Result<()> {
        let state = self.disk.state();
        let bytes = state.files[self.file]
            .cached
            .get(at as usize..at as usize + into.len());
        bytes
            .map(|bytes| into.copy_from_slice(bytes))
            .ok_or(ErrorKind::UnexpectedEof.into())
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut state, at) = (self.disk.state(), at as usize);
        let (was_halted, mut outcome) = (state.halted, state.tick());
        if state.full_for > 0 && at + bytes.len() > state.files[self.file].cached.len() {
            outcome = Err(ErrorKind::StorageFull.into());
        }
        let done = if outcome.is_ok() {
            bytes.len()
        } else {
            state.random.random_range(0..=bytes.len())
        };
        for (number, sector) in bytes[..done]
            .chunks(SECTOR)
            .enumerate()
            .filter(|_| !was_halted)
        {
            state.edit(
                self.file,
                Change::Write(at + number * SECTOR, sector.to_vec()),
            );
        }
        outcome
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.disk
            .change()
            .map(|mut state| state.edit(self.file, Change::Resize(size as usize)))
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.state();
        let outcome = state.tick();
        // As on Linux, a failed sync leaves the pages in the cache, marked as saved.
        if state.syncs && !state.halted {
            let file = &mut state.files[self.file];
            file.unsynced
                .drain(..)
                .filter(|_| outcome.is_ok())
                .for_each(|change| change.apply(&mut file.durable));
        }
        outcome
    }
}

fn set<T>(map: &mut BTreeMap<String, T>, key: String, value: Option<T>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
