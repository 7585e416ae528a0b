//! The log's segment files: reading them, replacing them, and checking them after a crash.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::{Code, Detail, Error, Result};

use super::disk::{Disk, DiskFile, Mode, RealDisk};
use super::format::{Entry, Group, Header};
use super::index::IndexEngine;
use super::position::{Extent, Position};
use crate::util::files::IoContext;

/// The temporary name of a file that the writer is making.
const UNFINISHED: &str = ".unfinished";
/// The temporary name of a segment that a rewrite is making.
pub(super) const REWRITTEN: &str = ".rewritten";

/// The directory of segments, which are numbered from 0.
#[derive(Clone)]
pub(super) struct Segments {
    /// The directory's path, for messages and for its lock.
    pub(super) dir: PathBuf,
    pub(super) disk: Arc<dyn Disk>,
}

impl Segments {
    pub(super) fn new(dir: PathBuf, disk: Arc<dyn Disk>) -> Self {
        Self { dir, disk }
    }

    /// The segments of a real data directory, beside the index of `engine`.
    pub(super) fn in_dir(data_dir: &Path, engine: IndexEngine) -> Result<Self> {
        let disk = RealDisk::new(data_dir, engine)?;
        Ok(Self::new(data_dir.join("log"), Arc::new(disk)))
    }

    /// Checks every header and the whole last segment. Only the very last group may be broken.
    pub(super) fn survey(&self) -> Result<Survey> {
        let headers = self.headers()?;
        let Some((&last, &Header { log_id, .. })) = headers.last_key_value() else {
            return Ok(Survey::of_new_log());
        };
        for (&number, header) in &headers {
            if header.log_id != log_id {
                return Err(self.damage(number, 0, "it belongs to another log"));
            }
        }

        let Segment {
            bytes,
            groups,
            end,
            next_group,
        } = self.load(last)?;
        // Only one group is ever unsynced, so an intact group after a broken one proves damage.
        if (end..bytes.len()).any(|at| Group::at(log_id, &bytes, at).is_some()) {
            return Err(self.damage(last, end, format!("group {next_group} is broken")));
        }

        let last_group_start = groups.last().map_or(end, |(start, _)| start.byte as usize);
        let last_nonzero = bytes[end..].iter().rposition(|&byte| byte != 0);
        let torn_bytes = last_nonzero.map_or(0, |at| at + 1);
        Ok(Survey {
            headers,
            log_id,
            next_group,
            last_group_start,
            end,
            torn: bytes.slice(end..end + torn_bytes),
        })
    }

    /// Makes all that the survey saw durable, before anything is built on it.
    ///
    /// The last group is written once more. After a failed sync it can sit in the system's cache,
    /// marked as saved, where no later sync would reach it.
    pub(super) fn make_durable(&self, survey: &Survey) -> Result<()> {
        if survey.headers.is_empty() {
            return Ok(());
        }

        let path = self.path(survey.last_segment());
        let file = self.open(survey.last_segment(), Mode::Write)?;
        let at = survey.last_group_start as u64;
        let mut group = vec![0; survey.end - survey.last_group_start];
        file.read(at, &mut group).at(&path)?;
        file.write(at, &group).at(&path)?;
        file.sync().at(&path)?;

        self.sync_folder()
    }

    /// Gives `each` the number and the entries of every group from `first_group` on.
    pub(super) fn replay(
        &self,
        survey: &Survey,
        first_group: u64,
        mut each: impl FnMut(u64, Vec<(Extent, Entry)>) -> Result<()>,
    ) -> Result<()> {
        for (&number, header) in &survey.headers {
            let end_group = match survey.headers.get(&(number + header.span)) {
                Some(next_header) => next_header.first_group,
                None => survey.next_group,
            };
            if end_group <= first_group {
                continue;
            }

            for (start, group) in self.load_whole(number, end_group)?.groups {
                if group.number >= first_group {
                    each(group.number, self.entries(start, &group)?)?;
                }
            }
        }
        Ok(())
    }

    /// Decodes the group that starts at `start`, and returns each entry with its place in the log.
    pub(super) fn entries(&self, start: Position, group: &Group) -> Result<Vec<(Extent, Entry)>> {
        let entries = group
            .decode()
            .map_err(|error| self.damage(start.segment, start.byte, error))?;
        Ok(entries
            .into_iter()
            .map(|(bytes, entry)| (start.extent(bytes), entry))
            .collect())
    }

    /// Reads the entries at `extents`, which must ascend. Entries that lie close together take one read.
    pub(super) fn fetch(&self, extents: &[Extent]) -> Result<Vec<Entry>> {
        let mut entries = Vec::with_capacity(extents.len());
        for in_segment in extents.chunk_by(|a, b| a.start.segment == b.start.segment) {
            let file = self.open(in_segment[0].start.segment, Mode::Read)?;
            for run in in_segment.chunk_by(Extent::is_close_before) {
                self.fetch_run(&*file, run, &mut entries)?;
            }
        }
        Ok(entries)
    }

    /// Adds the entries at `run` to `entries`, with one read of `file`.
    fn fetch_run(
        &self,
        file: &dyn DiskFile,
        run: &[Extent],
        entries: &mut Vec<Entry>,
    ) -> Result<()> {
        let Position {
            segment,
            byte: from,
        } = run[0].start;
        let until = run[run.len() - 1].end();
        let mut bytes = vec![0; (until - from) as usize];
        file.read(from.into(), &mut bytes)
            .map_err(|error| self.damage(segment, from, error))?;

        let bytes = Bytes::from(bytes);
        for extent in run {
            let at = extent.start.byte;
            let mut reader = Reader::new(bytes.slice((at - from) as usize..));
            let entry =
                Entry::decode(&mut reader).map_err(|error| self.damage(segment, at, error))?;
            entries.push(entry);
        }
        Ok(())
    }

    pub(super) fn header(&self, number: u32) -> Result<Header> {
        let file = self.open(number, Mode::Read)?;
        let size = file.size().at(&self.path(number))?;
        let mut bytes = vec![0; Header::MERGED_BYTES.min(size as usize)];
        file.read(0, &mut bytes)
            .map_err(|error| self.damage(number, 0, error))?;

        Header::decode(&bytes.into()).map_err(|error| match error.code {
            Code::Malformed => self.damage(number, 0, error),
            _ => error.context(self.path(number).display()),
        })
    }

    /// Loads a sealed segment, and fails unless all its groups are intact.
    pub(super) fn load_sealed(&self, number: u32) -> Result<Segment> {
        let next = number + self.header(number)?.span;
        self.load_whole(number, self.header(next)?.first_group)
    }

    /// Loads a segment, and fails unless it holds every group before `end_group` intact.
    fn load_whole(&self, number: u32, end_group: u64) -> Result<Segment> {
        let segment = self.load(number)?;
        if segment.next_group != end_group {
            let reason = format!("group {} is broken", segment.next_group);
            return Err(self.damage(number, segment.end, reason));
        }
        Ok(segment)
    }

    /// Loads a segment up to its first broken group.
    pub(super) fn load(&self, number: u32) -> Result<Segment> {
        let header = self.header(number)?;
        let bytes = self.bytes(number)?;
        let mut groups = Vec::new();
        let mut end = header.len();
        let mut next_group = header.first_group;

        while let Some(group) = Group::at(header.log_id, &bytes, end) {
            // A rewrite merges all groups into one, which takes the number of the last.
            let is_merged = header.rewrites > 0 && groups.is_empty();
            if group.number != next_group && !is_merged {
                break;
            }

            let start = Position {
                segment: number,
                byte: end as u32,
            };
            end += group.len();
            next_group = group.number.saturating_add(1);
            groups.push((start, group));
        }
        Ok(Segment {
            bytes,
            groups,
            end,
            next_group,
        })
    }

    /// Reads a segment's file without checking it.
    pub(super) fn bytes(&self, number: u32) -> Result<Bytes> {
        let path = self.path(number);
        let file = self.open(number, Mode::Read)?;

        loop {
            let mut bytes = vec![0; file.size().at(&path)? as usize];
            match file.read(0, &mut bytes) {
                Ok(()) => return Ok(bytes.into()),
                // The writer has just sealed the segment, and cut off its zeros.
                Err(_) if file.size().at(&path)? < bytes.len() as u64 => {}
                Err(error) => return Err(error).at(&path),
            }
        }
    }

    pub(super) fn open(&self, number: u32, mode: Mode) -> Result<Box<dyn DiskFile>> {
        match self.disk.open(&Self::name(number), mode) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(self.damage(number, 0, "it is missing"))
            }
            other => other.at(&self.path(number)),
        }
    }

    /// Gives the file `name` this content. A crash leaves either the old content or the new.
    pub(super) fn replace(&self, name: &str, content: &[u8]) -> Result<()> {
        self.write_temporary(UNFINISHED, content)?;
        self.install(UNFINISHED, name)
    }

    /// Writes and syncs a file that is to be [installed](Self::install) later.
    pub(super) fn write_temporary(&self, temporary: &str, content: &[u8]) -> Result<()> {
        let written = self.create_and_sync(temporary, content);
        if written.is_err() {
            let _ = self.disk.remove(temporary);
        }
        written.at(&self.dir.join(temporary))
    }

    fn create_and_sync(&self, name: &str, content: &[u8]) -> io::Result<()> {
        let file = self.disk.open(name, Mode::Create)?;
        file.write(0, content)?;
        file.sync()
    }

    /// Renames a temporary file to `name`, durably.
    pub(super) fn install(&self, temporary: &str, name: &str) -> Result<()> {
        if let Err(error) = self.disk.rename(temporary, name) {
            let _ = self.disk.remove(temporary);
            return Err(error).at(&self.dir.join(name));
        }
        self.sync_folder()
    }

    /// Removes the files that a crash has left. They take space, and may hold a body that is erased later.
    pub(super) fn remove_temporary_files(&self) {
        for temporary in [UNFINISHED, REWRITTEN] {
            let _ = self.disk.remove(temporary);
        }
    }

    pub(super) fn sync_folder(&self) -> Result<()> {
        self.disk.sync_folder().at(&self.dir)
    }

    pub(super) fn name(number: u32) -> String {
        format!("{number:010}.seg")
    }

    pub(super) fn path(&self, number: u32) -> PathBuf {
        self.dir.join(Self::name(number))
    }

    /// The error that names a damaged place in the log.
    pub(super) fn damage(&self, segment: u32, byte: impl Display, reason: impl Display) -> Error {
        let path = self.path(segment);
        Code::Damaged
            .error(format!(
                "{} is damaged at byte {byte}: {reason}",
                path.display()
            ))
            .detail(Detail::DamagedLog)
    }
}

/// The state of the log as a start finds it, before anything is repaired.
#[derive(Debug)]
pub(super) struct Survey {
    /// The header of each segment. A log that is yet to be made has none.
    pub(super) headers: BTreeMap<u32, Header>,
    pub(super) log_id: u64,
    pub(super) next_group: u64,
    /// Where the last intact group starts in the last segment.
    last_group_start: usize,
    /// Where the intact groups of the last segment end.
    pub(super) end: usize,
    /// The bytes after `end`, without trailing zeros. They are what is left of a broken group.
    pub(super) torn: Bytes,
}

impl Survey {
    fn of_new_log() -> Self {
        Self {
            headers: BTreeMap::new(),
            log_id: rand::random(),
            next_group: 0,
            last_group_start: Header::BYTES,
            end: Header::BYTES,
            torn: Bytes::new(),
        }
    }

    pub(super) fn last_segment(&self) -> u32 {
        self.headers.keys().next_back().copied().unwrap_or(0)
    }

    /// The number of rewrites that the log has had, over all segments.
    pub(super) fn rewrites(&self) -> u64 {
        self.headers
            .values()
            .map(|header| u64::from(header.rewrites))
            .sum()
    }
}

/// A segment in memory.
pub(super) struct Segment {
    pub(super) bytes: Bytes,
    /// The intact groups, each with its start.
    pub(super) groups: Vec<(Position, Group)>,
    /// Where the intact groups end.
    pub(super) end: usize,
    pub(super) next_group: u64,
}
