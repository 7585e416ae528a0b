//! The pieces of every binary format: big-endian integers and length-prefixed text.

use bytes::Bytes;

use crate::{Code, Error, Result};

/// Appends binary fields to a buffer. The caller must have checked that each length fits its
/// prefix.
pub trait Put {
    /// Appends bytes as they are.
    fn raw(&mut self, bytes: &[u8]) -> &mut Self;

    /// Appends one byte.
    fn u8(&mut self, value: u8) -> &mut Self {
        self.raw(&[value])
    }

    /// Appends an integer as two big-endian bytes.
    fn u16(&mut self, value: u16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// Appends an integer as four big-endian bytes.
    fn u32(&mut self, value: u32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    /// Appends an integer as eight big-endian bytes.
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

/// Reads the fields that [`Put`] wrote. On short input every method fails, and none panics.
#[derive(Debug)]
pub struct Reader {
    bytes: Bytes,
    position: usize,
}

impl Reader {
    /// Makes a reader that starts at the first of `bytes`.
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, position: 0 }
    }

    /// The number of bytes that have not been read yet.
    pub fn remaining(&self) -> usize {
        self.bytes.len() - self.position
    }

    /// Reads a fixed number of bytes.
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.take(N)?
            .try_into()
            .map_err(|_| malformed("it ends early"))
    }

    /// Reads one byte.
    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    /// Reads an integer from two big-endian bytes.
    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    /// Reads an integer from four big-endian bytes.
    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    /// Reads an integer from eight big-endian bytes.
    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// Reads UTF-8 text that follows a two-byte length.
    pub fn text(&mut self) -> Result<&str> {
        let len = self.u16()?;
        str::from_utf8(self.take(len.into())?).map_err(|_| malformed("text is not UTF-8"))
    }

    /// Reads the bytes that follow a four-byte length, without copying them.
    pub fn blob(&mut self) -> Result<Bytes> {
        let len = self.u32()? as usize;
        self.take(len)?;
        Ok(self.bytes.slice(self.position - len..self.position))
    }

    /// Returns all the bytes that have not been read.
    pub fn rest(self) -> Bytes {
        self.bytes.slice(self.position..)
    }

    /// Ends the reading, and fails if any bytes are left.
    pub fn finish(self) -> Result<()> {
        if self.remaining() == 0 {
            Ok(())
        } else {
            Err(malformed("bytes follow its end"))
        }
    }

    fn take(&mut self, len: usize) -> Result<&[u8]> {
        let taken = self.bytes[self.position..]
            .get(..len)
            .ok_or_else(|| malformed("it ends early"))?;
        self.position += len;
        Ok(taken)
    }
}

/// The error for bytes that do not follow their format.
pub fn malformed(reason: impl std::fmt::Display) -> Error {
    Code::Malformed.error(format!("malformed data: {reason}"))
}
