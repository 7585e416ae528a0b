//! Appending to the last segment.

use std::fmt::Display;

use termlink_protocol::{Code, Result};

use super::disk::{DiskFile, Mode};
use super::format::{Group, Header};
use super::segments::{Position, Segments, Survey};
use crate::files::IoContext;

/// A segment is sealed once it is this long. It bounds the work of a start and of a rewrite.
pub(super) const SEGMENT_BYTES: u32 = 16 << 20;
/// How far zeros are written ahead of the groups. A full disk shows up there, where nothing is
/// at stake, and a sync need not also record a new file size.
const AHEAD_BYTES: usize = 256 << 10;

/// The end of the log, which one writer owns.
pub(super) struct Log {
    segments: Segments,
    segment_bytes: u32,
    log_id: u64,
    file: Box<dyn DiskFile>,
    end: Position,
    /// The length of the file: its groups, then zeros.
    prepared: usize,
    next_group: u64,
    must_seal: bool,
    /// Set by a failed write or sync. A retried sync can report success for pages that are lost.
    failed: Option<String>,
}

impl Log {
    /// Saves a torn last group aside, and starts the log if there is none.
    pub(super) fn resume(segments: Segments, survey: Survey, segment_bytes: u32) -> Result<Self> {
        let Survey {
            headers,
            log_id,
            next_group,
            end,
            torn,
            ..
        } = survey;
        segments.discard_drafts();
        let last = headers.len().saturating_sub(1) as u32;
        let path = segments.path(last);
        if headers.is_empty() {
            segments.replace(&Segments::name(0), &Header::new(log_id, 0).encode())?;
        }
        if !torn.is_empty() {
            let aside = format!("{last:010}.{end}.{:08x}.torn", crc32fast::hash(&torn));
            segments.replace(&aside, &torn)?;
            tracing::warn!(
                "the log's last group is broken, and its {} bytes are saved in {}. After a crash \
                 that is a write which was never acknowledged; with no crash, the disk has damaged \
                 one that was",
                torn.len(),
                segments.dir.join(&aside).display()
            );
        }
        let file = segments.open(last, Mode::Write)?;
        file.resize(end as u64)
            .and_then(|()| file.sync())
            .at(&path)?;
        let (prepared, end) = (
            end,
            Position {
                segment: last,
                byte: end as u32,
            },
        );
        Ok(Self {
            segments,
            segment_bytes,
            log_id,
            file,
            end,
            prepared,
            next_group,
            must_seal: false,
            failed: None,
        })
    }

    /// Where the first entry of the next group will be.
    pub(super) fn begin(&mut self) -> Result<Position> {
        if let Some(cause) = &self.failed {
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
        let group = Group::encode(self.log_id, self.next_group, entries);
        let needed = self.end.byte as usize + group.len();
        if needed > self.prepared {
            let zeros =
                vec![0; needed + AHEAD_BYTES.min(self.segment_bytes as usize / 4) - self.prepared];
            self.file
                .write(self.prepared as u64, &zeros)
                .map_err(|error| {
                    Code::Io
                        .error(format!(
                            "the hub cannot extend its log, and nothing was stored: {error}"
                        ))
                        .hint("Make room on the hub's disk, then try again.")
                })?;
            self.prepared += zeros.len();
        }
        let written = self.file.write(self.end.byte.into(), &group);
        written.and_then(|()| self.file.sync()).map_err(|error| {
            Code::OutcomeUnknown.error(format!("the hub's disk failed: {}", self.fail(error)))
        })?;
        self.end = self.end.plus(group.len());
        self.next_group += 1;
        Ok(self.next_group - 1)
    }

    /// Makes sure that no more is appended to `segment`.
    pub(super) fn leave(&mut self, segment: u32) -> Result<()> {
        if self.begin()?.segment == segment {
            // Marked as full, so that a failure here is made good before the next append.
            self.must_seal = true;
            self.begin()?;
        }
        Ok(())
    }

    fn seal(&mut self) -> Result<()> {
        let (next, header) = (
            self.end.segment + 1,
            Header::new(self.log_id, self.next_group),
        );
        self.segments
            .replace(&Segments::name(next), &header.encode())?;
        let sealed = std::mem::replace(&mut self.file, self.segments.open(next, Mode::Write)?);
        self.segments.mark_last(next);
        // The zeros are harmless if they stay.
        let _ = sealed.resize(self.end.byte.into());
        self.end = Position {
            segment: next,
            byte: Header::BYTES as u32,
        };
        (self.prepared, self.must_seal) = (Header::BYTES, false);
        Ok(())
    }

    fn fail(&mut self, cause: impl Display) -> &str {
        tracing::error!("the log cannot be written, so the hub only reads from now on: {cause}");
        self.failed.insert(cause.to_string())
    }
}
