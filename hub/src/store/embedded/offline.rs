//! Inspecting and copying a log without opening it as a store, so also while a hub writes to it.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use termlink_protocol::{Record, Result};

use super::disk::Real;
use super::format::Entry;
use super::segments::Segments;

/// What a walk through the log meets, in order.
pub(crate) enum Found<'a> {
    /// A segment's name and its intact bytes, before its entries.
    Segment(&'a str, &'a [u8]),
    Record(&'a Record),
    Value(&'a str, Option<Bytes>),
}

/// Reads all of the log in `dir`, and fails at the first damage. It changes nothing.
///
/// Each segment is read before the next is looked for, so a walk beside a running hub sees the
/// record of every redaction whose effect it sees.
pub(crate) fn walk(dir: &Path, mut each: impl FnMut(Found<'_>) -> Result<()>) -> Result<()> {
    let segments = Segments::new(dir.join("log"), Arc::new(Real::new(dir)?));
    // A group that is being written can look like damage, but not twice in the same place.
    if let Err(first) = segments.survey()
        && segments.survey().err().as_ref() == Some(&first)
    {
        return Err(first);
    }
    for number in 0.. {
        let sealed = number + 1 < segments.count()?;
        let segment = if sealed {
            segments.load_whole(number, segments.header(number + 1)?.first_group)?
        } else {
            segments.load(number)?
        };
        each(Found::Segment(&Segments::name(number), &segment.bytes[..segment.end]))?;
        for (_, group) in &segment.groups {
            for (_, entry) in group.decode()? {
                match entry {
                    Entry::Record(_, record) => each(Found::Record(&record))?,
                    Entry::Value(key, value) => each(Found::Value(&key, value))?,
                }
            }
        }
        if !sealed {
            break;
        }
    }
    Ok(())
}
