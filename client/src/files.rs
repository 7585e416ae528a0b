//! Files in a home: private to their owner, and either whole or absent after a crash.
//!
//! Every function here blocks its thread.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use termlink_protocol::{Code, Result, text};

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

    if let Some(parent) = dir.parent() {
        make_dir(parent)?;
    }
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(dir)
        .at(dir)?;
    sync_parent(dir)
}

/// Waits for an exclusive lock on a directory, which lasts until the result is dropped.
pub fn lock_dir(dir: &Path) -> Result<File> {
    let lock = File::open(dir).at(dir)?;
    lock.lock().at(dir)?;
    Ok(lock)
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
    let Some(bytes) = read(path)? else {
        return Ok(None);
    };

    // Bytes that are not UTF-8 mean damage, and must not be mended into a value.
    let (_bom, json) = text::split_bom(&bytes);
    match serde_json::from_slice(json) {
        Ok(value) => Ok(Some(value)),
        Err(error) => Err(Code::Damaged
            .error(format!("{}: {error}", path.display()))
            .hint("Mend or delete that file.")),
    }
}

/// Replaces a file's content durably.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let file = write_temporary(path, content)?;
    file.persist(path).map_err(io::Error::from).at(path)?;
    sync_parent(path)
}

/// Replaces the content of a file that is the user's own, keeping its permissions and any link
/// to it. A new one gets the usual permissions.
pub fn edit(path: &Path, content: &[u8]) -> Result<()> {
    let Ok(real) = path.canonicalize() else {
        if let Some(parent) = path.parent() {
            fs::create_dir_all(parent).at(path)?;
        }
        return fs::write(path, content).at(path);
    };

    let file = write_temporary(&real, content)?;
    let permissions = real.metadata().at(path)?.permissions();
    file.as_file().set_permissions(permissions).at(path)?;

    file.persist(&real).map_err(io::Error::from).at(path)?;
    sync_parent(&real)
}

/// Replaces a JSON file's value durably.
pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_vec_pretty(value).map_err(io::Error::from);
    write(path, &json.at(path)?)
}

/// Makes a file unless it exists, and says whether it did. Of several who race, one wins.
pub fn create(path: &Path, content: &[u8]) -> Result<bool> {
    let file = write_temporary(path, content)?;
    match file.persist_noclobber(path).map_err(io::Error::from) {
        Ok(_) => {
            sync_parent(path)?;
            Ok(true)
        }
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error).at(path),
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

/// Writes and syncs a temporary file beside `path`, ready to be renamed to it.
fn write_temporary(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    let dir = path.parent().unwrap_or(path);
    make_dir(dir)?;

    let mut file = NamedTempFile::new_in(dir).at(dir)?;
    file.write_all(content).at(path)?;
    file.as_file().sync_all().at(path)?;
    Ok(file)
}

fn sync_parent(path: &Path) -> Result<()> {
    let Some(dir) = path.parent() else {
        return Ok(());
    };
    File::open(dir).and_then(|dir| dir.sync_all()).at(dir)
}

/// A temporary folder that only this user can enter.
pub fn scratch_dir() -> Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()
        .at(&std::env::temp_dir())
}
