//! The bytes of a segment: a header, then groups of entries. `docs/architecture.md` has a table.

use std::ops::Range;

use bytes::Bytes;
use termlink_protocol::codec::{Put, Reader, malformed};
use termlink_protocol::{BatchId, Code, Fingerprint, Hash, Millis, Record, Result};

use crate::store::{Tally, Trace};

/// The version of everything under `log/`.
pub(super) const FORMAT: u32 = 1;
/// This bit is added to the format in a merged segment, whose header also has its span. A termlink
/// that knows no merged segments takes that for a newer format, and changes nothing.
const MERGED: u32 = 1 << 16;

/// The first bytes of each segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// A random number that all segments of a log share. It ties an index to its log. It also
    /// seeds the groups' checksums, so that a message's body cannot pass for a group.
    pub(super) log_id: u64,
    pub(super) first_group: u64,
    /// How often the segment has been rewritten. A rewrite merges all of a segment's groups into
    /// one, which takes the number of the last.
    pub(super) rewrites: u32,
    /// When the last of the segment's traces may be deleted, or 0 if it has none.
    pub(super) traces_until: Millis,
    /// How many segment numbers the segment stands for, from its own on. A merge raises this above 1.
    pub(super) span: u32,
}

impl Header {
    pub(super) const BYTES: usize = 44;
    pub(super) const MERGED_BYTES: usize = Self::BYTES + 4;
    const MAGIC: [u8; 8] = *b"termlink";

    pub(super) fn new(log_id: u64, first_group: u64) -> Self {
        Self {
            log_id,
            first_group,
            rewrites: 0,
            traces_until: 0,
            span: 1,
        }
    }

    pub(super) fn len(&self) -> usize {
        if self.span > 1 {
            Self::MERGED_BYTES
        } else {
            Self::BYTES
        }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let is_merged = self.span > 1;
        let format = if is_merged { FORMAT | MERGED } else { FORMAT };

        let mut out = Vec::new();
        out.raw(&Self::MAGIC)
            .u32(format)
            .u64(self.log_id)
            .u64(self.first_group)
            .u32(self.rewrites)
            .u64(self.traces_until);
        if is_merged {
            out.u32(self.span);
        }
        out.extend(crc32fast::hash(&out).to_be_bytes());
        out
    }

    pub(super) fn decode(bytes: &Bytes) -> Result<Self> {
        let mut from = Reader::new(bytes.clone());
        if from.array()? != Self::MAGIC {
            return Err(malformed("it is not a termlink segment"));
        }

        let format = from.u32()?;
        if format & !MERGED != FORMAT {
            return Err(Code::Conflict
                .error(format!(
                    "the data has format {format}, and this termlink reads {FORMAT}"
                ))
                .hint("Run the newer termlink that wrote it. Nothing was changed."));
        }

        let header = Self {
            log_id: from.u64()?,
            first_group: from.u64()?,
            rewrites: from.u32()?,
            traces_until: from.u64()?,
            span: if format == FORMAT { 1 } else { from.u32()? },
        };
        if from.u32()? != crc32fast::hash(&bytes[..header.len() - 4]) || header.span == 0 {
            return Err(malformed("the header's checksum is wrong"));
        }
        Ok(header)
    }
}

/// The entries that one sync made durable.
#[derive(Debug)]
pub(super) struct Group {
    pub(super) number: u64,
    pub(super) entries: Bytes,
}

impl Group {
    pub(super) const HEADER_BYTES: usize = 20;
    const MAGIC: [u8; 4] = *b"grp1";

    pub(super) fn encode(log_id: u64, number: u64, entries: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(Self::HEADER_BYTES + entries.len());
        out.raw(&Self::MAGIC)
            .u32(Self::checksum(log_id, number, entries))
            .u64(number)
            .blob(entries);
        out
    }

    /// The intact group that starts at `at`, if one does.
    pub(super) fn at(log_id: u64, segment: &Bytes, at: usize) -> Option<Self> {
        if !segment.get(at..)?.starts_with(&Self::MAGIC) {
            return None;
        }

        let mut from = Reader::new(segment.slice(at + Self::MAGIC.len()..));
        let checksum = from.u32().ok()?;
        let number = from.u64().ok()?;
        let entries = from.blob().ok()?;
        if checksum != Self::checksum(log_id, number, &entries) {
            return None;
        }
        Some(Self { number, entries })
    }

    /// Reads the entries of a broken group whose own checksums still hold.
    ///
    /// It follows the entries' lengths and never searches, because a body could pass for an entry.
    pub(super) fn readable_entries(broken: &Bytes) -> Vec<Entry> {
        let mut from = Reader::new(broken.slice(broken.len().min(Self::HEADER_BYTES)..));
        let mut entries = Vec::new();

        while let Ok(checksum) = from.u32() {
            if checksum.to_be_bytes() == Self::MAGIC {
                // The next group starts here and is broken too. Skip the rest of its header.
                let _ = from.array::<{ Self::HEADER_BYTES - 4 }>();
                continue;
            }
            let Ok(content) = from.blob() else {
                break;
            };
            if let Ok(entry) = Entry::decode_content(checksum, content) {
                entries.push(entry);
            }
        }
        entries
    }

    /// Returns each entry with its range of bytes, counted from the start of the group.
    pub(super) fn decode(&self) -> Result<Vec<(Range<usize>, Entry)>> {
        let mut from = Reader::new(self.entries.clone());
        let mut entries = Vec::new();

        while from.remaining() > 0 {
            let start = self.len() - from.remaining();
            let entry = Entry::decode(&mut from)?;
            let end = self.len() - from.remaining();
            entries.push((start..end, entry));
        }
        Ok(entries)
    }

    pub(super) fn len(&self) -> usize {
        Self::HEADER_BYTES + self.entries.len()
    }

    fn checksum(log_id: u64, number: u64, entries: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(Vec::new().u64(log_id).u64(number).u64(entries.len() as u64));
        hasher.update(entries);
        hasher.finalize()
    }
}

/// One fact in the log. It has its own checksum, since it is read without its group.
#[derive(Debug)]
pub(crate) enum Entry {
    Record(Tally, Record),
    Trace(Trace),
    Value(String, Option<Bytes>),
}

impl Entry {
    const HEADER_BYTES: usize = 8;
    const RECORD: u8 = 1;
    const SET: u8 = 2;
    const DELETE: u8 = 3;
    const TRACE: u8 = 4;

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        // The header depends on the content, so it is filled in afterwards.
        let start = out.len();
        out.raw(&[0; Self::HEADER_BYTES]);
        self.encode_content(out);

        let (header, content) = out[start..].split_at_mut(Self::HEADER_BYTES);
        let (checksum, length) = header.split_at_mut(4);
        checksum.copy_from_slice(&crc32fast::hash(content).to_be_bytes());
        length.copy_from_slice(&(content.len() as u32).to_be_bytes());
    }

    fn encode_content(&self, out: &mut Vec<u8>) {
        match self {
            Self::Record(tally, record) => {
                out.u8(Self::RECORD).u64(tally.serial).u64(tally.posts);
                record.encode(out);
            }
            Self::Trace(trace) => {
                out.u8(Self::TRACE)
                    .text(trace.topic.as_str())
                    .raw(&trace.author.0)
                    .raw(&trace.id.0)
                    .u64(trace.last)
                    .u64(trace.ts)
                    .raw(&trace.gist.0);
            }
            Self::Value(key, Some(value)) => {
                out.u8(Self::SET).text(key).raw(value);
            }
            Self::Value(key, None) => {
                out.u8(Self::DELETE).text(key);
            }
        }
    }

    pub(super) fn decode(from: &mut Reader) -> Result<Self> {
        let checksum = from.u32()?;
        let content = from.blob()?;
        Self::decode_content(checksum, content)
    }

    fn decode_content(checksum: u32, content: Bytes) -> Result<Self> {
        if checksum != crc32fast::hash(&content) {
            return Err(malformed("an entry's checksum is wrong"));
        }

        let mut from = Reader::new(content);
        let entry = match from.u8()? {
            Self::RECORD => {
                let tally = Tally {
                    serial: from.u64()?,
                    posts: from.u64()?,
                };
                if tally.serial.max(tally.posts) > i64::MAX as u64 {
                    return Err(malformed("a count is out of range"));
                }
                Self::Record(tally, Record::decode(&mut from)?)
            }
            Self::TRACE => Self::Trace(Trace {
                topic: from.text()?.parse()?,
                author: Fingerprint(from.array()?),
                id: BatchId(from.array()?),
                last: from.u64()?,
                ts: from.u64()?,
                gist: Hash(from.array()?),
            }),
            Self::SET => {
                let key = from.text()?.to_owned();
                // The value is copied, so that it does not keep a whole segment in memory.
                let value = Bytes::copy_from_slice(&from.rest());
                return Ok(Self::Value(key, Some(value)));
            }
            Self::DELETE => Self::Value(from.text()?.to_owned(), None),
            kind => return Err(malformed(format!("unknown entry kind {kind}"))),
        };
        from.finish()?;
        Ok(entry)
    }
}

/// The fuzzer's entry point: decodes `bytes` as a header, as a group and as an entry's content.
///
/// The content is wrapped in correct checksums, which no fuzzer would find by itself. Returns
/// whether it is a valid entry, and panics if such an entry does not encode to the same bytes.
#[cfg(any(test, fuzzing))]
#[cfg_attr(
    test,
    allow(unreachable_pub, reason = "only a fuzzer's build exports it")
)]
pub fn exercise(bytes: &[u8]) -> bool {
    let raw = Bytes::copy_from_slice(bytes);
    let _ = Header::decode(&raw);
    let _ = Group::at(0, &raw, 0);
    let _ = Group::readable_entries(&raw);

    let mut entry = Vec::new();
    entry.u32(crc32fast::hash(bytes)).blob(bytes);
    let group = Group::at(0, &Group::encode(0, 0, &entry).into(), 0).expect("the checksum holds");
    let Ok(entries) = group.decode() else {
        return false;
    };

    let mut again = Vec::new();
    entries[0].1.encode(&mut again);
    // A topic's name is folded to lower case.
    assert!(again[Entry::HEADER_BYTES..].eq_ignore_ascii_case(bytes));
    true
}
