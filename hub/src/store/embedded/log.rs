//! Appends groups to the last segment, and starts a new segment when that one is full.

use std::io;

use termlink_protocol::{Code, Error, Result};

use super::disk::{DiskFile, Mode};
use super::folder::TORN;
use super::format::{Group, Header};
use super::position::Position;
use super::reserve::no_room;
use super::segments::{Segments, Survey};
use crate::util::files::IoContext;

/// A segment is sealed once it is this long. This bounds the work of a start and of a rewrite.
pub(super) const SEGMENT_BYTES: u32 = 16 << 20;
/// How far zeros are written ahead of the groups. A full disk then shows up while no message is at
/// stake, and a sync need not also record a new file size.
const PREALLOCATED_BYTES: usize = 256 << 10;

/// The end of the log, which one writer owns.
pub(super) struct Log {
    segments: Segments,
    segment_bytes: u32,
    log_id: u64,
    /// The last segment.
    file: Box<dyn DiskFile>,
    /// Where the next group goes.
    end: Position,
    /// The length of the file, which holds its groups and then zeros.
    file_bytes: usize,
    next_group: u64,
    /// Whether the last segment is to be sealed although it is not full.
    must_seal: bool,
    /// The failed write or sync that stopped the log. It is never retried, because a second sync
    /// can report success for pages that are lost.
    stopped_by: Option<String>,
}

impl Log {
    /// Opens the log for appending. It starts a log if there is none, and moves a torn last group aside.
    pub(super) fn resume(segments: Segments, survey: Survey, segment_bytes: u32) -> Result<Self> {
        segments.remove_temporary_files();
        if survey.headers.is_empty() {
            let header = Header::new(survey.log_id, 0);
            segments.replace(&Segments::name(0), &header.encode())?;
        }
        if !survey.torn.is_empty() {
            save_torn_group(&segments, &survey)?;
        }

        // A crash may have interrupted a merge. If this fails, the next sweep tries again.
        let _ = segments.remove_merged();

        let last = survey.last_segment();
        let path = segments.path(last);
        let file = segments.open(last, Mode::Write)?;
        file.resize(survey.end as u64).at(&path)?;
        file.sync().at(&path)?;

        Ok(Self {
            segments,
            segment_bytes,
            log_id: survey.log_id,
            file,
            end: Position {
                segment: last,
                byte: survey.end as u32,
            },
            file_bytes: survey.end,
            next_group: survey.next_group,
            must_seal: false,
            stopped_by: None,
        })
    }

    /// Prepares for the next group, and returns where its first entry will be.
    pub(super) fn begin_group(&mut self) -> Result<Position> {
        if let Some(cause) = &self.stopped_by {
            return Err(Code::Io
                .error(format!(
                    "the hub has stopped writing, and nothing was stored: {cause}"
                ))
                .hint("Its operator must check the disk and restart the hub."));
        }

        if self.must_seal || self.end.byte >= self.segment_bytes {
            self.seal()?;
        }
        Ok(self.end.plus(Group::HEADER_BYTES))
    }

    /// Writes and syncs one group, and returns its number.
    pub(super) fn append(&mut self, entries: &[u8]) -> Result<u64> {
        let number = self.next_group;
        let group = Group::encode(self.log_id, number, entries);
        self.preallocate(self.end.byte as usize + group.len())?;

        if let Err(error) = self.write_and_sync(&group) {
            return Err(self.stop(&error));
        }

        self.end = self.end.plus(group.len());
        self.next_group += 1;
        Ok(number)
    }

    /// Fails unless a group of usual size could be appended now. It stores nothing.
    pub(super) fn check_room(&mut self) -> Result<()> {
        let start = self.begin_group()?;
        self.preallocate(start.byte as usize + self.spare_bytes())
    }

    /// Makes sure that nothing more is appended to `segment`.
    pub(super) fn ensure_sealed(&mut self, segment: u32) -> Result<()> {
        if self.begin_group()?.segment == segment {
            // If sealing fails here, the flag stays set and the next group tries again.
            self.must_seal = true;
            self.begin_group()?;
        }
        Ok(())
    }

    pub(super) fn last_segment(&self) -> u32 {
        self.end.segment
    }

    /// Whether the log refuses all writes until the hub is restarted.
    pub(super) fn has_stopped(&self) -> bool {
        self.stopped_by.is_some()
    }

    /// Extends the file with zeros if it is shorter than `needed` bytes.
    fn preallocate(&mut self, needed: usize) -> Result<()> {
        if needed <= self.file_bytes {
            return Ok(());
        }

        let zeros = vec![0; needed + self.spare_bytes() - self.file_bytes];
        if let Err(error) = self.file.write(self.file_bytes as u64, &zeros) {
            return Err(no_room(&error));
        }
        self.file_bytes += zeros.len();
        Ok(())
    }

    fn spare_bytes(&self) -> usize {
        PREALLOCATED_BYTES.min(self.segment_bytes as usize / 4)
    }

    fn write_and_sync(&self, group: &[u8]) -> io::Result<()> {
        self.file.write(self.end.byte.into(), group)?;
        self.file.sync()
    }

    /// Ends the last segment and starts the next one.
    fn seal(&mut self) -> Result<()> {
        let next = self.end.segment + 1;
        let header = Header::new(self.log_id, self.next_group);
        self.segments
            .replace(&Segments::name(next), &header.encode())?;

        let next_file = self.segments.open(next, Mode::Write)?;
        let sealed_file = std::mem::replace(&mut self.file, next_file);
        self.segments.mark_last(next);
        // This only trims the preallocated zeros, which are harmless if they stay.
        let _ = sealed_file.resize(self.end.byte.into());

        self.end = Position {
            segment: next,
            byte: Header::BYTES as u32,
        };
        self.file_bytes = Header::BYTES;
        self.must_seal = false;
        Ok(())
    }

    /// Stops the log, and returns the error for the group that may or may not be on disk.
    fn stop(&mut self, cause: &io::Error) -> Error {
        tracing::error!("the log cannot be written, so the hub only reads from now on: {cause}");
        self.stopped_by = Some(cause.to_string());
        Code::OutcomeUnknown.error(format!("the hub's disk failed: {cause}"))
    }
}

/// Copies a broken last group into a file of its own, before it is cut from the log.
fn save_torn_group(segments: &Segments, survey: &Survey) -> Result<()> {
    let checksum = crc32fast::hash(&survey.torn);
    let name = format!(
        "{:010}.{}.{checksum:08x}{TORN}",
        survey.last_segment(),
        survey.end
    );
    segments.replace(&name, &survey.torn)?;

    tracing::warn!(
        "the log's last group is broken, and its {} bytes are saved in {}. After a crash \
         that is a write which was never acknowledged; with no crash, the disk has damaged \
         one that was. The next redaction deletes that file",
        survey.torn.len(),
        segments.dir.join(&name).display()
    );
    Ok(())
}
