//! All that the log and its index ask of a disk, so that a simulation can stand in for one.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::index::{IndexEngine, Table};
use crate::util::files;

/// The folder of segments, and the index beside it. No change is durable before it is synced.
pub(super) trait Disk: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_folder(&self) -> io::Result<()>;

    /// Opens the index's table, which is empty if there was none.
    fn open_table(&self) -> io::Result<Box<dyn Table>>;
    /// Deletes the index's table, and opens an empty one in its place.
    fn recreate_table(&self) -> io::Result<Box<dyn Table>>;
    /// Opens an empty table beside the index's, to take its place later.
    fn create_next_table(&self) -> io::Result<Box<dyn Table>>;
    /// Deletes the index's table, and opens the next one in its place. Both must be closed.
    fn install_next_table(&self) -> io::Result<Box<dyn Table>>;
    /// Deletes the next table, if there is one. It must be closed.
    fn remove_next_table(&self) -> io::Result<()>;
    /// The table's directory, for error messages.
    fn table_path(&self) -> PathBuf;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Write,
    /// Makes the file, or empties it.
    Create,
}

/// An open file in the folder of segments. `at` counts bytes from the file's start.
pub(super) trait DiskFile: Send {
    fn size(&self) -> io::Result<u64>;
    fn read(&self, at: u64, into: &mut [u8]) -> io::Result<()>;
    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()>;
    fn resize(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// The log and one engine's index, in a real data directory.
pub(super) struct RealDisk {
    data_dir: PathBuf,
    log: PathBuf,
    engine: IndexEngine,
}

impl RealDisk {
    pub(super) fn new(data_dir: &Path, engine: IndexEngine) -> termlink_protocol::Result<Self> {
        let log = data_dir.join("log");
        files::make_dir(&log)?;
        Ok(Self {
            data_dir: data_dir.to_owned(),
            log,
            engine,
        })
    }
}

impl Disk for RealDisk {
    fn list(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for file in fs::read_dir(&self.log)? {
            names.push(file?.file_name().to_string_lossy().into_owned());
        }
        Ok(names)
    }

    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn DiskFile>> {
        let file = File::options()
            .read(true)
            .write(mode != Mode::Read)
            .create(mode == Mode::Create)
            .truncate(mode == Mode::Create)
            .mode(0o600)
            .open(self.log.join(name))?;
        Ok(Box::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.log.join(from), self.log.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.log.join(name))
    }

    fn sync_folder(&self) -> io::Result<()> {
        File::open(&self.log)?.sync_all()
    }

    fn open_table(&self) -> io::Result<Box<dyn Table>> {
        self.engine.open_table(&self.data_dir)
    }

    fn recreate_table(&self) -> io::Result<Box<dyn Table>> {
        self.engine.delete_table(&self.data_dir)?;
        self.open_table()
    }

    fn create_next_table(&self) -> io::Result<Box<dyn Table>> {
        self.engine.create_next_table(&self.data_dir)
    }

    fn install_next_table(&self) -> io::Result<Box<dyn Table>> {
        self.engine.install_next_table(&self.data_dir)?;
        self.open_table()
    }

    fn remove_next_table(&self) -> io::Result<()> {
        IndexEngine::remove_next_table(&self.data_dir)
    }

    fn table_path(&self) -> PathBuf {
        self.engine.table_path(&self.data_dir)
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, at: u64, into: &mut [u8]) -> io::Result<()> {
        self.read_exact_at(into, at)
    }

    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.write_all_at(bytes, at)
    }

    fn resize(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
