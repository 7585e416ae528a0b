//! Encoding replies as frames, none of which is too large for a client.

use std::io;

use serde::Serialize;
use termlink_protocol::codec::Put;
use termlink_protocol::frame::{Frame, Reply};
use termlink_protocol::limits::{Limit, REPLY_BYTES};
use termlink_protocol::{Code, Error, Record, Result};

use crate::service::WithRecords;

pub(super) fn reply(id: u64, response: impl Serialize) -> Result<Frame> {
    text_frame(encode_json(id, response)?)
}

pub(super) fn reply_with_records(id: u64, found: WithRecords<impl Serialize>) -> Result<Frame> {
    attach_records(encode_json(id, found.response)?, &found.records)
}

pub(super) fn reply_with_bytes(id: u64, response: impl Serialize, bytes: &[u8]) -> Result<Frame> {
    let json = encode_json(id, response)?;
    frame_with_attachment(json, bytes.len(), |frame| frame.extend_from_slice(bytes))
}

pub(super) fn error_reply(id: u64, error: Error) -> Frame {
    let reply = Reply::new(id, Err::<(), _>(error));
    Frame::new(&reply, &[]).expect("an error is plain data")
}

fn text_frame(json: Vec<u8>) -> Result<Frame> {
    String::from_utf8(json)
        .map(Frame::Text)
        .map_err(unencodable)
}

fn attach_records(json: Vec<u8>, records: &[Record]) -> Result<Frame> {
    let size = records.iter().map(|record| record.batch.size_hint()).sum();
    frame_with_attachment(json, size, |frame| {
        for record in records {
            record.encode(frame);
        }
    })
}

/// `attach` appends about `size` bytes to the frame.
fn frame_with_attachment(
    json: Vec<u8>,
    size: usize,
    attach: impl FnOnce(&mut Vec<u8>),
) -> Result<Frame> {
    if size == 0 {
        return text_frame(json);
    }

    let mut frame = Vec::with_capacity(size_of::<u32>() + json.len() + size);
    frame.blob(&json);
    attach(&mut frame);

    if frame.len() > REPLY_BYTES {
        return Err(too_large());
    }
    Ok(Frame::Binary(frame.into()))
}

/// Writes the JSON of a [`Reply`] in one pass, and gives up as soon as it is too large.
fn encode_json(id: u64, result: impl Serialize) -> Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Success<T> {
        id: u64,
        result: T,
    }

    let mut json = Bounded(Vec::with_capacity(USUAL_JSON_BYTES));
    let written = serde_json::to_writer(&mut json, &Success { id, result });
    json.finish(written)
}

/// A buffer that fails rather than grow past the largest reply.
struct Bounded(Vec<u8>);

impl Bounded {
    fn finish(self, written: serde_json::Result<()>) -> Result<Vec<u8>> {
        match written {
            Ok(()) => Ok(self.0),
            Err(error) if error.is_io() => Err(too_large()),
            Err(error) => Err(unencodable(error)),
        }
    }
}

impl io::Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > REPLY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A client would take a larger reply for a broken connection, and ask again without end.
fn too_large() -> Error {
    let mebibytes = REPLY_BYTES >> 20;
    Limit::Reply
        .error(
            REPLY_BYTES,
            format!("the reply would be larger than {mebibytes} MiB, the most that a hub sends"),
        )
        .hint("Upgrade termlink on this host: later versions read long lists in pages.")
}

fn unencodable(cause: impl std::fmt::Display) -> Error {
    Code::Other.error(format!("the hub cannot encode its reply: {cause}"))
}

const USUAL_JSON_BYTES: usize = 256;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_encoded_as_the_protocol_crate_does_it() {
        for attached in [&b""[..], b"bytes"] {
            let expected = Frame::new(&Reply::new(7, Ok(())), attached);
            assert_eq!(reply_with_bytes(7, (), attached), expected);
        }
    }

    #[test]
    fn one_byte_past_the_largest_reply_is_refused() {
        let envelope = reply(1, "").unwrap().size();
        let fits = "x".repeat(REPLY_BYTES - envelope);
        assert_eq!(reply(1, &fits).unwrap().size(), REPLY_BYTES);

        assert_eq!(reply(1, fits + "x").err(), Some(too_large()));
        let bytes = vec![0; REPLY_BYTES];
        assert_eq!(reply_with_bytes(1, (), &bytes).err(), Some(too_large()));
    }
}
