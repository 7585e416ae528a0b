//! Which files make up the log, and the removal of those that do not.
//!
//! Segments are numbered from 0 without gaps, except that a merged segment stands for several
//! numbers. Its header says how many, so a segment that is lost is still noticed.

use std::collections::BTreeMap;
use std::fs::File;

use termlink_protocol::Result;

use super::disk::Mode;
use super::format::Header;
use super::segments::Segments;
use crate::util::files::IoContext;

/// The ending of a file that holds a broken last group.
pub(super) const TORN: &str = ".torn";

impl Segments {
    /// Reads the header of each segment, by number. Fails if a segment is missing.
    pub(super) fn headers(&self) -> Result<BTreeMap<u32, Header>> {
        let mut headers = BTreeMap::new();
        let mut end = self.count()?;
        let mut number = 0;

        while number < end {
            let header = self.header(number)?;
            headers.insert(number, header);
            number = number.saturating_add(header.span);
            if header.span > 1 {
                // Only sealed segments are merged, so another must follow.
                end = end.max(number.saturating_add(1));
            }
        }
        Ok(headers)
    }

    /// Returns how many segment numbers are in use, going by the highest in a file's name.
    pub(super) fn count(&self) -> Result<u32> {
        let mut count = 0;
        for name in self.disk.list().at(&self.dir)? {
            if let Some((number, "seg" | "last")) = name.rsplit_once('.')
                && let Ok(number) = number.parse::<u32>()
            {
                count = count.max(number.saturating_add(1));
            }
        }
        Ok(count)
    }

    pub(super) fn size(&self, number: u32) -> Result<u64> {
        self.open(number, Mode::Read)?.size().at(&self.path(number))
    }

    pub(super) fn largest_size(&self) -> Result<u64> {
        let mut largest = 0;
        for number in self.headers()?.into_keys() {
            largest = largest.max(self.size(number)?);
        }
        Ok(largest)
    }

    /// Leaves an empty file that names the last segment, so that the loss of that segment is noticed.
    /// Failures are ignored, because a marker that lags behind does no harm.
    pub(super) fn mark_last(&self, number: u32) {
        let marker = |number: u32| format!("{number:010}.last");
        if self.disk.open(&marker(number), Mode::Create).is_ok() {
            let _ = self.disk.remove(&marker(number - 1));
        }
    }

    /// Removes every file outside the log that may hold a copy of something in it, and makes all
    /// earlier renames durable.
    ///
    /// A torn group may hold the first try of any post, in pieces that no search is sure to find.
    pub(super) fn remove_stray_copies(&self) -> Result<()> {
        for name in self.disk.list().at(&self.dir)? {
            if name.ends_with(TORN) {
                self.disk.remove(&name).at(&self.dir.join(&name))?;
            }
        }
        self.remove_merged()
    }

    /// Removes the segments whose content a merged segment now holds.
    pub(super) fn remove_merged(&self) -> Result<()> {
        let headers = self.headers()?;
        let mut merged = Vec::new();
        for name in self.disk.list().at(&self.dir)? {
            if let Some(Ok(number)) = name.strip_suffix(".seg").map(str::parse::<u32>)
                && let Some((first, header)) = headers.range(..number).next_back()
                && number - first < header.span
            {
                merged.push(name);
            }
        }

        // The merged segment must be durable before its sources go.
        self.sync_folder()?;
        if merged.is_empty() {
            return Ok(());
        }

        for name in merged {
            self.disk.remove(&name).at(&self.dir.join(&name))?;
        }
        self.sync_folder()
    }

    /// Keeps any process from merging segments, until the result is dropped.
    ///
    /// Where the folder cannot be locked, no merge can take its lock either.
    pub(super) fn lock_out_merges(&self) -> Option<File> {
        let folder = File::open(&self.dir).ok()?;
        folder.lock_shared().ok()?;
        Some(folder)
    }

    /// Makes walks through the log wait, until the result is dropped. It is `None` during a walk.
    pub(super) fn lock_out_walks(&self) -> Option<File> {
        let folder = File::open(&self.dir).ok()?;
        folder.try_lock().ok()?;
        Some(folder)
    }
}
