//! All that the log and its index ask of a disk, so that a simulation can stand in for one.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::index::Changes;
use super::tree::Tree;
use crate::store::Scan;

/// The folder of segments, and the index beside it. Nothing lasts before it is synced.
pub(super) trait Disk: Send + Sync {
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_folder(&self) -> io::Result<()>;
    /// Opens the index; with `anew`, an empty one in its place.
    fn table(&self, anew: bool) -> io::Result<Box<dyn Table>>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Read,
    Write,
    /// Makes the file, or empties it.
    Create,
}

pub(super) trait DiskFile: Send {
    fn size(&self) -> io::Result<u64>;
    fn read(&self, at: u64, into: &mut [u8]) -> io::Result<()>;
    fn write(&self, at: u64, bytes: &[u8]) -> io::Result<()>;
    fn resize(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// Ordered keys. A crash may undo the latest calls of `apply`, but each only whole.
pub(super) trait Table: Send + Sync {
    fn get(&self, key: &str) -> io::Result<Option<Bytes>>;
    /// The range in the scan's direction, whatever its limit.
    fn range(&self, scan: &Scan) -> Box<dyn Iterator<Item = io::Result<(String, Bytes)>>>;
    fn apply(&self, changes: &Changes) -> io::Result<()>;
}

/// `log/` and `index/` in a real directory.
pub(super) struct Real {
    log: PathBuf,
    index: PathBuf,
}

impl Real {
    pub(super) fn new(dir: &Path) -> termlink_protocol::Result<Self> {
        let real = Self {
            log: dir.join("log"),
            index: dir.join("index"),
        };
        crate::files::make_dir(&real.log).map(|()| real)
    }
}

impl Disk for Real {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.log)?
            .map(|file| Ok(file?.file_name().to_string_lossy().into_owned()))
            .collect()
    }

    fn open(&self, name: &str, mode: Mode) -> io::Result<Box<dyn DiskFile>> {
        let (mut options, anew) = (File::options(), mode == Mode::Create);
        options
            .read(true)
            .write(mode != Mode::Read)
            .create(anew)
            .truncate(anew)
            .mode(0o600);
        Ok(Box::new(options.open(self.log.join(name))?))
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

    fn table(&self, anew: bool) -> io::Result<Box<dyn Table>> {
        if anew && self.index.exists() {
            fs::remove_dir_all(&self.index)?;
        }
        Ok(Box::new(Tree::open(&self.index)?))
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
