//! The pieces of every binary format: big-endian integers and length-prefixed text.

use bytes::Bytes;

use crate::{Code, Error, Result};

/// Appends fields to a buffer. Callers have checked that lengths fit their prefixes.
pub trait Put {
    /// Appends bytes as they are.
    fn raw(&mut self, bytes: &[u8]) -> &mut Self;

    /// Appends one byte.
    fn u8(&mut self, value: u8) -> &mut Self {
        self.raw(&[value])
    }

    /// Appends two bytes.
    fn u16(&mut self, value: u16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// Appends four bytes.
    fn u32(&mut self, value: u32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// Appends eight bytes.
    fn u64(&mut self, value: u64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// Appends text after a two-byte length.
    fn text(&mut self, text: &str) -> &mut Self {
        self.u16(text.len() as u16).raw(text.as_bytes())
    }

    /// Appends bytes after a four-byte length.
    fn blob(&mut self, bytes: &[u8]) -> &mut Self {
        self.u32(bytes.len() as u32).raw(bytes)
    }
}

impl Put for Vec<u8> {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }
}

/// Takes back what [`Put`] wrote. Every method fails, and never panics, on short input.
#[derive(Debug)]
pub struct Reader {
    bytes: Bytes,
    at: usize,
}

impl Reader {
    /// Starts at the first byte.
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, at: 0 }
    }

    /// How many bytes are left.
    pub fn remaining(&self) -> usize {
        self.bytes.len() - self.at
    }

    /// Takes a fixed number of bytes.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?
            .try_into()
            .map_err(|_| malformed("it ends early"))
    }

    /// Takes one byte.
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    /// Takes two bytes.
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    /// Takes four bytes.
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// Takes eight bytes.
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Takes length-prefixed UTF-8.
    pub fn text(&mut self) -> Result<&str> {
        let len = self.u16()?;
        str::from_utf8(self.take(len.into())?).map_err(|_| malformed("text is not UTF-8"))
    }

    /// Takes length-prefixed bytes, without copying them.
    pub fn blob(&mut self) -> Result<Bytes> {
        let len = self.u32()? as usize;
        self.take(len)?;
        Ok(self.bytes.slice(self.at - len..self.at))
    }

    /// Takes all that is left.
    pub fn rest(self) -> Bytes {
        self.bytes.slice(self.at..)
    }

    /// Fails if anything is left.
    pub fn finish(self) -> Result<()> {
        if self.remaining() == 0 {
            Ok(())
        } else {
            Err(malformed("bytes follow its end"))
        }
    }

    fn take(&mut self, len: usize) -> Result<&[u8]> {
        let taken = self.bytes[self.at..]
            .get(..len)
            .ok_or_else(|| malformed("it ends early"))?;
        self.at += len;
        Ok(taken)
    }
}

/// The error for bytes that do not follow their format.
pub fn malformed(reason: impl std::fmt::Display) -> Error {
    Code::Malformed.error(format!("malformed data: {reason}"))
}
