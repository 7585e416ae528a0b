//! A file of zeros that holds room back, so that a hub whose disk is full can still free it.
//!
//! Freeing room takes room: a deletion is a commit, and a rewrite copies a segment. Both may use
//! the reserve, and so may the cancellation of a job. Posts are refused until it is whole.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use termlink_protocol::job::{JobId, Step};
use termlink_protocol::{Batch, Code, Detail, Error, Result, Topic};

use crate::model::schema;
use crate::store::Commit;
use crate::util::lock;

/// The reserve is as large as the largest segment, plus this much for commits and the index.
const MARGIN_BYTES: u64 = 1 << 20;
/// The reserve grows by this much at a time.
const STEP_BYTES: u64 = 256 << 10;
/// A cancellation has one line of text. A larger one may not use the reserve.
const CANCEL_BYTES: usize = 4 << 10;

/// The default has no file, and so holds nothing back.
#[derive(Default)]
pub(super) struct Reserve {
    path: Option<PathBuf>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The size of the file.
    bytes: u64,
    largest_segment: u64,
    /// Whether a rewrite is using the room.
    is_lent: bool,
}

impl Reserve {
    pub(super) fn in_dir(data_dir: &Path) -> Self {
        let path = data_dir.join("reserve");
        let state = State {
            bytes: path.metadata().map_or(0, |file| file.len()),
            ..State::default()
        };
        Self {
            path: Some(path),
            state: Mutex::new(state),
        }
    }

    /// Whether `commit` may use the reserve. All may but ordinary posts.
    pub(super) fn is_open_to(commit: &Commit) -> bool {
        let Some(batch) = &commit.batch else {
            return true;
        };

        let floors = schema::floors();
        let erasures = schema::erasures();
        let frees_room =
            |key: &str| key.starts_with(floors.as_str()) || key.starts_with(erasures.as_str());
        batch.topic == Topic::audit()
            || commit.writes.iter().any(|(key, _)| frees_room(key))
            || cancels_job(commit, batch)
    }

    pub(super) fn set_largest_segment(&self, bytes: u64) {
        lock(&self.state).largest_segment = bytes;
    }

    /// Notes that the last segment has grown to `bytes`.
    pub(super) fn note_segment(&self, bytes: u64) {
        let mut state = lock(&self.state);
        state.largest_segment = state.largest_segment.max(bytes);
    }

    /// Gives the reserve its proper size. Fails if the disk has no room for that.
    pub(super) fn fill(&self) -> Result<()> {
        let mut state = lock(&self.state);
        if state.is_lent {
            return Err(no_room(&io::ErrorKind::StorageFull.into()));
        }

        let proper_bytes = state.proper_bytes();
        self.resize(&mut state, proper_bytes)
            .map_err(|error| no_room(&error))
    }

    /// Gives up enough room for the log to take a group of `bytes`.
    pub(super) fn release(&self, bytes: usize) {
        let mut state = lock(&self.state);
        let smaller = state.bytes.saturating_sub(bytes as u64 + STEP_BYTES);
        // If this fails, so does the write that needed the room, and that is reported.
        let _ = self.resize(&mut state, smaller);
    }

    /// Runs `work`. If it fails on a full disk, it runs again with all the room of the reserve.
    pub(super) fn lend_if_needed(&self, work: impl Fn() -> Result<()>) -> Result<()> {
        match work() {
            Err(error) if error.code == Code::Io && self.lend_if_disk_is_full() => {}
            outcome => return outcome,
        }

        let outcome = work();
        lock(&self.state).is_lent = false;
        outcome
    }

    /// Only a trial shows that a disk is full, since a quota does not show in its free space.
    fn lend_if_disk_is_full(&self) -> bool {
        let mut state = lock(&self.state);
        let proper_bytes = state.proper_bytes();
        state.is_lent = self.resize(&mut state, 2 * proper_bytes).is_err();

        let bytes = if state.is_lent { 0 } else { proper_bytes };
        let _ = self.resize(&mut state, bytes);
        state.is_lent
    }

    /// Growing writes real zeros, because a hole in a file holds no room.
    fn resize(&self, state: &mut State, bytes: u64) -> io::Result<()> {
        let Some(path) = &self.path else {
            return Ok(());
        };
        if state.bytes == bytes {
            return Ok(());
        }

        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .open(path)?;
        state.bytes = file.metadata()?.len();

        while state.bytes < bytes {
            let zeros = vec![0; STEP_BYTES.min(bytes - state.bytes) as usize];
            state.bytes += file.write_at(&zeros, state.bytes)? as u64;
        }
        file.set_len(bytes)?;
        state.bytes = bytes;
        Ok(())
    }
}

impl State {
    fn proper_bytes(&self) -> u64 {
        MARGIN_BYTES + self.largest_segment / STEP_BYTES * STEP_BYTES
    }
}

/// A job's program may be what fills the disk. A plain post of that type changes no job.
fn cancels_job(commit: &Commit, batch: &Batch) -> bool {
    let Some(id) = JobId::of(&batch.topic) else {
        return false;
    };

    let record = schema::job(id);
    batch.parts[0].is(&Step::Cancel.to_string())
        && batch.size_hint() <= CANCEL_BYTES
        && commit.writes.iter().any(|(key, _)| key == record.as_str())
}

/// The error for a write that the disk has no room for.
pub(super) fn no_room(cause: &io::Error) -> Error {
    Code::Io
        .error(format!(
            "the hub cannot extend its log, and nothing was stored: {cause}"
        ))
        .detail(Detail::DiskFull)
}
