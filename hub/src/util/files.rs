//! Durable, private files.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use termlink_protocol::{Code, Result};

const UNFINISHED: &str = ".unfinished-";

/// Names the path in an I/O error.
pub(crate) trait IoContext<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Code::Io.error(format!("{}: {error}", path.display())))
    }
}

/// Makes a directory that only its owner can enter.
pub(crate) fn make_dir(dir: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .at(dir)?;
    dir.parent().map_or(Ok(()), sync_dir)
}

/// Gives `path` this content, readable by its owner alone. A crash leaves the old or the new.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new()
        .prefix(UNFINISHED)
        .tempfile_in(dir)
        .at(dir)?;
    file.write_all(content)
        .and_then(|()| file.as_file().sync_all())
        .at(path)?;
    file.persist(path).map_err(io::Error::from).at(path)?;
    sync_dir(dir)
}

/// A file's content, if it is there.
pub(crate) fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).at(path),
    }
}

/// The bytes of all files at or under `path`.
pub(crate) fn size(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| size(&entry.path())).sum(),
        Err(_) => path.metadata().map_or(0, |file| file.len()),
    }
}

/// Removes a file, if it is there.
pub(crate) fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).at(path),
        _ => Ok(()),
    }
}

/// Removes what [`replace`] left behind in a crash.
pub(crate) fn remove_unfinished(dir: &Path) -> Result<()> {
    for file in fs::read_dir(dir).at(dir)?.flatten() {
        if file.file_name().to_string_lossy().starts_with(UNFINISHED) {
            fs::remove_file(file.path()).at(&file.path())?;
        }
    }
    Ok(())
}

pub(crate) fn sync_dir(dir: &Path) -> Result<()> {
    File::open(dir).and_then(|dir| dir.sync_all()).at(dir)
}

/// The text of `path`, which `make` provides the first time.
pub(crate) fn read_or_make(path: &Path, make: impl FnOnce() -> Result<String>) -> Result<String> {
    if !path.try_exists().at(path)? {
        replace(path, make()?.as_bytes())?;
    }
    fs::read_to_string(path).at(path)
}
