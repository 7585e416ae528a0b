//! The choice of the library that keeps the index on disk, and the change from one to another.
//!
//! Each engine has a directory of its own, so the old index stays until the new one is complete.
//! A change has four steps, and the next start copes with a crash after any of them:
//!
//! 1. The old index is checked against the log, since it may prove that the log has lost data.
//! 2. The new index is built from the log and saved.
//! 3. The file `index-engine` is replaced.
//! 4. The old index is deleted.

use std::fmt::{self, Display};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use termlink_protocol::{Code, Error, Result, text};

use super::super::segments::Segments;
use super::lsm::LsmTable;
use super::sled::SledTable;
use super::{Index, Table};
use crate::util::files::{self, IoContext};

/// The file in the data directory that names the engine.
const ENGINE_FILE: &str = "index-engine";
/// The name that an index's directory has while it is being deleted.
const DISCARDED: &str = "index-discarded";
/// The name that an index's directory has while a purge fills it.
const NEXT: &str = "index-next";

/// The library that keeps the index of an [`Embedded`](crate::store::Embedded) store on disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum IndexEngine {
    /// The `lsm-tree` crate, in the directory `index/`.
    #[default]
    Lsm,
    /// The `sled` crate, in the directory `index-sled/`.
    Sled,
}

impl IndexEngine {
    pub(crate) const ALL: [Self; 2] = [Self::Lsm, Self::Sled];

    /// The engine that `data_dir` names, or the default if it names none.
    pub(crate) fn remembered_in(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join(ENGINE_FILE);
        let Some(content) = files::read(&path)? else {
            return Ok(Self::default());
        };

        let name = text::decode(&content);
        name.trim()
            .parse()
            .map_err(|error: Error| error.context(path.display()))
    }

    /// Step 1 of a change. Fails if another engine's index has seen more than the log holds.
    pub(crate) fn check_other_indexes(self, data_dir: &Path) -> Result<()> {
        for other in self.others_in(data_dir) {
            let segments = Segments::in_dir(data_dir, other)?;
            Index::check_not_ahead(&segments, &segments.survey()?)?;
        }
        Ok(())
    }

    /// Steps 2 to 4 of a change, once `index` is up to date. Without a change it does nothing.
    pub(crate) fn take_over(self, data_dir: &Path, index: &Index) -> Result<()> {
        let others = self.others_in(data_dir);
        if !others.is_empty() {
            index.save()?;
        }

        if Self::remembered_in(data_dir).ok() != Some(self) {
            let content = format!("{self}\n");
            files::replace(&data_dir.join(ENGINE_FILE), content.as_bytes())?;
        }

        for other in others {
            other
                .delete_table(data_dir)
                .at(&other.table_path(data_dir))?;
        }
        Self::remove_next_table(data_dir).at(&data_dir.join(NEXT))?;
        remove_discarded(data_dir).at(&data_dir.join(DISCARDED))
    }

    pub(crate) fn open_table(self, data_dir: &Path) -> io::Result<Box<dyn Table>> {
        self.open_at(&self.table_path(data_dir))
    }

    pub(crate) fn create_next_table(self, data_dir: &Path) -> io::Result<Box<dyn Table>> {
        Self::remove_next_table(data_dir)?;
        self.open_at(&data_dir.join(NEXT))
    }

    /// A crash in between leaves no index, and the next start builds one from the log.
    pub(crate) fn install_next_table(self, data_dir: &Path) -> io::Result<()> {
        self.delete_table(data_dir)?;
        fs::rename(data_dir.join(NEXT), self.table_path(data_dir))?;
        File::open(data_dir)?.sync_all()
    }

    pub(crate) fn remove_next_table(data_dir: &Path) -> io::Result<()> {
        remove_if_there(&data_dir.join(NEXT))
    }

    fn open_at(self, path: &Path) -> io::Result<Box<dyn Table>> {
        let open = || -> io::Result<Box<dyn Table>> {
            match self {
                Self::Lsm => Ok(Box::new(LsmTable::open(path)?)),
                Self::Sled => Ok(Box::new(SledTable::open(path)?)),
            }
        };

        // Some damage makes an engine panic. As an error, it only leads to a rebuild.
        match std::panic::catch_unwind(open) {
            Ok(opened) => opened,
            Err(_) => Err(io::Error::other("it is damaged")),
        }
    }

    /// Deletes this engine's index. It is renamed first, so that a crash cannot leave half an index.
    pub(crate) fn delete_table(self, data_dir: &Path) -> io::Result<()> {
        let path = self.table_path(data_dir);
        if !path.exists() {
            return Ok(());
        }

        remove_discarded(data_dir)?;
        fs::rename(path, data_dir.join(DISCARDED))?;
        File::open(data_dir)?.sync_all()?;
        remove_discarded(data_dir)
    }

    pub(crate) fn table_path(self, data_dir: &Path) -> PathBuf {
        match self {
            Self::Lsm => data_dir.join("index"),
            Self::Sled => data_dir.join("index-sled"),
        }
    }

    /// The other engines that have an index in `data_dir`.
    fn others_in(self, data_dir: &Path) -> Vec<Self> {
        Self::ALL
            .into_iter()
            .filter(|&other| other != self && other.table_path(data_dir).exists())
            .collect()
    }
}

impl Display for IndexEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Lsm => f.write_str("lsm"),
            Self::Sled => f.write_str("sled"),
        }
    }
}

impl FromStr for IndexEngine {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "lsm" => Ok(Self::Lsm),
            "sled" => Ok(Self::Sled),
            _ => Err(Code::Invalid.error(format!(
                "{name:?} is not an index engine; the engines are lsm and sled"
            ))),
        }
    }
}

fn remove_discarded(data_dir: &Path) -> io::Result<()> {
    remove_if_there(&data_dir.join(DISCARDED))
}

fn remove_if_there(dir: &Path) -> io::Result<()> {
    if dir.exists() {
        fs::remove_dir_all(dir)?;
    }
    Ok(())
}
