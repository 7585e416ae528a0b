//! Chooses the segments to rewrite: for an erasure, a purge, expired records or a merge.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use termlink_protocol::{Millis, Result, Topic};

use super::format::Entry;
use super::index::SlotLookup;
use super::shared::Shared;
use crate::store::{Lookup, Reclaim};

/// The last segment is not sealed early to reclaim less than this.
const MIN_BYTES_TO_SEAL_FOR: u64 = 1 << 20;
/// A sealed segment up to this size is merged with its neighbors, if they are small too.
const SMALL_SEGMENT_BYTES: u64 = 1 << 20;
/// A merge takes at least this many segments, so that it is worth its syncs.
const MIN_SEGMENTS_TO_MERGE: usize = 3;
/// A merge takes no more segments once it has this many bytes, which bounds its memory.
const MERGED_BYTES: u64 = 4 << 20;

/// Returns the segments of which a quarter or more has expired.
///
/// If it is thorough, it returns all that hold an expired record, or whose traces may all be deleted.
pub(super) fn to_reclaim(shared: &Shared, effort: Reclaim, now: Millis) -> Result<Vec<u32>> {
    let mut due = BTreeSet::new();

    for (number, expired_bytes) in shared.expired.by_segment(&shared.index)? {
        let size = shared.segments.size(number)?;
        let sealed = number < shared.last_segment();

        let worthwhile =
            4 * expired_bytes >= size && (sealed || expired_bytes >= MIN_BYTES_TO_SEAL_FOR);
        if effort == Reclaim::Thorough || worthwhile {
            due.insert(number);
        }
    }

    if effort == Reclaim::Thorough {
        for (number, header) in shared.segments.headers()? {
            if header.traces_until != 0 && header.traces_until <= now {
                due.insert(number);
            }
        }
    }
    Ok(due.into_iter().collect())
}

/// Returns the segments that still hold one of the bodies at `offsets`.
pub(super) fn with_bodies(
    shared: &Shared,
    topic: &Topic,
    offsets: &BTreeSet<u64>,
) -> Result<Vec<u32>> {
    let mut due = BTreeSet::new();
    for &offset in offsets {
        // Erasing the body from a copy in memory tells whether it is still there.
        let mut copies = shared.read(topic, &(offset..offset + 1))?;
        let has_body = copies.iter_mut().any(|record| record.erase(offset));

        if has_body && let Some(slot) = shared.index.slots(topic, offset)?.first() {
            due.insert(slot.extent.start.segment);
        }
    }
    Ok(due.into_iter().collect())
}

/// Reads the sealed segments up to `last`. Returns those that hold a deletion or a replaced value
/// under one of `prefixes`, oldest first.
pub(super) fn to_purge(shared: &Shared, last: u32, prefixes: &[String]) -> Result<Vec<u32>> {
    let mut due = Vec::new();
    for number in shared.segments.headers()?.into_keys() {
        if number <= last && needs_purge(shared, number, prefixes)? {
            due.push(number);
        }
    }
    Ok(due)
}

fn needs_purge(shared: &Shared, number: u32, prefixes: &[String]) -> Result<bool> {
    let segments = &shared.segments;
    for (start, group) in segments.load_sealed(number)?.groups {
        for (_, entry) in segments.entries(start, &group)? {
            if let Entry::Value(key, value) = entry
                && prefixes.iter().any(|prefix| key.starts_with(prefix))
                && (value.is_none() || shared.index.get(&key)? != value)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Returns the runs of small sealed segments, each by its first and last number.
pub(super) fn to_merge(shared: &Shared) -> Result<Vec<RangeInclusive<u32>>> {
    let mut runs = Vec::new();
    let mut run = Vec::new();
    let mut run_bytes = 0;

    // The last segment never counts as small, so it ends the last run.
    let last_segment = shared.last_segment();
    for number in shared.segments.headers()?.into_keys() {
        let size = shared.segments.size(number)?;
        let is_small = number < last_segment && size <= SMALL_SEGMENT_BYTES;
        if is_small {
            run.push(number);
            run_bytes += size;
        }

        if !is_small || run_bytes >= MERGED_BYTES {
            if run.len() >= MIN_SEGMENTS_TO_MERGE {
                runs.push(run[0]..=run[run.len() - 1]);
            }
            run.clear();
            run_bytes = 0;
        }
    }
    Ok(runs)
}
