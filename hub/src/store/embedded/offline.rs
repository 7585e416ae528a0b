//! Reads a log without opening it as a store. This also works while a hub writes to it.

use std::collections::HashMap;
use std::path::Path;

use bytes::Bytes;
use termlink_protocol::{Code, Record, Result};

use super::format::{Entry, Group, Header};
use super::index::IndexEngine;
use super::log::{Log, SEGMENT_BYTES};
use super::segments::{Segment, Segments};
use crate::store::{Tally, Trace};

/// One item of a walk through the log.
pub(crate) enum Found<'a> {
    /// A segment's name and its intact bytes. The segment's entries follow.
    Segment(&'a str, &'a [u8]),
    Record(&'a Record, Tally),
    Trace(&'a Trace),
    Value(&'a str, Option<Bytes>),
}

/// Gives `each` all of the log in `dir`, in order, and fails at the first damage. It changes nothing.
///
/// Each segment is read before the next is looked for. So if a walk beside a running hub sees an
/// erased body, it also sees the record of that redaction.
pub(crate) fn walk(dir: &Path, mut each: impl FnMut(Found<'_>) -> Result<()>) -> Result<()> {
    let segments = segments_in(dir)?;
    let _no_merge = segments.lock_out_merges();

    // A group that is being written can look like damage, but not twice in the same place.
    if let Err(first) = segments.survey()
        && let Err(second) = segments.survey()
        && first == second
    {
        return Err(first);
    }

    let mut number = 0;
    loop {
        let next = number + segments.header(number)?.span;
        if next >= segments.count()? {
            break;
        }
        walk_segment(number, &segments.load_sealed(number)?, &mut each)?;
        number = next;
    }
    walk_segment(number, &segments.load(number)?, &mut each)
}

fn walk_segment(
    number: u32,
    segment: &Segment,
    each: &mut impl FnMut(Found<'_>) -> Result<()>,
) -> Result<()> {
    let intact = &segment.bytes[..segment.end];
    each(Found::Segment(&Segments::name(number), intact))?;

    for (_, group) in &segment.groups {
        for (_, entry) in group.decode()? {
            match entry {
                Entry::Record(tally, record) => each(Found::Record(&record, tally))?,
                Entry::Value(key, value) => each(Found::Value(&key, value))?,
                Entry::Trace(trace) => each(Found::Trace(&trace))?,
            }
        }
    }
    Ok(())
}

/// Gives `keep` every readable record and value of the log in `dir`. If `to` is given, it starts a
/// new log there, with the traces and the entries that `keep` accepts.
///
/// Returns a description of each damaged place. It changes nothing in `dir`.
pub(crate) fn salvage(
    dir: &Path,
    to: Option<&Path>,
    mut keep: impl FnMut(Found<'_>) -> bool,
) -> Result<Vec<String>> {
    let segments = segments_in(dir)?;
    let _no_merge = segments.lock_out_merges();
    let mut new_log = match to {
        Some(to) => Some(start_log(to)?),
        None => None,
    };
    let mut damage = Vec::new();
    let numbers = segment_numbers(&segments)?;
    let log_id = most_common_log_id(&segments, &numbers, &mut damage)?;

    for number in numbers {
        let mut kept = Vec::new();
        for entry in readable_entries(&segments, number, log_id, &mut damage)? {
            let wanted = match &entry {
                Entry::Record(tally, record) => keep(Found::Record(record, *tally)),
                Entry::Value(key, value) => keep(Found::Value(key, value.clone())),
                Entry::Trace(_) => true,
            };
            if wanted {
                entry.encode(&mut kept);
            }
        }

        if let Some(log) = &mut new_log {
            log.begin_group()?;
            log.append(&kept)?;
        }
    }
    Ok(damage)
}

/// Returns the numbers of the segments that there should be, even if some headers are broken.
fn segment_numbers(segments: &Segments) -> Result<Vec<u32>> {
    let count = segments.count()?;
    let mut numbers = Vec::new();
    let mut number = 0;

    while number < count {
        numbers.push(number);
        let span = segments.header(number).map_or(1, |header| header.span);
        number = number.saturating_add(span);
    }
    Ok(numbers)
}

/// Returns the log id that most headers have, and notes the broken headers in `damage`.
fn most_common_log_id(
    segments: &Segments,
    numbers: &[u32],
    damage: &mut Vec<String>,
) -> Result<u64> {
    let mut votes = HashMap::new();
    for &number in numbers {
        match segments.header(number) {
            Ok(header) => *votes.entry(header.log_id).or_insert(0) += 1,
            Err(newer_format) if newer_format.code == Code::Conflict => return Err(newer_format),
            Err(error) => damage.push(error.message),
        }
    }

    // With no sound header, every group counts as broken and its entries are read one by one.
    let winner = votes.into_iter().max_by_key(|(_, votes)| *votes);
    Ok(winner.map_or(0, |(log_id, _)| log_id))
}

/// Returns all entries of a segment that can be read, and notes the broken groups in `damage`.
fn readable_entries(
    segments: &Segments,
    number: u32,
    log_id: u64,
    damage: &mut Vec<String>,
) -> Result<Vec<Entry>> {
    let bytes = segments.bytes(number).unwrap_or_default();
    let mut entries = Vec::new();
    let mut at = segments
        .header(number)
        .map_or(Header::BYTES, |header| header.len());

    while bytes.iter().skip(at).any(|&byte| byte != 0) {
        if let Some(group) = Group::at(log_id, &bytes, at) {
            entries.extend(group.decode()?.into_iter().map(|(_, entry)| entry));
            at += group.len();
            continue;
        }

        damage.push(segments.damage(number, at, "a group is broken").message);
        let next_intact = (at + 1..bytes.len())
            .find(|&start| Group::at(log_id, &bytes, start).is_some())
            .unwrap_or(bytes.len());
        entries.extend(Group::readable_entries(&bytes.slice(at..next_intact)));
        at = next_intact;
    }
    Ok(entries)
}

fn start_log(dir: &Path) -> Result<Log> {
    let segments = segments_in(dir)?;
    let survey = segments.survey()?;
    Log::resume(segments, survey, SEGMENT_BYTES)
}

/// Nothing in this file opens the index, so its engine does not matter.
fn segments_in(dir: &Path) -> Result<Segments> {
    Segments::in_dir(dir, IndexEngine::default())
}
