//! The envelopes on a client's WebSocket.
//!
//! A frame is one JSON object. Alone it travels as text; with a batch or records attached it
//! travels as binary: the JSON's length, the JSON, then the attachment.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::api::Op;
use crate::codec::{Put, Reader, malformed};
use crate::{Code, Error, Identity, Result};

/// The route of a client's WebSocket.
pub const CLIENT_ROUTE: &str = "/v1/client";
/// The route on which any program tails a topic as JSON.
pub const TAIL_ROUTE: &str = "/v1/tail";
/// The upgrade header that names the client's key.
pub const KEY_HEADER: &str = "termlink-key";
/// The upgrade header in which each side puts its proof.
pub const PROOF_HEADER: &str = "termlink-proof";
/// The header in which the tail route says at which offset it starts.
pub const CURSOR_HEADER: &str = "termlink-cursor";
/// The id of replies that concern the connection: the greeting, and a last error.
pub const CONNECTION_ID: u64 = 0;

/// One WebSocket message.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// JSON alone.
    Text(String),
    /// JSON with an attachment.
    Binary(Bytes),
}

impl Frame {
    /// Packs an envelope and its attachment, which may be empty.
    pub fn new(envelope: &impl Serialize, attached: &[u8]) -> Result<Self> {
        let json = serde_json::to_string(envelope).map_err(malformed)?;
        if attached.is_empty() {
            return Ok(Self::Text(json));
        }
        let mut out = Vec::with_capacity(4 + json.len() + attached.len());
        out.blob(json.as_bytes()).raw(attached);
        Ok(Self::Binary(out.into()))
    }

    /// Its length in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(json) => json.len(),
            Self::Binary(bytes) => bytes.len(),
        }
    }

    /// Unpacks the envelope and its attachment.
    pub fn open<T: DeserializeOwned>(&self) -> Result<(T, Bytes)> {
        match self {
            Self::Text(json) => Ok((serde_json::from_str(json).map_err(malformed)?, Bytes::new())),
            Self::Binary(bytes) => {
                let mut from = Reader::new(bytes.clone());
                Ok((
                    serde_json::from_slice(&from.blob()?).map_err(malformed)?,
                    from.rest(),
                ))
            }
        }
    }
}

/// What a client sends.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// Any number but 0; the reply carries it back.
    pub id: u64,
    /// What is asked.
    #[serde(flatten)]
    pub op: Op,
}

/// What a hub sends: one for each request, in any order.
#[derive(Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The request's id.
    pub id: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    result: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

impl Reply {
    /// The reply that carries `outcome`.
    pub fn new(id: u64, outcome: Result<impl Serialize>) -> Self {
        let encode = |value| serde_json::value::to_raw_value(&value).map_err(malformed);
        match outcome.and_then(encode) {
            Ok(result) => Self {
                id,
                result: Some(result),
                error: None,
            },
            Err(error) => Self {
                id,
                result: None,
                error: Some(error),
            },
        }
    }

    /// The outcome that it carries.
    pub fn outcome<T: DeserializeOwned>(self) -> Result<T> {
        self.error.map_or(Ok(()), Err)?;
        serde_json::from_str(self.result.as_deref().map_or("null", RawValue::get)).map_err(
            |error| {
                Code::Malformed
                    .error(format!("the hub's reply makes no sense: {error}"))
                    .hint("Check that the hub and this program are of compatible versions.")
            },
        )
    }
}

/// The hub's first reply on a connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Greeting {
    /// The protocol version.
    pub protocol: u32,
    /// Changes when the hub's history is replaced.
    pub epoch: String,
    /// The hub's clock.
    pub time: crate::Millis,
    /// Who the proven key is; none if it has yet to join or enrol.
    pub identity: Option<Identity>,
}
