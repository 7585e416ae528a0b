//! The segment files: reading them, and judging them after a crash.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::{Code, Error, Result};

use super::disk::{Disk, DiskFile, Mode};
use super::format::{Entry, Group, Header};
use crate::files::IoContext;

/// The names of files that are yet to take their place: the writer's, and a rewrite's.
const UNFINISHED: &str = ".unfinished";
pub(super) const REWRITTEN: &str = ".rewritten";

/// Where an entry starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub(super) segment: u32,
    pub(super) byte: u32,
}

impl Position {
    pub(super) fn plus(self, bytes: usize) -> Self {
        Self {
            byte: self.byte + bytes as u32,
            ..self
        }
    }

    pub(super) fn extent(self, bytes: Range<usize>) -> Extent {
        Extent {
            start: self.plus(bytes.start),
            size: bytes.len() as u32,
        }
    }
}

/// The bytes that an entry takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Extent {
    pub(super) start: Position,
    pub(super) size: u32,
}

impl Extent {
    fn end(&self) -> u32 {
        self.start.byte.saturating_add(self.size)
    }
}

/// The directory of segments, which are numbered from 0.
#[derive(Clone)]
pub(super) struct Segments {
    /// For messages.
    pub(super) dir: PathBuf,
    pub(super) disk: Arc<dyn Disk>,
}

/// What a look at the log found, before anything is repaired.
#[derive(Debug)]
pub(super) struct Survey {
    /// One for each segment; none for a log that is yet to be made.
    pub(super) headers: Vec<Header>,
    pub(super) log_id: u64,
    pub(super) next_group: u64,
    /// Where the last intact group starts.
    last_group: usize,
    /// Where the intact groups of the last segment end.
    pub(super) end: usize,
    /// What follows them, apart from zeros.
    pub(super) torn: Bytes,
}

impl Survey {
    pub(super) fn rewrites(&self) -> u64 {
        self.headers
            .iter()
            .map(|header| u64::from(header.rewrites))
            .sum()
    }
}

impl Segments {
    pub(super) fn new(dir: PathBuf, disk: Arc<dyn Disk>) -> Self {
        Self { dir, disk }
    }

    /// Checks every header and the whole last segment. Only the very last group may be broken.
    pub(super) fn survey(&self) -> Result<Survey> {
        let headers: Vec<_> = (0..self.count()?)
            .map(|n| self.header(n))
            .collect::<Result<_>>()?;
        let Some(&Header { log_id, .. }) = headers.last() else {
            let (log_id, end, torn) = (rand::random(), Header::BYTES, Bytes::new());
            return Ok(Survey {
                headers,
                log_id,
                next_group: 0,
                last_group: end,
                end,
                torn,
            });
        };
        if let Some(stranger) = headers.iter().position(|header| header.log_id != log_id) {
            return Err(self.damage(stranger as u32, 0, "it belongs to another log"));
        }
        let last = headers.len() as u32 - 1;
        let Segment {
            bytes,
            groups,
            end,
            next_group,
        } = self.load(last)?;
        let last_group = groups.last().map_or(end, |(start, _)| start.byte as usize);
        // Only one group is ever unsynced, so an intact one further on proves damage.
        if (end..bytes.len()).any(|at| Group::at(log_id, &bytes, at).is_some()) {
            return Err(self.damage(last, end, format!("group {next_group} is broken")));
        }
        let torn = bytes[end..]
            .iter()
            .rposition(|&byte| byte != 0)
            .map_or(0, |at| at + 1);
        Ok(Survey {
            headers,
            log_id,
            next_group,
            last_group,
            end,
            torn: bytes.slice(end..end + torn),
        })
    }

    /// Makes all that the survey saw durable, before anything is built on it.
    ///
    /// The last group is written once more: after a failed sync it can sit in the cache, marked as
    /// saved, where no later sync would reach it.
    pub(super) fn settle(&self, survey: &Survey) -> Result<()> {
        let Some(last) = (survey.headers.len() as u32).checked_sub(1) else {
            return Ok(());
        };
        let (file, at) = (self.open(last, Mode::Write)?, survey.last_group as u64);
        let mut group = vec![0; survey.end - survey.last_group];
        file.read(at, &mut group)
            .and_then(|()| file.write(at, &group))
            .and_then(|()| file.sync())
            .at(&self.path(last))?;
        self.sync()
    }

    /// Gives `each` the groups from number `from` on, with their entries.
    pub(super) fn replay(
        &self,
        survey: &Survey,
        from: u64,
        mut each: impl FnMut(u64, Vec<(Extent, Entry)>) -> Result<()>,
    ) -> Result<()> {
        let ends = survey.headers.iter().skip(1).map(|next| next.first_group);
        for (number, end) in (0..survey.headers.len() as u32).zip(ends.chain([survey.next_group])) {
            if end <= from {
                continue;
            }
            let segment = self.load_whole(number, end)?;
            for (start, group) in segment
                .groups
                .iter()
                .filter(|(_, group)| group.number >= from)
            {
                each(group.number, self.entries(*start, group)?)?;
            }
        }
        Ok(())
    }

    /// The entries of the group at `start`, each with its place.
    pub(super) fn entries(&self, start: Position, group: &Group) -> Result<Vec<(Extent, Entry)>> {
        let entries = group
            .decode()
            .map_err(|e| self.damage(start.segment, start.byte, e))?;
        Ok(entries
            .into_iter()
            .map(|(bytes, entry)| (start.extent(bytes), entry))
            .collect())
    }

    /// The entries at `extents`, which ascend. Those that lie close together take one read.
    pub(super) fn fetch(&self, extents: &[Extent]) -> Result<Vec<Entry>> {
        let mut entries = Vec::with_capacity(extents.len());
        for within in extents.chunk_by(|a, b| a.start.segment == b.start.segment) {
            let segment = within[0].start.segment;
            let file = self.open(segment, Mode::Read)?;
            let close = |a: &Extent, b: &Extent| {
                b.start
                    .byte
                    .checked_sub(a.end())
                    .is_some_and(|gap| gap <= b.size)
            };
            for run in within.chunk_by(close) {
                let from = run[0].start.byte;
                let mut bytes = vec![0; (run[run.len() - 1].end() - from) as usize];
                file.read(from.into(), &mut bytes)
                    .map_err(|e| self.damage(segment, from, e))?;
                let bytes = Bytes::from(bytes);
                for extent in run {
                    let mut entry = Reader::new(bytes.slice((extent.start.byte - from) as usize..));
                    let damage = |error| self.damage(segment, extent.start.byte, error);
                    entries.push(Entry::decode(&mut entry).map_err(damage)?);
                }
            }
        }
        Ok(entries)
    }

    pub(super) fn count(&self) -> Result<u32> {
        let names = self.disk.list().at(&self.dir)?;
        let numbers = names.iter().filter_map(|name| {
            name.strip_suffix(".seg")
                .or(name.strip_suffix(".last"))?
                .parse()
                .ok()
        });
        Ok(numbers.max().map_or(0, |last: u32| last.saturating_add(1)))
    }

    /// Leaves an empty file that names the last segment, so that its loss shows. It may lag.
    pub(super) fn mark_last(&self, number: u32) {
        let name = |number: u32| format!("{number:010}.last");
        if self.disk.open(&name(number), Mode::Create).is_ok() {
            let _ = self.disk.remove(&name(number - 1));
        }
    }

    pub(super) fn header(&self, number: u32) -> Result<Header> {
        let mut bytes = vec![0; Header::BYTES];
        let read = self.open(number, Mode::Read)?.read(0, &mut bytes);
        read.map_err(|error| self.damage(number, 0, error))?;
        Header::decode(&bytes.into()).map_err(|error| match error.code {
            Code::Malformed => self.damage(number, 0, error),
            _ => error.context(self.path(number).display()),
        })
    }

    /// A segment whose groups must be intact up to number `end`.
    pub(super) fn load_whole(&self, number: u32, end: u64) -> Result<Segment> {
        let segment = self.load(number)?;
        if segment.next_group != end {
            let reason = format!("group {} is broken", segment.next_group);
            return Err(self.damage(number, segment.end, reason));
        }
        Ok(segment)
    }

    pub(super) fn load(&self, number: u32) -> Result<Segment> {
        let (header, bytes) = (self.header(number)?, self.bytes(number)?);
        let (mut groups, mut end, mut next_group) = (Vec::new(), Header::BYTES, header.first_group);
        while let Some(group) = Group::at(header.log_id, &bytes, end)
            && (group.number == next_group || (header.rewrites > 0 && groups.is_empty()))
        {
            let start = Position {
                segment: number,
                byte: end as u32,
            };
            (end, next_group) = (end + group.len(), group.number.saturating_add(1));
            groups.push((start, group));
        }
        Ok(Segment {
            bytes,
            groups,
            end,
            next_group,
        })
    }

    pub(super) fn bytes(&self, number: u32) -> Result<Bytes> {
        let (file, path) = (self.open(number, Mode::Read)?, self.path(number));
        let mut bytes = vec![0; file.size().at(&path)? as usize];
        file.read(0, &mut bytes).map(|()| bytes.into()).at(&path)
    }

    pub(super) fn open(&self, number: u32, mode: Mode) -> Result<Box<dyn DiskFile>> {
        match self.disk.open(&Self::name(number), mode) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                Err(self.damage(number, 0, "it is missing"))
            }
            other => other.at(&self.path(number)),
        }
    }

    /// Gives a file this content. A crash leaves the old or the new.
    pub(super) fn replace(&self, name: &str, content: &[u8]) -> Result<()> {
        self.draft(UNFINISHED, content)
            .and_then(|()| self.install(UNFINISHED, name))
    }

    /// Writes and syncs a file that is yet to be [installed](Self::install).
    pub(super) fn draft(&self, draft: &str, content: &[u8]) -> Result<()> {
        let file = self.disk.open(draft, Mode::Create);
        let written = file.and_then(|file| file.write(0, content).and_then(|()| file.sync()));
        written
            .inspect_err(|_| _ = self.disk.remove(draft))
            .at(&self.dir.join(draft))
    }

    pub(super) fn install(&self, draft: &str, name: &str) -> Result<()> {
        let renamed = self.disk.rename(draft, name);
        renamed
            .inspect_err(|_| _ = self.disk.remove(draft))
            .at(&self.dir.join(name))?;
        self.sync()
    }

    /// They take up room, and may hold a body that is erased later.
    pub(super) fn discard_drafts(&self) {
        [UNFINISHED, REWRITTEN]
            .into_iter()
            .for_each(|draft| _ = self.disk.remove(draft));
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.disk.sync_folder().at(&self.dir)
    }

    pub(super) fn name(number: u32) -> String {
        format!("{number:010}.seg")
    }

    pub(super) fn path(&self, number: u32) -> PathBuf {
        self.dir.join(Self::name(number))
    }

    pub(super) fn damage(&self, segment: u32, byte: impl Display, reason: impl Display) -> Error {
        Code::Damaged
            .error(format!("{} is damaged at byte {byte}: {reason}", self.path(segment).display()))
            .hint("Nothing was changed. `termlink hub restore` puts a backup in its place; with none, `termlink hub check --salvage DIR` saves what is readable.")
    }
}

/// A segment in memory, as far as it is intact.
pub(super) struct Segment {
    pub(super) bytes: Bytes,
    pub(super) groups: Vec<(Position, Group)>,
    pub(super) end: usize,
    next_group: u64,
}
