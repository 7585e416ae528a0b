//! The segment files: reading them, and judging them after a crash.

use std::fmt::Display;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::limits::REQUEST_BYTES;
use termlink_protocol::{Code, Error, Record, Result, Topic};

use super::format::{Entry, Group, Header};
use crate::files::IoContext;

/// Where an entry starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position {
    pub(super) segment: u32,
    pub(super) byte: u32,
}

impl Position {
    pub(super) fn plus(self, bytes: usize) -> Self {
        Self { byte: self.byte + bytes as u32, ..self }
    }
}

/// The directory of segments, which are numbered from 0.
#[derive(Clone, Debug)]
pub(super) struct Segments {
    pub(super) dir: PathBuf,
}

/// What a look at the log found, before anything is repaired.
#[derive(Debug)]
pub(super) struct Survey {
    /// One for each segment; none for a log that is yet to be made.
    pub(super) headers: Vec<Header>,
    pub(super) log_id: u64,
    pub(super) next_group: u64,
    /// Where the intact groups of the last segment end.
    pub(super) end: usize,
    /// What follows them, apart from zeros.
    pub(super) torn: Bytes,
}

impl Survey {
    pub(super) fn rewrites(&self) -> u64 {
        self.headers.iter().map(|header| u64::from(header.rewrites)).sum()
    }
}

impl Segments {
    pub(super) fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    /// Checks every header and the whole last segment. Only the very last group may be broken.
    pub(super) fn survey(&self) -> Result<Survey> {
        let headers: Vec<_> = (0..self.count()?).map(|n| self.header(n)).collect::<Result<_>>()?;
        let Some(&Header { log_id, .. }) = headers.last() else {
            let (log_id, end, torn) = (rand::random(), Header::BYTES, Bytes::new());
            return Ok(Survey { headers, log_id, next_group: 0, end, torn });
        };
        if let Some(stranger) = headers.iter().position(|header| header.log_id != log_id) {
            return Err(self.damage(stranger as u32, 0, "it belongs to another log"));
        }
        let last = headers.len() as u32 - 1;
        let Segment { bytes, end, next_group, .. } = self.load(last)?;
        // Only one group is ever unsynced, so an intact one further on proves damage.
        if (end..bytes.len()).any(|at| Group::at(log_id, &bytes, at).is_some()) {
            return Err(self.damage(last, end, format!("group {next_group} is broken")));
        }
        let torn = bytes[end..].iter().rposition(|&byte| byte != 0).map_or(0, |at| at + 1);
        Ok(Survey { headers, log_id, next_group, end, torn: bytes.slice(end..end + torn) })
    }

    /// Gives `each` the groups from number `from` on, with their entries.
    pub(super) fn replay(
        &self,
        survey: &Survey,
        from: u64,
        mut each: impl FnMut(u64, Vec<(Position, Entry)>) -> Result<()>,
    ) -> Result<()> {
        let ends = survey.headers.iter().skip(1).map(|next| next.first_group);
        for (number, end) in (0..survey.headers.len() as u32).zip(ends.chain([survey.next_group])) {
            if end <= from {
                continue;
            }
            let segment = self.load_whole(number, end)?;
            for (start, group) in segment.groups.iter().filter(|(_, group)| group.number >= from) {
                let placed = group.decode().map_err(|e| self.damage(number, start.byte, e))?;
                each(
                    group.number,
                    placed.into_iter().map(|(at, e)| (start.plus(at), e)).collect(),
                )?;
            }
        }
        Ok(())
    }

    pub(super) fn reader(&self) -> RecordReader<'_> {
        RecordReader { segments: self, open: None }
    }

    fn count(&self) -> Result<u32> {
        if !self.dir.exists() {
            return Ok(0);
        }
        let mut count = 0;
        for file in fs::read_dir(&self.dir).at(&self.dir)? {
            let name = file.at(&self.dir)?.file_name();
            let number = name.to_str().and_then(|name| name.strip_suffix(".seg")?.parse().ok());
            count = count.max(number.map_or(0, |number: u32| number.saturating_add(1)));
        }
        Ok(count)
    }

    pub(super) fn header(&self, number: u32) -> Result<Header> {
        let mut bytes = vec![0; Header::BYTES];
        let read = File::open(self.path(number)).and_then(|file| file.read_exact_at(&mut bytes, 0));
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

    fn load(&self, number: u32) -> Result<Segment> {
        let (header, path) = (self.header(number)?, self.path(number));
        let bytes = Bytes::from(fs::read(&path).at(&path)?);
        let (mut groups, mut end, mut next_group) = (Vec::new(), Header::BYTES, header.first_group);
        while let Some(group) = Group::at(header.log_id, &bytes, end)
            && group.number == next_group
        {
            let start = Position { segment: number, byte: end as u32 };
            (end, next_group) = (end + group.len(), next_group + 1);
            groups.push((start, group));
        }
        Ok(Segment { bytes, groups, end, next_group })
    }

    pub(super) fn open_for_writing(&self, number: u32) -> Result<File> {
        let path = self.path(number);
        File::options().write(true).open(&path).at(&path)
    }

    pub(super) fn path(&self, number: u32) -> PathBuf {
        self.dir.join(format!("{number:010}.seg"))
    }

    fn damage(&self, segment: u32, byte: impl Display, reason: impl Display) -> Error {
        Code::Damaged
            .error(format!("{} is damaged at byte {byte}: {reason}", self.path(segment).display()))
            .hint("Nothing was changed. Put back a good copy of the hub's directory.")
    }
}

/// A segment in memory, as far as it is intact.
pub(super) struct Segment {
    bytes: Bytes,
    pub(super) groups: Vec<(Position, Group)>,
    end: usize,
    next_group: u64,
}

/// Reads single records, keeping one segment open.
pub(super) struct RecordReader<'a> {
    segments: &'a Segments,
    open: Option<(u32, File)>,
}

impl RecordReader<'_> {
    /// The record at `position` and its size. It must hold `offset` of `topic`.
    pub(super) fn record(
        &mut self,
        position: Position,
        topic: &Topic,
        offset: u64,
    ) -> Result<(Record, usize)> {
        let Position { segment, byte } = position;
        let file = match self.open.take() {
            Some((number, file)) if number == segment => file,
            _ => File::open(self.segments.path(segment)).at(&self.segments.path(segment))?,
        };
        let damage = |reason: &dyn Display| self.segments.damage(segment, byte, reason);
        let mut header = [0; Entry::HEADER_BYTES];
        file.read_exact_at(&mut header, byte.into()).map_err(|error| damage(&error))?;
        // A damaged length must not decide how much memory is taken.
        let size = Entry::len(header).min(REQUEST_BYTES);
        let mut bytes = vec![0; size];
        file.read_exact_at(&mut bytes, byte.into()).map_err(|error| damage(&error))?;
        self.open = Some((segment, file));
        match Entry::decode(&mut Reader::new(bytes.into())).map_err(|error| damage(&error))? {
            Entry::Record(_, record)
                if record.batch.topic == *topic && record.offsets().contains(&offset) =>
            {
                Ok((record, size))
            }
            _ => Err(damage(&format!("offset {offset} of {topic} is not there"))
                .hint("Stop the hub, delete its index directory and start it again.")),
        }
    }
}
