//! Reading a client's lines from stdin, so that every request gets a response.

use std::fmt;
use std::io::{BufRead, Read};

use rmcp::model::RequestId;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::{ErrorData, RoleServer};
use serde::Deserializer as _;
use serde::de::{IgnoredAny, MapAccess, Visitor};
use serde_json::json;
use termlink_client::protocol::limits::{JSON_LINE_BYTES, JSON_MESSAGE_BYTES, JSON_VALUES};
use termlink_client::protocol::{json, text};
use termlink_client::{Code, Error, Limit, Result};
use tokio::sync::mpsc;

pub(super) enum Incoming {
    Message(RxJsonRpcMessage<RoleServer>),
    /// A request that cannot be read, with the response to give it.
    Refused(TxJsonRpcMessage<RoleServer>),
}

/// Reads stdin on a thread of its own, until it ends.
pub(super) fn from_stdin() -> mpsc::Receiver<Box<Incoming>> {
    let (queue, incoming) = mpsc::channel(1);
    std::thread::spawn(move || {
        let mut stdin = std::io::stdin().lock();
        while let Some(line) = next_line(&mut stdin) {
            if let Some(item) = understand(line)
                && queue.blocking_send(Box::new(item)).is_err()
            {
                return;
            }
        }
    });
    incoming
}

/// The start of the next line. It is longer than any message, since a request's id may come last.
fn next_line(source: &mut impl BufRead) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    let mut limited = source.by_ref().take(JSON_LINE_BYTES as u64);
    if limited.read_until(b'\n', &mut line).ok()? == 0 {
        return None;
    }

    if !line.ends_with(b"\n") {
        source.skip_until(b'\n').ok()?;
    }
    Some(line)
}

/// None for a line that cannot be read and is no request. To answer that could start an exchange
/// of errors with no end.
fn understand(line: Vec<u8>) -> Option<Incoming> {
    let (_bom, line) = text::split_bom(line.trim_ascii_end());
    let error = match parse(line) {
        Ok(message) => return Some(Incoming::Message(message)),
        Err(error) => error,
    };

    let mut envelope = Envelope::default();
    // A line that breaks off may still have given its id.
    let _ = serde_json::Deserializer::from_slice(line).deserialize_map(&mut envelope);
    let id = envelope.id.filter(|_| !envelope.is_response)?;

    let error = ErrorData::invalid_request(error.to_string(), Some(json!(error)));
    Some(Incoming::Refused(TxJsonRpcMessage::<RoleServer>::error(
        error,
        Some(id),
    )))
}

fn parse(line: &[u8]) -> Result<RxJsonRpcMessage<RoleServer>> {
    Limit::JsonBytes.check("bytes in the request", line.len(), JSON_MESSAGE_BYTES)?;
    json::check(line, JSON_VALUES)?;
    serde_json::from_slice(line).map_err(unreadable)
}

fn unreadable(cause: serde_json::Error) -> Error {
    Code::Invalid
        .error(format!("the request cannot be read: {cause}"))
        .hint("Send a JSON-RPC request whose arguments follow the tool's schema.")
}

/// What tells a request from other lines. Reading it builds nothing else, however deep that is.
#[derive(Default)]
struct Envelope {
    id: Option<RequestId>,
    is_response: bool,
}

impl<'de> Visitor<'de> for &mut Envelope {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON-RPC message")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        while let Some(name) = fields.next_key::<String>()? {
            if name == "id" {
                self.id = Some(fields.next_value()?);
            } else {
                self.is_response |= name == "result" || name == "error";
                fields.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
