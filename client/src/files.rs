//! Files in a home: private to their owner, and either whole or absent after a crash.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use termlink_protocol::{Code, Result};

/// Names the path in an I/O error.
pub trait IoContext<T> {
    /// The result, with its error as a termlink error about `path`.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> IoContext<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| Code::Io.error(format!("{}: {error}", path.display())))
    }
}

/// Makes a directory, and those above it, that only their owner can enter.
pub fn make_dir(dir: &Path) -> Result<()> {
    if dir.is_dir() {
        return Ok(());
    }
    dir.parent().map_or(Ok(()), make_dir)?;
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .at(dir)?;
    sync_parent(dir)
}

/// Waits for this process's turn in a directory, which lasts until the result is dropped.
pub fn lock_dir(dir: &Path) -> Result<File> {
    let turn = File::open(dir).at(dir)?;
    turn.lock().map(|()| turn).at(dir)
}

/// The content of a file; none if it does not exist.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).at(path),
    }
}

/// The value in a JSON file; none if it does not exist.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = |bytes: Vec<u8>| {
        serde_json::from_slice(without_bom(&bytes)).map_err(|error| {
            Code::Damaged
                .error(format!("{}: {error}", path.display()))
                .hint("Mend or delete that file.")
        })
    };
    read(path)?.map(parse).transpose()
}

/// Replaces a file's content durably.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    prepared(path, content)?
        .persist(path)
        .map_err(io::Error::from)
        .at(path)?;
    sync_parent(path)
}

/// Replaces the content of a file that is the user's own, keeping its permissions and any link
/// to it. A new one gets the usual permissions.
pub fn edit(path: &Path, content: &[u8]) -> Result<()> {
    let Ok(real) = path.canonicalize() else {
        path.parent().map_or(Ok(()), fs::create_dir_all).at(path)?;
        return fs::write(path, content).at(path);
    };
    let file = prepared(&real, content)?;
    real.metadata()
        .and_then(|old| file.as_file().set_permissions(old.permissions()))
        .at(path)?;
    file.persist(&real).map_err(io::Error::from).at(path)?;
    sync_parent(&real)
}

/// Replaces a JSON file's value durably.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write(
        path,
        &serde_json::to_vec_pretty(value)
            .map_err(io::Error::from)
            .at(path)?,
    )
}

/// Makes a file unless it exists, and says whether it did. Of several who race, one wins.
pub fn create(path: &Path, content: &[u8]) -> Result<bool> {
    match prepared(path, content)?
        .persist_noclobber(path)
        .map_err(io::Error::from)
    {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        other => other
            .at(path)
            .and_then(|_| sync_parent(path))
            .map(|()| true),
    }
}

/// Renames durably.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).at(from)?;
    sync_parent(to)
}

/// Removes a file durably.
pub fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).at(path)?;
    sync_parent(path)
}

/// What a directory holds, by name, without hidden files; nothing if it does not exist.
pub fn list(dir: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.at(dir)?.flatten(),
    };
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    Ok(paths)
}

/// Text without the byte order mark that some editors put first.
pub fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes)
}

fn prepared(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    let dir = path.parent().unwrap_or(path);
    make_dir(dir)?;
    let mut file = NamedTempFile::new_in(dir).at(dir)?;
    file.write_all(content)
        .and_then(|()| file.as_file().sync_all())
        .at(path)?;
    Ok(file)
}

fn sync_parent(path: &Path) -> Result<()> {
    let Some(dir) = path.parent() else {
        return Ok(());
    };
    File::open(dir).and_then(|dir| dir.sync_all()).at(dir)
}
