//! A disk in memory that fails as real ones do. A seed decides how.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::super::disk::{Disk, DiskFile, Mode};
use super::super::index::{Changes, Pairs, Table};
use crate::store::Scan;
use crate::util::lock;

/// Whether syncing a file makes it durable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Syncs {
    #[default]
    Honored,
    Ignored,
}

/// A power cut keeps or drops this many bytes as one. Real sectors are far larger, and tear less.
const SECTOR_BYTES: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    /// The process gets no further. Whether the system's cache survives is decided afterwards.
    Halt,
    /// One call fails. A write is left half done, and a sync forgets what it should have saved.
    Error,
    /// No file can grow for this many calls.
    Full(u32),
}

#[derive(Clone)]
pub(super) struct SimulatedDisk(Arc<Mutex<State>>);

impl SimulatedDisk {
    pub(super) fn new(seed: u64, syncs: Syncs) -> Self {
        Self(Arc::new(Mutex::new(State {
            random: StdRng::seed_from_u64(seed),
            planned_fault: None,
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

    /// Begins a call that changes the disk, and fails it if the planned fault is due.
    fn begin_change(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        state.count_change()?;
        Ok(state)
    }
}

impl Disk for SimulatedDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn DiskFile>> {
        if mode == Mode::Create {
            let mut state = self.begin_change()?;
            let file = state.files.len();
            state.files.push(Inode::default());
            state.change_names(vec![(name.to_owned(), Some(file))]);
        }

        let file = *self.state().names.get(name).ok_or(ErrorKind::NotFound)?;
        Ok(Box::new(OpenFile {
            disk: self.clone(),
            file,
        }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.begin_change()?;
        let file = *state.names.get(from).ok_or(ErrorKind::NotFound)?;
        state.change_names(vec![(from.to_owned(), None), (to.to_owned(), Some(file))]);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.begin_change()?;
        state.change_names(vec![(name.to_owned(), None)]);
        Ok(())
    }

    fn sync_folder(&self) -> io::Result<()> {
        let mut state = self.begin_change()?;
        state.durable_names = state.names.clone();
        state.unsynced_names.clear();
        Ok(())
    }

    fn open_table(&self) -> io::Result<Box<dyn Table>> {
        Ok(Box::new(self.clone()))
    }

    fn recreate_table(&self) -> io::Result<Box<dyn Table>> {
        let mut state = self.begin_change()?;
        state.table.clear();
        state.earlier_tables.clear();
        self.open_table()
    }

    fn create_next_table(&self) -> io::Result<Box<dyn Table>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn install_next_table(&self) -> io::Result<Box<dyn Table>> {
        Err(ErrorKind::Unsupported.into())
    }

    fn remove_next_table(&self) -> io::Result<()> {
        Ok(())
    }

    fn table_path(&self) -> PathBuf {
        "index".into()
    }
}

impl Table for SimulatedDisk {
    fn get(&self, key: &str) -> io::Result<Option<Bytes>> {
        Ok(self.state().table.get(key).cloned())
    }

    fn range(&self, scan: &Scan) -> io::Result<Pairs> {
        assert!(!scan.reverse, "the simulation only scans forwards");

        let mut pairs = Vec::new();
        for (key, value) in self.state().table.range(scan.keys.clone()) {
            pairs.push(Ok((key.clone(), value.clone())));
        }
        Ok(Box::new(pairs.into_iter()))
    }

    fn apply(&self, changes: &Changes) -> io::Result<()> {
        let mut state = self.begin_change()?;
        let before = state.table.clone();
        state.earlier_tables.push(before);

        for (key, value) in changes {
            set_or_remove(&mut state.table, key.clone(), value.clone());
        }
        Ok(())
    }
}

/// Changes to the folder that happen together or not at all. Each gives a name a file, or removes it.
type NameChanges = Vec<(String, Option<usize>)>;

pub(super) struct State {
    pub(super) random: StdRng,
    /// How many changes still go through, and the fault that follows them.
    pub(super) planned_fault: Option<(u32, Fault)>,
    syncs: Syncs,
    halted: bool,
    /// For how many more calls the disk is full.
    full_for: u32,
    files: Vec<Inode>,
    /// The folder as a process sees it: each name with its position in `files`.
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    unsynced_names: Vec<NameChanges>,
    table: BTreeMap<String, Bytes>,
    /// The table as it was before each `apply`. A power cut may go back to any of these.
    earlier_tables: Vec<BTreeMap<String, Bytes>>,
}

impl State {
    /// A new process starts, and finds the system's cache as the last one left it.
    pub(super) fn restart(&mut self) {
        self.planned_fault = None;
        self.halted = false;
        self.full_for = 0;
    }

    /// Keeps a random part of what was not synced, and drops the rest.
    pub(super) fn cut_power(&mut self) {
        let shares = [0.0, 0.5, 0.9, 1.0];
        let share_kept = shares[self.random.random_range(0..shares.len())];
        for file in &mut self.files {
            for change in file.unsynced.drain(..) {
                if self.random.random_bool(share_kept) {
                    change.apply(&mut file.durable);
                }
            }
            file.cached.clone_from(&file.durable);
        }

        for changes in self.unsynced_names.drain(..) {
            if self.random.random_bool(0.5) {
                for (name, file) in changes {
                    set_or_remove(&mut self.durable_names, name, file);
                }
            }
        }
        self.names.clone_from(&self.durable_names);

        let saves_kept = self.random.random_range(0..=self.earlier_tables.len());
        if let Some(earlier) = self.earlier_tables.get(saves_kept) {
            self.table = earlier.clone();
        }
        self.earlier_tables.truncate(saves_kept);
    }

    /// Flips one random bit of one random segment.
    pub(super) fn flip_a_bit(&mut self) {
        let segments = self.files_ending_in(".seg");
        let segment = segments[self.random.random_range(0..segments.len())];

        let bytes = &mut self.files[segment].cached;
        let at = self.random.random_range(0..bytes.len());
        bytes[at] ^= 1 << self.random.random_range(0..8);
    }

    /// Whether any file whose name ends in `ending` holds `text`.
    pub(super) fn holds(&self, ending: &str, text: &str) -> bool {
        self.files_ending_in(ending)
            .into_iter()
            .any(|file| String::from_utf8_lossy(&self.files[file].cached).contains(text))
    }

    pub(super) fn file_count(&self) -> usize {
        self.names.len()
    }

    fn files_ending_in(&self, ending: &str) -> Vec<usize> {
        self.names
            .iter()
            .filter(|(name, _)| name.ends_with(ending))
            .map(|(_, &file)| file)
            .collect()
    }

    /// Counts one change towards the planned fault, and says whether that change fails.
    fn count_change(&mut self) -> io::Result<()> {
        self.full_for = self.full_for.saturating_sub(1);

        match self.planned_fault.take() {
            Some((0, Fault::Error)) => return Err(io::Error::other("a failing disk")),
            Some((0, Fault::Halt)) => self.halted = true,
            Some((0, Fault::Full(calls))) => self.full_for = calls,
            Some((left, fault)) => self.planned_fault = Some((left - 1, fault)),
            None => {}
        }

        if self.halted {
            return Err(io::Error::other("halted"));
        }
        Ok(())
    }

    fn change_names(&mut self, changes: NameChanges) {
        for (name, file) in &changes {
            set_or_remove(&mut self.names, name.clone(), *file);
        }
        self.unsynced_names.push(changes);
    }

    fn change_file(&mut self, file: usize, change: FileChange) {
        change.apply(&mut self.files[file].cached);
        self.files[file].unsynced.push(change);
    }
}

#[derive(Default)]
struct Inode {
    /// What a process reads.
    cached: Vec<u8>,
    /// What is sure to survive a power cut.
    durable: Vec<u8>,
    unsynced: Vec<FileChange>,
}

enum FileChange {
    Write(usize, Vec<u8>),
    Resize(usize),
}

impl FileChange {
    fn apply(&self, content: &mut Vec<u8>) {
        match self {
            Self::Resize(size) => content.resize(*size, 0),
            Self::Write(at, bytes) => {
                let end = at + bytes.len();
                content.resize(content.len().max(end), 0);
                content[*at..end].copy_from_slice(bytes);
            }
        }
    }
}

struct OpenFile {
    disk: SimulatedDisk,
    file: usize,
}

impl DiskFile for OpenFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.disk.state().files[self.file].cached.len() as u64)
    }

    fn read(&self, at: u64, into: &mut [u8]) -> io::Result<()> {
        let state = self.disk.state();
        let content = &state.files[self.file].cached;
        let at = at as usize;

        let bytes = content
            .get(at..at + into.len())
            .ok_or(ErrorKind::UnexpectedEof)?;
        into.copy_from_slice(bytes);
        Ok(())
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.disk.state();
        let at = at as usize;
        let was_halted = state.halted;

        let mut outcome = state.count_change();
        let grows = at + bytes.len() > state.files[self.file].cached.len();
        if grows && state.full_for > 0 {
            outcome = Err(ErrorKind::StorageFull.into());
        }

        // A write that fails is done in part, unless the process had halted before it.
        let written = match outcome {
            Ok(()) => bytes.len(),
            Err(_) => state.random.random_range(0..=bytes.len()),
        };
        if !was_halted {
            for (number, sector) in bytes[..written].chunks(SECTOR_BYTES).enumerate() {
                let change = FileChange::Write(at + number * SECTOR_BYTES, sector.to_vec());
                state.change_file(self.file, change);
            }
        }
        outcome
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        let mut state = self.disk.begin_change()?;
        state.change_file(self.file, FileChange::Resize(size as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.state();
        let outcome = state.count_change();
        if state.syncs == Syncs::Ignored || state.halted {
            return outcome;
        }

        // As on Linux, a failed sync leaves the pages in the cache, marked as saved.
        let file = &mut state.files[self.file];
        let changes = std::mem::take(&mut file.unsynced);
        outcome?;

        for change in changes {
            change.apply(&mut file.durable);
        }
        Ok(())
    }
}

fn set_or_remove<T>(map: &mut BTreeMap<String, T>, key: String, value: Option<T>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}
