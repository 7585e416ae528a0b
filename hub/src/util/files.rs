//! Durable, private files.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use termlink_protocol::{Code, Result, text};

/// Names the path in an I/O error.
pub(crate) trait IoContext<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Code::Io.error(format!("{}: {error}", path.display())))
    }
}

/// Makes a directory, and those above it, that only their owner can enter.
pub(crate) fn make_dir(dir: &Path) -> Result<()> {
    // Each new directory above is made in its own call, so that its name is durable too.
    if let Some(parent) = dir.parent()
        && parent.file_name().is_some()
        && !parent.exists()
    {
        make_dir(parent)?;
    }

    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .at(dir)?;
    sync_parent(dir)
}

/// Gives `path` this content, readable by its owner alone. A crash leaves the old or the new.
pub(crate) fn replace(path: &Path, content: &[u8]) -> Result<()> {
    let dir = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new()
        .prefix(UNFINISHED)
        .tempfile_in(dir)
        .at(dir)?;
    file.write_all(content).at(path)?;
    file.as_file().sync_all().at(path)?;

    file.persist(path).map_err(io::Error::from).at(path)?;
    sync_dir(dir)
}

/// Like [`replace`], and first makes the directories above the file.
pub(crate) fn write_with_dirs(path: &Path, content: &[u8]) -> Result<()> {
    if let Some(dir) = path.parent() {
        make_dir(dir)?;
    }
    replace(path, content)
}

/// Copies a file, or a directory without its hidden files. What does not exist is left out.
pub(crate) fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    if from.is_dir() {
        for name in list(from)? {
            copy_tree(&from.join(&name), &to.join(&name))?;
        }
    } else if let Some(content) = read(from)? {
        write_with_dirs(to, &content)?;
    }
    Ok(())
}

/// The names in a directory, sorted, without the hidden ones.
pub(crate) fn list(dir: &Path) -> Result<Vec<OsString>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir).at(dir)? {
        let name = entry.at(dir)?.file_name();
        if !name.as_encoded_bytes().starts_with(b".") {
            names.push(name);
        }
    }

    names.sort();
    Ok(names)
}

/// The paths of all that a directory holds, hidden or not.
pub(crate) fn children(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(dir).at(dir)? {
        paths.push(entry.at(dir)?.path());
    }
    Ok(paths)
}

/// Renames a file or a directory durably.
pub(crate) fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).at(from)?;
    sync_parent(to)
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

/// Removes a file, or a directory with all that it holds, if it is there.
pub(crate) fn remove_tree(path: &Path) -> Result<()> {
    if path.is_dir() {
        fs::remove_dir_all(path).at(path)
    } else {
        remove(path)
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

/// Makes the names in a directory durable.
pub(crate) fn sync_dir(dir: &Path) -> Result<()> {
    File::open(dir).and_then(|dir| dir.sync_all()).at(dir)
}

/// The text of `path`, which `make` provides the first time.
pub(crate) fn read_or_make(path: &Path, make: impl FnOnce() -> Result<String>) -> Result<String> {
    if !path.try_exists().at(path)? {
        replace(path, make()?.as_bytes())?;
    }

    let bytes = fs::read(path).at(path)?;
    Ok(text::decode(&bytes).into_owned())
}

fn sync_parent(path: &Path) -> Result<()> {
    match path.parent() {
        Some(dir) => sync_dir(dir),
        None => Ok(()),
    }
}

/// The start of the name of a file that is still being written.
const UNFINISHED: &str = ".unfinished-";
