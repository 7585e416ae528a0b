//! Erasing a body: its segment is written anew, and takes the old one's place atomically.

use termlink_protocol::{Result, Topic};

use super::Shared;
use super::format::{Entry, Group, Header};
use super::index::{Staged, View};
use super::log::Log;
use super::segments::{Position, Segments};

pub(super) fn erase(shared: &Shared, log: &mut Log, topic: &Topic, offset: u64) -> Result<()> {
    let Shared { segments, index, .. } = shared;
    let Some(&target) = index.positions(topic, offset)?.first() else { return Ok(()) };
    let number = target.segment;
    if !segments.reader().record(target, topic, offset)?.0.erase(offset) {
        // An earlier try may have failed just before this.
        return segments.sync();
    }
    log.leave(number)?;
    let old = segments.header(number)?;
    let header = Header { rewrites: old.rewrites + 1, ..old };
    let (mut bytes, mut moved) = (header.encode(), Staged::rewrite(index)?);
    for (start, group) in
        segments.load_whole(number, segments.header(number + 1)?.first_group)?.groups
    {
        let first = Position { segment: number, byte: 0 }.plus(bytes.len() + Group::HEADER_BYTES);
        let mut entries = Vec::new();
        for (at, mut entry) in group.decode()? {
            if let Entry::Record(_, record) = &mut entry {
                if start.plus(at) == target {
                    record.erase(offset);
                }
                moved.place(record, first.plus(entries.len()))?;
            }
            entry.encode(&mut entries);
        }
        bytes.extend(Group::encode(header.log_id, group.number, &entries));
    }
    let _moving = shared.layout.write();
    let replaced = segments.replace(&Segments::name(number), &bytes);
    // A failure after the rename still moves the records.
    if replaced.is_ok() || segments.header(number) == Ok(header) {
        moved.publish();
    }
    replaced.and_then(|()| index.save())
}
