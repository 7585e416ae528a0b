//! The bytes of a segment: a header, then groups of entries. `docs/architecture.md` has a table.

use bytes::Bytes;
use termlink_protocol::codec::{Put, Reader, malformed};
use termlink_protocol::{Code, Record, Result};

/// The version of everything under `log/`.
pub(super) const FORMAT: u32 = 1;

/// What starts each segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    /// Random and the same throughout a log. It seeds group checksums, so that a message's body
    /// cannot pass for a group, and ties an index to its log.
    pub(super) log_id: u64,
    pub(super) first_group: u64,
    /// How often the segment has been replaced.
    pub(super) rewrites: u32,
}

impl Header {
    pub(super) const BYTES: usize = 36;
    const MAGIC: [u8; 8] = *b"termlink";

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        out.raw(&Self::MAGIC).u32(FORMAT).u64(self.log_id).u64(self.first_group).u32(self.rewrites);
        out.extend(crc32fast::hash(&out).to_be_bytes());
        out
    }

    pub(super) fn decode(bytes: &Bytes) -> Result<Self> {
        let mut from = Reader::new(bytes.clone());
        if from.array()? != Self::MAGIC {
            return Err(malformed("it is not a termlink segment"));
        }
        let format = from.u32()?;
        if format != FORMAT {
            return Err(Code::Conflict
                .error(format!("the data has format {format}, and this termlink reads {FORMAT}"))
                .hint("Run the newer termlink that wrote it. Nothing was changed."));
        }
        let header = Self { log_id: from.u64()?, first_group: from.u64()?, rewrites: from.u32()? };
        if from.u32()? != crc32fast::hash(&bytes[..Self::BYTES - 4]) {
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
        segment.get(at..)?.starts_with(&Self::MAGIC).then_some(())?;
        let mut from = Reader::new(segment.slice(at + Self::MAGIC.len()..));
        let (checksum, number, entries) = (from.u32().ok()?, from.u64().ok()?, from.blob().ok()?);
        (checksum == Self::checksum(log_id, number, &entries)).then_some(Self { number, entries })
    }

    /// Each entry, with its distance from the start of the group.
    pub(super) fn decode(&self) -> Result<Vec<(usize, Entry)>> {
        let (mut from, mut entries) = (Reader::new(self.entries.clone()), Vec::new());
        while from.remaining() > 0 {
            entries.push((self.len() - from.remaining(), Entry::decode(&mut from)?));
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
pub(super) enum Entry {
    /// A record, after the serial number of its first message.
    Record(u64, Record),
    Value(String, Option<Bytes>),
}

impl Entry {
    pub(super) const HEADER_BYTES: usize = 8;
    const RECORD: u8 = 1;
    const SET: u8 = 2;
    const DELETE: u8 = 3;

    pub(super) fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.raw(&[0; Self::HEADER_BYTES]);
        match self {
            Self::Record(serial, record) => record.encode(out.u8(Self::RECORD).u64(*serial)),
            Self::Value(key, Some(value)) => _ = out.u8(Self::SET).text(key).raw(value),
            Self::Value(key, None) => _ = out.u8(Self::DELETE).text(key),
        }
        let (header, content) = out[start..].split_at_mut(Self::HEADER_BYTES);
        header.copy_from_slice(Vec::new().u32(crc32fast::hash(content)).u32(content.len() as u32));
    }

    /// The whole length of the entry that starts with `header`.
    pub(super) fn len([_, _, _, _, len @ ..]: [u8; Self::HEADER_BYTES]) -> usize {
        Self::HEADER_BYTES + u32::from_be_bytes(len) as usize
    }

    pub(super) fn decode(from: &mut Reader) -> Result<Self> {
        let (checksum, content) = (from.u32()?, from.blob()?);
        if checksum != crc32fast::hash(&content) {
            return Err(malformed("an entry's checksum is wrong"));
        }
        let mut from = Reader::new(content);
        match from.u8()? {
            Self::RECORD => Ok(Self::Record(from.u64()?, Record::decode(&mut from)?)),
            // Copied, so that a small value does not keep a whole segment in memory.
            Self::SET => {
                Ok(Self::Value(from.text()?.to_owned(), Some(from.rest().to_vec().into())))
            }
            Self::DELETE => Ok(Self::Value(from.text()?.to_owned(), None)),
            kind => Err(malformed(format!("unknown entry kind {kind}"))),
        }
    }
}
