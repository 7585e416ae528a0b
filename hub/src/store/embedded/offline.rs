//! Inspecting and copying a log without opening it as a store, so also while a hub writes to it.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use termlink_protocol::{Code, Record, Result};

use super::disk::Real;
use super::format::{Entry, Group, Header};
use super::log::{Log, SEGMENT_BYTES};
use super::segments::Segments;
use crate::store::{Tally, Trace};

/// What a walk through the log meets, in order.
pub(crate) enum Found<'a> {
    /// A segment's name and its intact bytes, before its entries.
    Segment(&'a str, &'a [u8]),
    Record(&'a Record, Tally),
    Trace(&'a Trace),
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
        each(Found::Segment(
            &Segments::name(number),
            &segment.bytes[..segment.end],
        ))?;
        for (_, group) in &segment.groups {
            for (_, entry) in group.decode()? {
                match entry {
                    Entry::Record(tally, record) => each(Found::Record(&record, tally))?,
                    Entry::Value(key, value) => each(Found::Value(&key, value))?,
                    Entry::Trace(trace) => each(Found::Trace(&trace))?,
                }
            }
        }
        if !sealed {
            break;
        }
    }
    Ok(())
}

/// Starts a new log in `to` with every readable entry of the log in `dir` that `keep` wants.
/// Returns the damage that it passed over, and changes nothing in `dir`.
pub(crate) fn salvage(
    dir: &Path,
    to: Option<&Path>,
    mut keep: impl FnMut(Found<'_>) -> bool,
) -> Result<Vec<String>> {
    let segments = Segments::new(dir.join("log"), Arc::new(Real::new(dir)?));
    let mut log = to.map(new_log).transpose()?;
    let (count, mut votes, mut damage) = (segments.count()?, HashMap::new(), Vec::new());
    for number in 0..count {
        match segments.header(number) {
            Ok(header) => *votes.entry(header.log_id).or_insert(0) += 1,
            Err(newer) if newer.code == Code::Conflict => return Err(newer),
            Err(error) => damage.push(error.message),
        }
    }
    // With no sound header every group counts as broken, and its entries are read one by one.
    let log_id = votes
        .into_iter()
        .max_by_key(|(_, votes)| *votes)
        .map_or(0, |(id, _)| id);
    for number in 0..count {
        let bytes = segments.bytes(number).unwrap_or_default();
        let (mut at, mut kept) = (Header::BYTES, Vec::new());
        while bytes.iter().skip(at).any(|&byte| byte != 0) {
            let entries = match Group::at(log_id, &bytes, at) {
                Some(group) => {
                    at += group.len();
                    group
                        .decode()?
                        .into_iter()
                        .map(|(_, entry)| entry)
                        .collect()
                }
                None => {
                    damage.push(segments.damage(number, at, "a group is broken").message);
                    let next =
                        (at + 1..bytes.len()).find(|&at| Group::at(log_id, &bytes, at).is_some());
                    let broken = std::mem::replace(&mut at, next.unwrap_or(bytes.len()));
                    Group::remains(&bytes.slice(broken..at))
                }
            };
            for entry in entries {
                let wanted = match &entry {
                    Entry::Record(tally, record) => keep(Found::Record(record, *tally)),
                    Entry::Value(key, value) => keep(Found::Value(key, value.clone())),
                    Entry::Trace(_) => true,
                };
                wanted.then(|| entry.encode(&mut kept));
            }
        }
        if let Some(log) = &mut log {
            log.begin()?;
            log.append(&kept)?;
        }
    }
    Ok(damage)
}

fn new_log(dir: &Path) -> Result<Log> {
    let segments = Segments::new(dir.join("log"), Arc::new(Real::new(dir)?));
    Log::resume(segments.clone(), segments.survey()?, SEGMENT_BYTES)
}
