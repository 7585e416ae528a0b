//! The segment files: reading them, judging them after a crash, and appending to the last.

use std::fmt::Display;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use bytes::Bytes;
use termlink_protocol::codec::Reader;
use termlink_protocol::limits::REQUEST_BYTES;
use termlink_protocol::{Code, Error, Record, Result, Topic};

use super::format::{Entry, Group, Header};
use crate::files::{self, IoContext};

/// A segment is sealed once it is this long. It bounds the work of a start and of a rewrite.
pub(super) const SEGMENT_BYTES: u32 = 16 << 20;
/// How far zeros are written ahead of the groups. A full disk shows up there, where nothing is
/// at stake, and a sync need not also record a new file size.
const AHEAD_BYTES: usize = 256 << 10;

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
    dir: PathBuf,
}

/// What a look at the log found, before anything is repaired.
#[derive(Debug)]
pub(super) struct Survey {
    /// One for each segment; none for a log that is yet to be made.
    pub(super) headers: Vec<Header>,
    pub(super) log_id: u64,
    pub(super) next_group: u64,
    /// Where the intact groups of the last segment end.
    end: usize,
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
            let segment = self.load(number)?;
            if segment.next_group != end {
                let reason = format!("group {} is broken", segment.next_group);
                return Err(self.damage(number, segment.end, reason));
            }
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

    fn header(&self, number: u32) -> Result<Header> {
        let mut bytes = vec![0; Header::BYTES];
        let read = File::open(self.path(number)).and_then(|file| file.read_exact_at(&mut bytes, 0));
        read.map_err(|error| self.damage(number, 0, error))?;
        Header::decode(&bytes.into()).map_err(|error| match error.code {
            Code::Malformed => self.damage(number, 0, error),
            _ => error.context(self.path(number).display()),
        })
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

    fn open_for_writing(&self, number: u32) -> Result<File> {
        let path = self.path(number);
        File::options().write(true).open(&path).at(&path)
    }

    fn path(&self, number: u32) -> PathBuf {
        self.dir.join(format!("{number:010}.seg"))
    }

    fn damage(&self, segment: u32, byte: impl Display, reason: impl Display) -> Error {
        Code::Damaged
            .error(format!("{} is damaged at byte {byte}: {reason}", self.path(segment).display()))
            .hint("Nothing was changed. Put back a good copy of the hub's directory.")
    }
}

/// A segment in memory, as far as it is intact.
struct Segment {
    bytes: Bytes,
    groups: Vec<(Position, Group)>,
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

/// The end of the log, which one writer owns.
pub(super) struct Log {
    segments: Segments,
    segment_bytes: u32,
    log_id: u64,
    file: File,
    end: Position,
    /// The length of the file: its groups, then zeros.
    prepared: usize,
    next_group: u64,
    /// Set by a failed write or sync. A retried sync can report success for pages that are lost.
    failed: Option<String>,
}

impl Log {
    /// Saves a torn last group aside, and syncs what the last run may have left unsynced.
    pub(super) fn resume(segments: Segments, survey: Survey, segment_bytes: u32) -> Result<Self> {
        let Survey { headers, log_id, next_group, end, torn } = survey;
        files::make_dir(&segments.dir)?;
        files::remove_unfinished(&segments.dir)?;
        let last = headers.len().saturating_sub(1) as u32;
        let path = segments.path(last);
        if headers.is_empty() {
            files::replace(&path, &Header { log_id, first_group: 0, rewrites: 0 }.encode())?;
        }
        if !torn.is_empty() {
            let aside = path.with_extension(format!("{end}.{}.torn", crate::now()));
            files::replace(&aside, &torn)?;
            tracing::warn!(
                "the log's last group is incomplete, as after a crash before its acknowledgement; \
                 its {} bytes are saved in {}",
                torn.len(),
                aside.display()
            );
        }
        let file = segments.open_for_writing(last)?;
        file.set_len(end as u64).and_then(|()| file.sync_all()).at(&path)?;
        files::sync_dir(&segments.dir)?;
        let (prepared, end) = (end, Position { segment: last, byte: end as u32 });
        Ok(Self { segments, segment_bytes, log_id, file, end, prepared, next_group, failed: None })
    }

    /// Where the first entry of the next group will be.
    pub(super) fn begin(&mut self) -> Result<Position> {
        if let Some(cause) = &self.failed {
            return Err(Code::Io
                .error(format!("the hub has stopped writing, and nothing was stored: {cause}"))
                .hint("Its operator must check the disk and restart the hub."));
        }
        if self.end.byte >= self.segment_bytes {
            self.seal()?;
        }
        Ok(self.end.plus(Group::HEADER_BYTES))
    }

    /// Writes and syncs one group, and returns its number.
    pub(super) fn append(&mut self, entries: &[u8]) -> Result<u64> {
        let group = Group::encode(self.log_id, self.next_group, entries);
        let needed = self.end.byte as usize + group.len();
        if needed > self.prepared {
            let zeros = vec![0; needed + AHEAD_BYTES - self.prepared];
            self.file.write_all_at(&zeros, self.prepared as u64).map_err(|error| {
                Code::Io
                    .error(format!(
                        "the hub cannot extend its log, and nothing was stored: {error}"
                    ))
                    .hint("Make room on the hub's disk, then try again.")
            })?;
            self.prepared += zeros.len();
        }
        let written = self.file.write_all_at(&group, self.end.byte.into());
        written.and_then(|()| self.file.sync_data()).map_err(|error| {
            Code::OutcomeUnknown.error(format!("the hub's disk failed: {}", self.fail(error)))
        })?;
        self.end = self.end.plus(group.len());
        self.next_group += 1;
        Ok(self.next_group - 1)
    }

    fn seal(&mut self) -> Result<()> {
        let (next, first_group) = (self.end.segment + 1, self.next_group);
        let header = Header { log_id: self.log_id, first_group, rewrites: 0 };
        files::replace(&self.segments.path(next), &header.encode())?;
        let sealed = std::mem::replace(&mut self.file, self.segments.open_for_writing(next)?);
        // The zeros are harmless if they stay.
        let _ = sealed.set_len(self.end.byte.into());
        self.end = Position { segment: next, byte: Header::BYTES as u32 };
        self.prepared = Header::BYTES;
        Ok(())
    }

    fn fail(&mut self, cause: impl Display) -> &str {
        tracing::error!("the log cannot be written, so the hub only reads from now on: {cause}");
        self.failed.insert(cause.to_string())
    }
}
