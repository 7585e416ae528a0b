//! Reading and writing the protocol's frames on a WebSocket, and encoding replies as frames.

use axum::extract::ws::Message;
use futures_util::{Sink, SinkExt, Stream, StreamExt};
use serde::Serialize;
use termlink_protocol::frame::{Frame, Reply};
use termlink_protocol::{Code, Error, Result};

use crate::service::WithRecords;

/// The next frame, or `None` once the client has gone.
pub(super) async fn receive(
    stream: &mut (impl Stream<Item = Result<Message, axum::Error>> + Unpin),
) -> Result<Option<Frame>> {
    while let Some(message) = stream.next().await {
        match message.map_err(unreadable)? {
            Message::Text(text) => return Ok(Some(Frame::Text(text.as_str().to_owned()))),
            Message::Binary(bytes) => return Ok(Some(Frame::Binary(bytes))),
            Message::Ping(_) | Message::Pong(_) => {}
            Message::Close(_) => break,
        }
    }
    Ok(None)
}

/// Sends a frame at once. Returns `None` if the client has gone.
pub(super) async fn send(sink: &mut (impl Sink<Message> + Unpin), frame: Frame) -> Option<()> {
    sink.send(to_message(frame)).await.ok()
}

pub(super) fn to_message(frame: Frame) -> Message {
    match frame {
        Frame::Text(text) => Message::Text(text.into()),
        Frame::Binary(bytes) => Message::Binary(bytes),
    }
}

pub(super) fn reply(id: u64, response: impl Serialize) -> Result<Frame> {
    reply_with_bytes(id, response, &[])
}

pub(super) fn reply_with_records(id: u64, found: WithRecords<impl Serialize>) -> Result<Frame> {
    let size = found
        .records
        .iter()
        .map(|record| record.batch.size_hint())
        .sum();
    let mut encoded = Vec::with_capacity(size);
    for record in &found.records {
        record.encode(&mut encoded);
    }
    reply_with_bytes(id, found.response, &encoded)
}

pub(super) fn reply_with_bytes(id: u64, response: impl Serialize, bytes: &[u8]) -> Result<Frame> {
    Frame::new(&Reply::new(id, Ok(response)), bytes)
}

pub(super) fn error_reply(id: u64, error: Error) -> Frame {
    let reply = Reply::new(id, Err::<(), _>(error));
    Frame::new(&reply, &[]).expect("an error is plain data")
}

fn unreadable(error: axum::Error) -> Error {
    // axum hides the type of the error, so only its text tells a frame that is too large.
    if error.to_string().contains("too long") {
        return Code::OverLimit
            .error(format!("the frame is past this hub's limit: {error}"))
            .hint("Send less at a time, or ask the hub's operator to raise `--max-frame`.");
    }
    Code::Malformed.error(format!("unreadable frame: {error}"))
}
